"""The four kinds of model, and how each is fitted to a target between 0 and 1."""

import copy
import warnings
from typing import Any

import numpy as np
from sklearn._loss import HalfBinomialLoss
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from threadpoolctl import threadpool_limits

from churngate.config import Settings
from churngate.model.cells import Floats, Indices

SCALED_KINDS = ("linear", "network")


def fit_estimator(
    kind: str, settings: Settings, matrix: Any, target: Floats, groups: Indices | None, start: Any = None
) -> Any:
    """Fit a model of one kind. A linear model begins from `start`, the baseline, where there is one."""
    soft = bool(((target > 0) & (target < 1)).any())
    if kind == "trees":
        return _fit_trees(settings, matrix, target, groups, soft=soft)
    if kind == "forest":
        # For two classes, squared error ranks splits as Gini does.
        forest = RandomForestRegressor if soft else RandomForestClassifier
        fitted = forest(**settings.forest.model_dump(), max_features="sqrt", n_jobs=-1, random_state=settings.seed)
        # Threads would add up the trees in a changing order, and the last digit with it.
        return fitted.fit(matrix, target).set_params(n_jobs=None)
    if kind == "linear":
        estimator = (
            copy.deepcopy(start) if start else LogisticRegression(**settings.linear.model_dump(), warm_start=True)
        )
    else:
        network = settings.network
        estimator = MLPClassifier(
            (network.hidden_units,),
            solver="lbfgs",
            alpha=network.alpha,
            max_iter=network.max_iter,
            random_state=settings.seed,
        )
    # These products are too small to gain from threads, and their result would depend on how many there are.
    with warnings.catch_warnings(), threadpool_limits(1, "blas"):
        # max_iter is a setting, and the gate judges the fit wherever it stopped.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return fit_weighted(estimator, matrix, target)


def fit_weighted(estimator: Any, matrix: Any, target: Floats) -> Any:
    """Fit a classifier to a target between 0 and 1: a row counts once for each class, weighted by the target."""
    mixed = np.flatnonzero((target > 0) & (target < 1))
    labels = (target > 0).astype(np.int64)
    if not len(mixed):
        return estimator.fit(matrix, labels)
    rows = np.concatenate([np.arange(len(target)), mixed])
    weights = np.concatenate([np.where(labels, target, 1.0), 1 - target[mixed]])
    key = f"{estimator.steps[-1][0]}__sample_weight" if isinstance(estimator, Pipeline) else "sample_weight"
    return estimator.fit(_safe_indexing(matrix, rows), np.append(labels, np.zeros_like(mixed)), **{key: weights})


def _fit_trees(settings: Settings, matrix: Any, target: Floats, groups: Indices | None, *, soft: bool) -> Any:
    # Boosting stops on a tenth of the ids. Its own split would part an id's rows, and refuses a soft target.
    watched = (np.arange(len(target)) if groups is None else groups) % 10 == 9
    stops = all(min(part.sum(), (1 - part).sum()) >= 2 for part in (target[watched], target[~watched]))
    options = settings.trees.model_dump() | {"early_stopping": stops, "random_state": settings.seed}
    # The classifier's own loss takes a soft target as it is, at half the cost of doubled rows.
    trees = (
        HistGradientBoostingRegressor(loss=HalfBinomialLoss(), **options)
        if soft
        else HistGradientBoostingClassifier(**options)
    )
    if not stops:
        return trees.fit(matrix, target)
    return trees.fit(matrix[~watched], target[~watched], X_val=matrix[watched], y_val=target[watched])
