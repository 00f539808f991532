"""One fit: from prepared matrices and a recipe to a calibrated scorer. Fits are independent of each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from churngate.config import Settings
from churngate.core.calibrators import fit_calibration
from churngate.core.metrics.probabilities import brier
from churngate.core.splitting.splits import Part, Scored, Splits
from churngate.core.training.encoding import fit_encoder
from churngate.core.training.estimators import SCALED_KINDS, fit_estimator
from churngate.model.calibration import Calibration
from churngate.model.cells import Floats, Indices
from churngate.model.columns import Column
from churngate.model.encoder import Encoder
from churngate.model.scoring import Scorer, calibrated, raw_scores

Target = Literal["hard", "soft"]


@dataclass(frozen=True, repr=False)
class TrainingData:
    """What every fit of one kind of model needs, built once."""

    kind: str
    settings: Settings
    encoder: Encoder
    matrix: Any
    labels: Floats
    groups: Indices | None
    champion: Scored | None
    calibration_matrix: Any
    calibration_labels: Floats
    calibration_groups: Indices | None


@dataclass(frozen=True, repr=False)
class Pull:
    """How hard to pull towards the champion: towards its decisions (hard) or its probabilities (soft)."""

    multiplier: float = 0.0
    target: Target = "soft"
    start: Any = None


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
SubmitFit = Callable[[TrainingData, Pull], Callable[[], Fit]]


def submit_locally(material: TrainingData, recipe: Pull) -> Callable[[], Fit]:
    """Put off a fit until its result is asked for, which it may never be."""
    return partial(fit, material, recipe)


def encode_splits(kind: str, splits: Splits, features: Sequence[Column], settings: Settings) -> TrainingData:
    """Encode the training and calibration rows for one kind of model."""
    train, held = splits.train, splits.calibration
    encoder, matrix = fit_encoder(train, features, scaled=kind in SCALED_KINDS)
    return TrainingData(
        kind,
        settings,
        encoder,
        matrix,
        train.labels,
        train.weights.groups,
        train.champion,
        encoder.matrix(held.rows),
        held.labels,
        held.weights.groups,
    )


def blend(labels: Floats, champion: Scored, recipe: Pull) -> Floats:
    """Return `(y + multiplier x champion) / (1 + multiplier)`, the target whose fit minimises the Lagrangian."""
    pull = champion.decision if recipe.target == "hard" else champion.probability
    return (labels + recipe.multiplier * pull) / (1 + recipe.multiplier)


def fit(material: TrainingData, recipe: Pull) -> Fit:
    """Fit an estimator. A challenger is calibrated at once, since its churn is that of its calibrated decision."""
    target = blend(material.labels, material.champion, recipe) if material.champion else material.labels
    estimator = fit_estimator(material.kind, material.settings, material.matrix, target, material.groups, recipe.start)
    scorer = Scorer(material.kind, material.encoder, estimator, Calibration())
    raw = Fit(scorer, raw_scores(estimator, material.calibration_matrix))
    return calibrate(material, raw) if recipe.multiplier else raw


def calibrate(material: TrainingData, raw: Fit) -> Fit:
    """Fit the calibrator on the calibration split."""
    settings = material.settings
    calibration = fit_calibration(
        raw.scores,
        material.calibration_labels,
        settings.calibration,
        prior=settings.prior,
        edges=settings.bayes_edges,
        groups=material.calibration_groups,
    )
    return replace(raw, scorer=replace(raw.scorer, calibration=calibration))


def train_baselines(
    splits: Splits, features: Sequence[Column], settings: Settings, start: SubmitFit = submit_locally
) -> list[tuple[TrainingData, Fit]]:
    """Fit the plain retrain of each kind that the settings name."""
    encoded = [
        encode_splits(kind, splits, features, settings) for kind in dict.fromkeys([settings.model, *settings.compare])
    ]
    pending = [start(material, Pull()) for material in encoded]
    return [(material, result()) for material, result in zip(encoded, pending, strict=True)]


def choose_baseline(baselines: Sequence[tuple[TrainingData, Fit]], held: Part) -> tuple[TrainingData, Fit]:
    """Calibrate each kind, and return the one with the best Brier score on the calibration split."""
    fits = [(material, calibrate(material, raw)) for material, raw in baselines]
    return min(fits, key=lambda pair: brier(held.labels, pair[1].probability, held.weights))
