"""One fit: from prepared matrices and a recipe to a calibrated scorer. Fits are independent of each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from churngate.config import Settings
from churngate.core.calibrators import fit_calibration
from churngate.core.division import Part, Scored, Splits
from churngate.core.encoding import fit_encoder
from churngate.core.estimators import SCALED_KINDS, fit_estimator
from churngate.core.metrics import brier
from churngate.model.calibration import Calibration
from churngate.model.cells import Floats, Indices
from churngate.model.columns import Column
from churngate.model.encoder import Encoder
from churngate.model.scoring import Scorer, calibrated, raw_scores

Target = Literal["hard", "soft"]


@dataclass(frozen=True, repr=False)
class Material:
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
class Recipe:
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
Starter = Callable[[Material, Recipe], Callable[[], Fit]]


def start_here(material: Material, recipe: Recipe) -> Callable[[], Fit]:
    """Put off a fit until its result is asked for, which it may never be."""
    return partial(fit, material, recipe)


def gather(kind: str, splits: Splits, features: Sequence[Column], settings: Settings) -> Material:
    """Encode the training and calibration rows for one kind of model."""
    train, held = splits.train, splits.calibration
    encoder, matrix = fit_encoder(train, features, scaled=kind in SCALED_KINDS)
    return Material(
        kind,
        settings,
        encoder,
        matrix,
        train.labels,
        train.sample.groups,
        train.champion,
        encoder.matrix(held.rows),
        held.labels,
        held.sample.groups,
    )


def blend(labels: Floats, champion: Scored, recipe: Recipe) -> Floats:
    """Return `(y + multiplier x champion) / (1 + multiplier)`, the target whose fit minimises the Lagrangian."""
    pull = champion.decision if recipe.target == "hard" else champion.probability
    return (labels + recipe.multiplier * pull) / (1 + recipe.multiplier)


def fit(material: Material, recipe: Recipe) -> Fit:
    """Fit an estimator. A challenger is calibrated at once, since its churn is that of its calibrated decision."""
    target = blend(material.labels, material.champion, recipe) if material.champion else material.labels
    estimator = fit_estimator(material.kind, material.settings, material.matrix, target, material.groups, recipe.start)
    scorer = Scorer(material.kind, material.encoder, estimator, Calibration())
    raw = Fit(scorer, raw_scores(estimator, material.calibration_matrix))
    return calibrate(material, raw) if recipe.multiplier else raw


def calibrate(material: Material, raw: Fit) -> Fit:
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
    splits: Splits, features: Sequence[Column], settings: Settings, start: Starter = start_here
) -> list[tuple[Material, Fit]]:
    """Fit the plain retrain of each kind that the settings name."""
    materials = [
        gather(kind, splits, features, settings) for kind in dict.fromkeys([settings.model, *settings.compare])
    ]
    pending = [start(material, Recipe()) for material in materials]
    return [(material, result()) for material, result in zip(materials, pending, strict=True)]


def choose_baseline(baselines: Sequence[tuple[Material, Fit]], held: Part) -> tuple[Material, Fit]:
    """Calibrate each kind, and return the one with the best Brier score on the calibration split."""
    fits = [(material, calibrate(material, raw)) for material, raw in baselines]
    return min(fits, key=lambda pair: brier(held.labels, pair[1].probability, held.sample))
