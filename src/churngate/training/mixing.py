"""Boosted trees for `standalone`, at every strength of pull from one further fit.

Trees need hundreds of rounds to learn a champion, and fitting the folds again for each multiplier would learn it again
each time. So one *student* learns it. A weighted mean of its log odds and the plain retrain's is again a sum of trees.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from churngate.data.splitting.splits import Part
from churngate.model.calibration import FLOOR
from churngate.model.chain import Link
from churngate.model.probabilities import calibrated, raw_scores
from churngate.model.reading.cells import Floats, Indices, normalize_name
from churngate.model.reading.columns import Rows
from churngate.training.estimators import for_storage
from churngate.training.examples import Examples
from churngate.training.fits import Fit, SubmitFit, TrainingData, calibration_for

# The kinds that can be mixed, and each one's penalty on its leaves.
PENALTIES = {"trees": "l2_regularization", "lightgbm": "reg_lambda", "xgboost": "reg_lambda"}
# A penalty and small steps guard against noise in the labels, and a student's target has none.
_PENALTY_SHARE, _LEAST_RATE = 0.1, 0.25
# With such steps, more rounds of a booster would add little but time.
_MOST_ROUNDS = 300
_MADE_UP_FOR_EACH_ROW, _MOST_MADE_UP = 2, 50_000
# A row is a close call where noise of this deviation, in its log odds, changes its action in some of so many draws.
_NOISE, _DRAWS = 0.5, 10


@dataclass(frozen=True, repr=False)
class Mixer:
    """The calibrated `plain` retrain, a `student` of the champion, and the student's scores of the held-out rows."""

    data: TrainingData
    plain: Fit
    student: Fit
    student_scores: Floats

    @classmethod
    def of(cls, data: TrainingData, plain: Fit, train: Part, teacher: Link | None, submit: SubmitFit) -> Self:
        """Fit the student. `teacher` is the champion, where it can score rows that are not in the table."""
        options, penalty = data.spec.hyperparameters, PENALTIES[data.spec.kind]
        bolder = {
            penalty: options[penalty] * _PENALTY_SHARE,
            "learning_rate": max(options["learning_rate"], _LEAST_RATE),
        }
        if "n_estimators" in options:
            bolder["n_estimators"] = min(options["n_estimators"], _MOST_ROUNDS)
        lessons = _lessons(data, train, teacher)
        # It cannot learn the champion too well, so no fold is held out to stop it early.
        spec = replace(data.spec, hyperparameters=options | bolder)
        student = submit(replace(data, spec=spec, examples=lessons, held_out=()), None)()
        return cls(data, plain, student, raw_scores(student.scorer.estimator, lessons.matrix[plain.rows]))

    def fit(self, multiplier: float) -> Fit:
        """Return the calibrated mean in which the student counts `multiplier` times as much as the plain retrain."""
        data, plain, share = self.data, self.plain, multiplier / (1 + multiplier)
        shares = [(1 - share) / len(plain.members)] * len(plain.members) + [share]
        estimator = for_storage(data.spec, [*plain.members, *self.student.members], data.examples, shares)
        scores = expit((1 - share) * _log_odds(plain.scores) + share * _log_odds(self.student_scores))
        # The champion has learnt many of these rows' labels, so a calibrator fitted to them would trust it too far.
        # The plain retrain has not, and its probabilities stand in for them.
        truth = calibrated(replace(plain.scorer.calibration, shift=0.0), plain.scores)
        weights = None if data.examples.weights is None else data.examples.weights[plain.rows]
        # Cross-validation needs real labels. The spline is what it takes unless they show another to be better.
        spec = replace(data.spec, calibration="spline") if data.spec.calibration == "auto" else data.spec
        calibration = calibration_for(spec, *Examples(scores, truth, weights).as_labels())
        gaps = calibrated(replace(calibration, shift=0.0), scores) - truth
        brier = plain.brier + float(np.average(gaps**2, weights=weights))
        scorer = replace(plain.scorer, estimator=estimator, calibration=calibration)
        return Fit(scorer, plain.rows, scores, brier, taught=plain.taught)


def _lessons(data: TrainingData, train: Part, teacher: Link | None) -> Examples:
    """Return the training rows with the champion's probabilities, and then made-up rows like its close calls."""
    assert train.champion is not None
    lessons = replace(data.examples, matrix=data.encoder.matrix(train.rows), target=train.champion.probability)
    rng = np.random.default_rng(data.spec.seed)
    if teacher is None or not len(close := _close_calls(train.sample.rows, lessons.target, teacher, rng)):
        return lessons
    count = min(_MADE_UP_FOR_EACH_ROW * len(train), _MOST_MADE_UP)
    # Each takes its cells from two close calls. A column that two versions read in two ways must stay one cell.
    parents = rng.choice(close, (2, count))
    names = sorted({normalize_name(feature.column.name) for feature in data.encoder.features})
    sources = {name: np.where(rng.random(count) < 0.5, *parents) for name in names}
    cells = {
        one: values[sources.get(normalize_name(one.name), parents[0])] for one, values in train.rows.values.items()
    }
    made_up = Rows(cells, count)
    return replace(
        lessons,
        matrix=np.vstack([lessons.matrix, data.encoder.matrix(made_up)]),
        target=np.append(lessons.target, teacher.scorer.probability(made_up)),
        weights=None if lessons.weights is None else np.append(lessons.weights, lessons.weights[parents[0]]),
    )


def _close_calls(rows: Rows, probability: Floats, teacher: Link, rng: np.random.Generator) -> Indices:
    """Return the positions of the rows that are near to another action. The nearer, the more often."""
    odds = _log_odds(probability[: len(rows)])
    actions = teacher.policy.decide(expit(odds), rows)
    shaken = (teacher.policy.decide(expit(rng.normal(odds, _NOISE)), rows) for _ in range(_DRAWS))
    return np.concatenate([np.flatnonzero(one != actions) for one in shaken])


def _log_odds(probability: Floats) -> Floats:
    return logit(np.clip(probability, FLOOR, 1 - FLOOR))
