"""One fit: from encoded rows to a calibrated scorer. Fits are independent of each other, so a cluster can run them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from churngate.data.splitting.splits import Part
from churngate.errors import DataError, SettingsError
from churngate.model.calibration import Calibration
from churngate.model.encoder import Encoder
from churngate.model.predictor import Predictions
from churngate.model.probabilities import Scorer, calibrated, raw_scores
from churngate.model.reading.cells import Floats, Indices
from churngate.model.reading.columns import Column
from churngate.training.calibration.fit import fit_calibration
from churngate.training.encoding import coded_columns, directions_of, fit_encoder
from churngate.training.estimators import fit_estimator, for_storage, is_averaged, threads_for
from churngate.training.examples import Examples, FitSpec
from churngate.training.folds import assign_folds, fits_to_average, folds_to_hold_out
from churngate.training.forest_size import check_forest_size
from churngate.training.threads import fits_at_once

Target = Literal["hard", "soft"]


@dataclass(frozen=True, repr=False)
class TrainingData:
    """What every fit of one kind of model needs, built once.

    `held_out` names the folds that are scored unseen. With `refit`, or with no such fold, what is served is a fit to
    all the rows.
    """

    spec: FitSpec
    encoder: Encoder
    examples: Examples
    groups: Indices | None
    folds: Indices
    held_out: tuple[int, ...]
    refit: bool


@dataclass(frozen=True, repr=False)
class Distillation:
    """A pull towards the champion. It holds one number for each row, since it goes to a worker with each fit."""

    champion: Floats
    multiplier: float

    @classmethod
    def towards(cls, champion: Predictions, multiplier: float, target: Target = "soft") -> "Distillation":
        """Pull towards its decisions (hard) or its probabilities (soft)."""
        return cls(champion.decision.astype(np.float64) if target == "hard" else champion.probability, multiplier)

    def blend(self, labels: Floats) -> Floats:
        """Return `(y + multiplier x champion) / (1 + multiplier)`, the target whose fit minimises the Lagrangian."""
        return (labels + self.multiplier * self.champion) / (1 + self.multiplier)


@dataclass(frozen=True, repr=False)
class Tryout:
    """A fit that is wanted only for its scores: with other hyperparameters, and without one `fold`.

    It scores that fold, or else the matrix of some `later` rows.
    """

    hyperparameters: dict[str, Any]
    fold: int
    later: Any = None


# How a fit differs from the plain one. A cluster is sent the data once, and this with each fit.
Variation = Distillation | Tryout | None


@dataclass(frozen=True, repr=False)
class Fit:
    """A scorer, and the raw `scores` of the held-out `rows`. Calibrating it sets their Brier score.

    `members` are the fitted estimators whose mean the scorer has. So many rows `taught` any of them. Where those are
    more than the training data has, `until` is the time of the newest.
    """

    scorer: Scorer
    rows: Indices
    scores: Floats
    brier: float = np.nan
    members: Sequence[Any] = ()
    taught: int = 0
    until: float | None = None


# Begins a fit, here or on a cluster, and returns a function that gives its result.
SubmitFit = Callable[[TrainingData, Variation], Callable[[], Fit]]


def submit_locally(data: TrainingData, variation: Variation) -> Callable[[], Fit]:
    """Put off a fit until its result is asked for."""
    return partial(fit, data, variation)


def encode(spec: FitSpec, train: Part, features: Sequence[Column], by_age: Floats | None = None) -> TrainingData:
    """Encode the training rows for one kind of model, and deal them into folds. `by_age` adds to their own weights."""
    weights = train.counts if by_age is None else by_age if train.counts is None else by_age * train.counts
    groups = train.weights.groups
    folds = assign_folds(train.labels, train.units)
    fewest = fits_to_average(len(train)) if is_averaged(spec) else 1
    if not (held_out := folds_to_hold_out(folds, train.labels, weights, fewest)):
        raise DataError(
            "too few rows: the training rows of one class all have the same id or the same values",
            "add rows, so that some can be held out to calibrate on",
        )
    spec, encoder, matrix = fit_encoder(replace(spec, prior=_prior(spec, train)), train, features, folds, weights)
    examples = Examples(
        matrix, train.labels, weights, categorical=coded_columns(encoder), directions=directions_of(encoder)
    )
    if spec.estimator:
        examples = replace(examples, times=train.times, groups=groups)
    # A fold that is only a tenth of a large table is not worth another fit to learn from.
    refit = not is_averaged(spec) and int(folds.max()) + 1 < 10
    return TrainingData(spec, encoder, examples, groups, folds, held_out, refit)


def _prior(spec: FitSpec, train: Part) -> float | None:
    """A user's prior is the rate among all rows, treated or not. This is what it implies of rows left alone."""
    return train.weights.mean(train.labels) if spec.prior and train.among else spec.prior


