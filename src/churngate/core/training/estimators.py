"""The four kinds of model, and how each is fitted to a target between 0 and 1."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from churngate.model.cells import Flags, Floats, Indices

SCALED_KINDS = ("linear", "network")


@dataclass(frozen=True)
class FitSpec:
    """The settings of one kind of model and of its calibrator."""

    kind: str
    hyperparameters: dict[str, Any]
    seed: int = 0
    calibration: str = "auto"
    prior: float | None = None
    bayes_edges: int = 15


def fit_estimator(spec: FitSpec, matrix: Any, target: Floats, groups: Indices | None, start: Any = None) -> Any:
    """Fit a model of one kind. A linear model begins from `start`, the baseline, where there is one."""
    kind, options = spec.kind, dict(spec.hyperparameters)
    if kind == "trees":
        return _fit_trees(options | {"random_state": spec.seed}, matrix, target, groups)
    if kind == "forest":
        # For two classes, squared error ranks splits as Gini does.
        forest = RandomForestRegressor if _is_soft(target).any() else RandomForestClassifier
        fitted = forest(**options, max_features="sqrt", n_jobs=-1, random_state=spec.seed)
        # Threads would add up the trees in a changing order, and the last digit with it.
        return fitted.fit(matrix, target).set_params(n_jobs=None)
    if kind == "linear":
        estimator = copy.deepcopy(start) if start else LogisticRegression(**options, warm_start=True)
    else:
        estimator = MLPClassifier((options.pop("hidden_units"),), solver="lbfgs", random_state=spec.seed, **options)
    # These products are too small to gain from threads, and their result would depend on how many there are.
    with warnings.catch_warnings(), threadpool_limits(1, "blas"):
        # max_iter is a setting, and the gate judges the fit wherever it stopped.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return fit_weighted(estimator, matrix, target)


def fit_weighted(estimator: Any, matrix: Any, target: Floats) -> Any:
    """Fit a classifier to a target between 0 and 1."""
    matrix, labels, weights = _as_weighted_labels(matrix, target)
    key = f"{estimator.steps[-1][0]}__sample_weight" if isinstance(estimator, Pipeline) else "sample_weight"
    return estimator.fit(matrix, labels, **({} if weights is None else {key: weights}))


def take_rows(matrix: Any, rows: Indices) -> Any:
    """Return some rows of a DataFrame, an array, a sparse matrix or a list."""
    if hasattr(matrix, "iloc"):
        return matrix.iloc[rows]
    if hasattr(matrix, "take") and not isinstance(matrix, np.ndarray):
        return matrix.take(rows)
    return matrix[rows] if hasattr(matrix, "shape") else [matrix[row] for row in rows]


def _is_soft(target: Floats) -> Flags:
    return (target > 0) & (target < 1)


def _as_weighted_labels(matrix: Any, target: Floats) -> tuple[Any, Indices, Floats | None]:
    """Count a row with a soft target once for each class, weighted by the target."""
    mixed, labels = np.flatnonzero(_is_soft(target)), (target > 0).astype(np.int64)
    if not len(mixed):
        return matrix, labels, None
    rows = np.concatenate([np.arange(len(target)), mixed])
    weights = np.concatenate([np.where(labels, target, 1.0), 1 - target[mixed]])
    return take_rows(matrix, rows), np.append(labels, np.zeros_like(mixed)), weights


def _fit_trees(options: dict[str, Any], matrix: Any, target: Floats, groups: Indices | None) -> Any:
    # Boosting stops on a tenth of the groups. Its own split would part a group's rows, and a soft row's two copies.
    watched = (np.arange(len(target)) if groups is None else groups) % 10 == 9
    stops = all(min(part.sum(), (1 - part).sum()) >= 2 for part in (target[watched], target[~watched]))
    least = round(options["min_samples_leaf"] * (1 + _is_soft(target).mean()))
    trees = HistGradientBoostingClassifier(**options | {"early_stopping": stops, "min_samples_leaf": least})
    if not stops:
        return trees.fit(*_as_weighted_labels(matrix, target))
    X, y, weights = _as_weighted_labels(matrix[watched], target[watched])
    return trees.fit(
        *_as_weighted_labels(matrix[~watched], target[~watched]), X_val=X, y_val=y, sample_weight_val=weights
    )
