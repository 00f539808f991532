"""The four kinds of model, and how each is fitted to a target between 0 and 1."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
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
from threadpoolctl import ThreadpoolController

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


@dataclass(frozen=True, repr=False)
class Examples:
    """Encoded rows, a target between 0 and 1 for each, and their weights if they are not all 1."""

    matrix: Any
    target: Floats
    weights: Floats | None = None

    def take(self, rows: Indices) -> "Examples":
        """Return some of the rows."""
        return Examples(
            take_rows(self.matrix, rows), self.target[rows], None if self.weights is None else self.weights[rows]
        )

    @property
    def is_soft(self) -> Flags:
        """Which targets are neither 0 nor 1."""
        return (self.target > 0) & (self.target < 1)

    def as_labels(self) -> tuple[Any, Indices, Floats | None]:
        """Return a classifier's X, y and weights. A row with a soft target counts once for each class, by its share."""
        soft, labels = np.flatnonzero(self.is_soft), (self.target > 0).astype(np.int64)
        if not len(soft):
            return self.matrix, labels, self.weights
        rows = np.concatenate([np.arange(len(labels)), soft])
        shares = np.concatenate([np.where(labels, self.target, 1.0), 1 - self.target[soft]])
        weights = shares if self.weights is None else shares * self.weights[rows]
        return take_rows(self.matrix, rows), np.append(labels, np.zeros_like(soft)), weights


def fit_estimator(spec: FitSpec, examples: Examples, unseen: Examples | None = None) -> Any:
    """Fit a model of one kind. Boosting stops when it gains no more on the `unseen` rows."""
    options = spec.hyperparameters | {"random_state": spec.seed}
    if spec.kind == "trees":
        return _fit_trees(options, examples, unseen)
    if spec.kind == "forest":
        # For two classes, squared error ranks splits as Gini does.
        forest = RandomForestRegressor if examples.is_soft.any() else RandomForestClassifier
        fitted = forest(**options, max_features="sqrt", n_jobs=-1).fit(
            examples.matrix, examples.target, examples.weights
        )
        # Threads would add up the trees in a changing order, and the last digit with it.
        return fitted.set_params(n_jobs=None)
    if spec.kind == "linear":
        estimator = LogisticRegression(**options)
    else:
        estimator = MLPClassifier((options.pop("hidden_units"),), solver="lbfgs", **options)
    # These products are too small to gain from threads, and their result would depend on how many there are.
    with warnings.catch_warnings(), _threads().limit(limits=1, user_api="blas"):
        # max_iter is a setting, and the gate judges the fit wherever it stopped.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return fit_weighted(estimator, examples)


def with_tree_count(spec: FitSpec, estimators: Sequence[Any]) -> FitSpec:
    """Return the spec with as many trees as boosting took on the folds."""
    if spec.kind != "trees":
        return spec
    count = round(float(np.mean([estimator.n_iter_ for estimator in estimators])))
    return replace(spec, hyperparameters=spec.hyperparameters | {"max_iter": count})


def fit_weighted(estimator: Any, examples: Examples) -> Any:
    """Fit any classifier that takes weights to a target between 0 and 1."""
    matrix, labels, weights = examples.as_labels()
    key = f"{estimator.steps[-1][0]}__sample_weight" if isinstance(estimator, Pipeline) else "sample_weight"
    return estimator.fit(matrix, labels, **({} if weights is None else {key: weights}))


def take_rows(matrix: Any, rows: Indices) -> Any:
    """Return some rows of a DataFrame, an array, a sparse matrix or a list."""
    if hasattr(matrix, "iloc"):
        return matrix.iloc[rows]
    if hasattr(matrix, "take") and not isinstance(matrix, np.ndarray):
        return matrix.take(rows)
    return matrix[rows] if hasattr(matrix, "shape") else [matrix[row] for row in rows]


@cache
def _threads() -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a small fit, so it is done once."""
    return ThreadpoolController()


def _fit_trees(options: dict[str, Any], examples: Examples, unseen: Examples | None) -> Any:
    # A soft row is there twice, and both copies count towards the size of a leaf.
    least = round(options["min_samples_leaf"] * (1 + examples.is_soft.mean()))
    trees = HistGradientBoostingClassifier(
        **options | {"early_stopping": unseen is not None, "min_samples_leaf": least}
    )
    watched = dict(zip(("X_val", "y_val", "sample_weight_val"), unseen.as_labels(), strict=True)) if unseen else {}
    matrix, labels, weights = examples.as_labels()
    # scikit-learn cannot bin a column with no value, which a sparse one may have in some folds.
    if (empty := np.isnan(matrix).all(axis=0)).any():
        matrix = np.where(empty, 0.0, matrix)
    return trees.fit(matrix if weights is None else _coarsened(matrix, trees.max_bins), labels, weights, **watched)


def _coarsened(matrix: Floats, bins: int) -> Floats:
    """Move each value to the nearest of its column's quantiles, which gives the trees their bins ready made.

    With weights, scikit-learn sorts a column again for each edge, and that takes longer than the rest of the fit. It
    puts its edges halfway between the values left, so the fitted trees treat a raw value as they did its stand-in.
    """
    matrix = np.array(matrix, order="F")
    for column in matrix.T:
        if len(np.unique(values := column[(known := ~np.isnan(column))])) > bins:
            levels = np.unique(np.quantile(values, (np.arange(bins) + 0.5) / bins, method="lower"))
            column[known] = levels[((levels[:-1] + levels[1:]) / 2).searchsorted(values)]
    return matrix