def fit(data: TrainingData, variation: Variation) -> Fit:
    """Score each held-out fold with an estimator fitted to the other folds, and make one scorer for all rows."""
    if isinstance(variation, Tryout):
        return _try_out(data, variation)
    examples = data.examples
    if variation:
        examples = replace(examples, target=variation.blend(examples.target), labels=examples.target)
    if data.spec.kind == "forest" and not data.spec.estimator:
        # The forest that is stored learns from all the rows, or else is that of the first fold.
        left_out = () if data.refit else data.held_out[:1]
        check_forest_size(data.spec, examples.take(np.flatnonzero(~np.isin(data.folds, left_out))))

    def without(fold: int) -> tuple[Indices, Floats, Any]:
        unseen = examples.take(rows := np.flatnonzero(data.folds == fold))
        with threads_for(data.spec, examples):
            estimator = fit_estimator(data.spec, examples.take(np.flatnonzero(data.folds != fold)), unseen)
            return rows, raw_scores(estimator, unseen.matrix), estimator

    # Only scikit-learn's boosting is known to be safe in threads, and to let go of Python's lock for long enough.
    at_once = fits_at_once(examples.matrix.size) if data.spec.kind == "trees" else 1
    with ThreadPoolExecutor(at_once) as pool:
        folds = list((pool.map if at_once > 1 else map)(without, data.held_out))
    estimators, taught = [estimator for _, _, estimator in folds], len(data.folds)
    with threads_for(data.spec, examples):
        if data.refit or not folds:
            estimators = [fit_estimator(data.spec, examples)]
        elif len(folds) == 1 or not is_averaged(data.spec):
            estimators, taught = estimators[:1], taught - len(folds[0][0])
        scorer = Scorer(data.spec.kind, data.encoder, for_storage(data.spec, estimators, examples), Calibration())
    rows = np.concatenate([np.empty(0, np.intp), *(rows for rows, _, _ in folds)])
    scores = np.concatenate([np.empty(0), *(scores for _, scores, _ in folds)])
    return Fit(scorer, rows, scores, members=estimators if is_averaged(data.spec) else (), taught=taught)


def calibration_for(
    spec: FitSpec, scores: Floats, labels: Floats | Indices, weights: Floats | None, groups: Indices | None = None
) -> Calibration:
    """Fit the calibrator that a spec asks for."""
    options: dict[str, Any] = {"prior": spec.prior, "edges": spec.bayes_edges, "rising": bool(spec.monotone)}
    return fit_calibration(scores, labels, spec.calibration, groups=groups, weights=weights, **options)


def _try_out(data: TrainingData, tryout: Tryout) -> Fit:
    """The scorer has no estimator, since storing one costs as much as a small fit, and only the quickest calibrator."""
    calibration = "none" if data.spec.calibration == "none" else "logistic"
    spec = replace(data.spec, hyperparameters=tryout.hyperparameters, calibration=calibration)
    unseen = data.examples.take(rows := np.flatnonzero(data.folds == tryout.fold))
    with threads_for(spec, data.examples):
        estimator = fit_estimator(spec, data.examples.take(np.flatnonzero(data.folds != tryout.fold)), unseen)
        raw = Fit(Scorer(spec.kind, data.encoder, None, Calibration()), rows, raw_scores(estimator, unseen.matrix))
        found = calibrate(replace(data, spec=spec), raw)
        if tryout.later is None:
            return found
        return Fit(found.scorer, np.arange(tryout.later.shape[0]), raw_scores(estimator, tryout.later))


def calibrate(data: TrainingData, raw: Fit) -> Fit:
    """Fit the calibrator to the held-out scores."""
    labels = data.examples.target[raw.rows]
    weights = None if data.examples.weights is None else data.examples.weights[raw.rows]
    groups = None if data.groups is None else data.groups[raw.rows]
    calibration = calibration_for(data.spec, raw.scores, labels, weights, groups)
    # Without the shift to the prior, which these rows were not drawn at.
    probability = calibrated(replace(calibration, shift=0.0), raw.scores)
    brier = float(np.average((labels - probability) ** 2, weights=weights))
    return replace(raw, scorer=replace(raw.scorer, calibration=calibration), brier=brier)


def calibrate_foreign(spec: FitSpec, scorer: Scorer, train: Part) -> Scorer:
    """Fit a calibrator to the scores that a model trained elsewhere gives some rows."""
    scores = scorer.scores(train.rows)
    if np.isin(scores, (0, 1)).all():
        raise SettingsError(
            "the challenger gives only 0 and 1, and no probabilities", "log a model that gives the probability of a yes"
        )
    spec = replace(spec, prior=_prior(spec, train))
    calibration = calibration_for(spec, scores, train.labels, train.counts, train.weights.groups)
    return replace(scorer, kind=spec.kind, calibration=calibration)
