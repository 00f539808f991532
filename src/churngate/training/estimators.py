"""The kinds of model, and how each is fitted to a target between 0 and 1."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import expit, logit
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

from churngate.errors import ChurngateError
from churngate.model.encoder import Layout
from churngate.model.packed import Packed
from churngate.model.portable import portable
from churngate.model.probabilities import raw_scores
from churngate.model.reading.cells import Floats
from churngate.training.averaging import mean_booster
from churngate.training.boosters import BOOSTERS, fit_booster
from churngate.training.examples import Examples, FitSpec
from churngate.training.own import fit_own
from churngate.training.threads import one_blas_thread, openmp_threads
from churngate.training.weighting import fit_weighted

# The built-in kinds that can be given monotone constraints.
MONOTONE_KINDS = ("trees", *BOOSTERS)
_CHECKED_ROWS = 500
_SATURATED = 1e-4
_LAYOUTS: dict[str, Layout] = {
    "trees": "rates", "forest": "rates", "linear": "scaled", "network": "scaled", **dict.fromkeys(BOOSTERS, "codes"),
}  # fmt: skip


def layout_of(spec: FitSpec) -> Layout:
    """Return the form in which a kind of model takes its rows."""
    return "frame" if spec.estimator else _LAYOUTS[spec.kind]


def is_averaged(spec: FitSpec) -> bool:
    """Tell whether a kind is served as the mean of its fits to the folds.

    A few more rows send boosting or a network down another path, and a mean takes much of that luck out. A forest is a
    mean already, a linear model has one best fit, and a user's estimator is served as the user made it.
    """
    return not spec.estimator and spec.kind in ("trees", "network", *BOOSTERS)


def threads_for(spec: FitSpec, examples: Examples) -> AbstractContextManager[None]:
    """Return the context in which to fit a kind of model. Its library is loaded first, as it may bring an OpenMP."""
    if spec.estimator:
        _ = spec.estimator.opened
    elif spec.kind in BOOSTERS:
        import_module(spec.kind)
    elif spec.kind in ("linear", "forest", "network"):
        # These start no OpenMP threads, so there are none to watch.
        return nullcontext()
    return openmp_threads(examples.matrix.size)


def fit_estimator(spec: FitSpec, examples: Examples, unseen: Examples | None = None) -> Any:
    """Fit a model of one kind. Boosting stops when it gains no more on the `unseen` rows."""
    if spec.estimator:
        return fit_own(spec, examples)
    options, examples = spec.hyperparameters | {"random_state": spec.seed}, examples.encoded()
    if spec.kind in BOOSTERS:
        return fit_booster(spec.kind, options, examples, unseen)
    if spec.kind == "trees":
        return _fit_trees(options, examples, unseen)
    if spec.kind == "forest":
        # For two classes, squared error ranks splits as Gini does.
        forest = RandomForestRegressor if examples.is_soft.any() else RandomForestClassifier
        options["max_features"] = options.get("max_features") or "sqrt"
        fitted = forest(**options, n_jobs=-1).fit(examples.matrix, examples.target, examples.weights)
        # Threads would add up the trees in a changing order, and the last digit with it.
        return fitted.set_params(n_jobs=None)
    if spec.kind == "linear":
        # scikit-learn 1.10 replaces `C` by its inverse.
        if "alpha" in LogisticRegression().get_params():
            options["alpha"] = 1 / options.pop("C")
        estimator = LogisticRegression(**options)
    else:
        estimator = MLPClassifier((options.pop("hidden_units"),), solver="lbfgs", **options)
    with warnings.catch_warnings(), one_blas_thread():
        # max_iter is a setting, and the gate judges the fit wherever it stopped.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return fit_weighted(estimator, examples)


def for_storage(
    spec: FitSpec, estimators: Sequence[Any], examples: Examples, shares: Sequence[float] | None = None
) -> Packed:
    """Return the mean of fitted estimators as it will be stored, so that the gate judges the very thing that is served.

    The mean is of their log odds, since that is again a sum of trees or a network. Boosted trees may have unequal
    `shares`, which add up to 1.
    """
    if spec.estimator:
        return estimators[0]
    # A library's file and its private attributes may both take another meaning in a new version.
    rows, packed = examples.matrix[:_CHECKED_ROWS], None
    with suppress(AttributeError, LookupError, ValueError):
        is_booster = spec.kind in BOOSTERS
        packed = mean_booster(estimators, shares) if is_booster else portable(spec.kind, *estimators, shares=shares)
    scores = np.array([raw_scores(estimator, rows) for estimator in estimators])
    # A score that has rounded to 0 or 1 has lost its log odds. XGBoost adds up in single precision.
    known = ((scores > _SATURATED) & (scores < 1 - _SATURATED)).all(axis=0)
    mean = expit(np.dot(shares or [1 / len(scores)] * len(scores), logit(scores[:, known])))
    tolerance = 1e-3 if spec.kind == "xgboost" else 1e-9
    if not (packed and np.allclose(packed.predict(rows)[known], mean, rtol=0, atol=tolerance)):
        library = import_module(spec.kind if spec.kind in BOOSTERS else "sklearn")
        name = spec.kind if spec.kind in BOOSTERS else "scikit-learn"
        raise ChurngateError(
            f"this churngate cannot store --model {spec.kind} as {name} {library.__version__} fits it",
            f"upgrade churngate, or install an older {name}; the models that are stored already are not affected",
        )
    return packed


def _fit_trees(options: dict[str, Any], examples: Examples, unseen: Examples | None) -> Any:
    options = options | {"early_stopping": unseen is not None, "monotonic_cst": examples.directions or None}
    if examples.is_soft.any():
        # With the classifier's loss, the regressor takes a soft target as it is. The classifier needs each row twice.
        trees = HistGradientBoostingRegressor(HalfBinomialLoss(), **options)
    else:
        trees = HistGradientBoostingClassifier(**options)
    watched = {"X_val": unseen.matrix, "y_val": unseen.target, "sample_weight_val": unseen.weights} if unseen else {}
    matrix, labels, weights = examples.matrix, examples.target, examples.weights
    # scikit-learn cannot bin a column with no value, which a sparse one may have in some folds.
    if (empty := np.isnan(matrix).all(axis=0)).any():
        matrix = np.where(empty, 0.0, matrix)
    trees.fit(matrix if weights is None else _coarsened(matrix, trees.max_bins), labels, weights, **watched)
    if unseen:
        # scikit-learn keeps the trees after the best one, which only add noise. Its first score is of no trees.
        del trees._predictors[max(1, trees.validation_score_.argmax()) :]
    return trees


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
