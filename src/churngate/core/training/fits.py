"""One fit: from encoded rows to a calibrated scorer. Fits are independent of each other, so a cluster can run them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from churngate.core.calibration.fit import fit_calibration
from churngate.core.metrics.probabilities import brier
from churngate.core.splitting.splits import Part, Splits
from churngate.core.training.encoding import fit_encoder
from churngate.core.training.estimators import SCALED_KINDS, FitSpec, fit_estimator
from churngate.model.calibration import Calibration
from churngate.model.cells import Floats, Indices
from churngate.model.chain import Scorer, calibrated, raw_scores
from churngate.model.columns import Column
from churngate.model.encoder import Encoder
from churngate.model.predictor import Predictions

Target = Literal["hard", "soft"]


@dataclass(frozen=True, repr=False)
class TrainingData:
    """What every fit of one kind of model needs, built once."""

    spec: FitSpec
    encoder: Encoder
    matrix: Any
    labels: Floats
    groups: Indices | None
    calibration_matrix: Any
    calibration_labels: Floats
    calibration_groups: Indices | None


@dataclass(frozen=True, repr=False)
class Distillation:
    """A pull towards the champion: towards its decisions (hard) or its probabilities (soft)."""

    champion: Predictions
    multiplier: float
    target: Target = "soft"
    warm_start: Any = None

    def blend(self, labels: Floats) -> Floats:
        """Return `(y + multiplier x champion) / (1 + multiplier)`, the target whose fit minimises the Lagrangian."""
        pull = self.champion.decision if self.target == "hard" else self.champion.probability
        return (labels + self.multiplier * pull) / (1 + self.multiplier)


@dataclass(frozen=True, repr=False)
class Fit:
    """A scorer, and its raw scores on the calibration split."""

    scorer: Scorer
    scores: Floats

    @property
    def probability(self) -> Floats:
        """The calibration split's probabilities."""
        return calibrated(self.scorer.calibration, self.scores)


# Begins a fit, here or on a cluster, and returns a function that gives its result.
SubmitFit = Callable[[TrainingData, Distillation | None], Callable[[], Fit]]


def submit_locally(data: TrainingData, distillation: Distillation | None) -> Callable[[], Fit]:
    """Put off a fit until its result is asked for, which it may never be."""
    return partial(fit, data, distillation)


def encode_splits(spec: FitSpec, splits: Splits, features: Sequence[Column]) -> TrainingData:
    """Encode the training and calibration rows for one kind of model."""
    train, calibration = splits.train, splits.calibration
    encoder, matrix = fit_encoder(train, features, scaled=spec.kind in SCALED_KINDS)
    return TrainingData(
        spec,
        encoder,
        matrix,
        train.labels,
        train.weights.groups,
        encoder.matrix(calibration.rows),
        calibration.labels,
        calibration.weights.groups,
    )


def fit(data: TrainingData, distillation: Distillation | None) -> Fit:
    """Fit an estimator. A challenger is calibrated at once, since its churn is that of its calibrated decision."""
    target, start = (distillation.blend(data.labels), distillation.warm_start) if distillation else (data.labels, None)
    estimator = fit_estimator(data.spec, data.matrix, target, data.groups, start)
    scorer = Scorer(data.spec.kind, data.encoder, estimator, Calibration())
    raw = Fit(scorer, raw_scores(estimator, data.calibration_matrix))
    return calibrate(data, raw) if distillation else raw


def calibrate(data: TrainingData, raw: Fit) -> Fit:
    """Fit the calibrator on the calibration split."""
    spec = data.spec
    calibration = fit_calibration(
        raw.scores,
        data.calibration_labels,
        spec.calibration,
        prior=spec.prior,
        edges=spec.bayes_edges,
        groups=data.calibration_groups,
    )
    return replace(raw, scorer=replace(raw.scorer, calibration=calibration))


def train_baselines(
    splits: Splits, features: Sequence[Column], specs: Sequence[FitSpec], submit: SubmitFit
) -> list[tuple[TrainingData, Fit]]:
    """Fit the plain retrain of each kind."""
    encoded = [encode_splits(spec, splits, features) for spec in specs]
    pending = [submit(data, None) for data in encoded]
    return [(data, result()) for data, result in zip(encoded, pending, strict=True)]


def choose_baseline(baselines: Sequence[tuple[TrainingData, Fit]], rows: Part) -> tuple[TrainingData, Fit]:
    """Calibrate each kind, and return the one with the best Brier score on the calibration split."""
    fits = [(data, calibrate(data, raw)) for data, raw in baselines]
    return min(fits, key=lambda pair: brier(rows.labels, pair[1].probability, rows.weights))
