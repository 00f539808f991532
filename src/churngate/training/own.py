"""The user's own kind of model: any scikit-learn classifier."""

import pickle
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn import clone
from sklearn.pipeline import Pipeline

from churngate.errors import SettingsError, cause_of, shorten
from churngate.model.opening import library_of
from churngate.model.packed import Packed
from churngate.training.early_stopping import set_tree_counts
from churngate.training.examples import Examples, FitSpec
from churngate.training.pickling import pack
from churngate.training.weighting import NoWeightsError, fit_weighted, gives_probabilities, require_weights

_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost")
# What a booster needs to take categories, and to write nothing, unless the user has set it.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "lightgbm": {"verbose": -1},
    "xgboost": {"enable_categorical": True},
    "catboost": {"allow_writing_files": False},
}
_CATBOOST_VERBOSITY = {"verbose", "silent", "logging_level", "verbose_eval"}


class UnweightedModelError(SettingsError):
    """The user's model takes no sample weights, and the run needs them."""


def checked(estimator: Any, name: str) -> Any:
    """Return an unfitted copy of a classifier that gives probabilities."""
    kind = type(estimator).__name__
    if not hasattr(estimator, "fit"):
        raise SettingsError(
            f'"{shorten(name)}" gives a {kind}, which is not a classifier',
            "name an unfitted scikit-learn classifier, or a function that returns one",
        )
    if not gives_probabilities(estimator):
        raise SettingsError(
            f'"{shorten(name)}" gives no probabilities: this {kind} has no predict_proba',
            "turn its probabilities on, or wrap the classifier itself in CalibratedClassifierCV",
        )
    # Not every estimator can be cloned, and each fit gets a fresh copy in any case.
    with suppress(TypeError, RuntimeError, AttributeError):
        return clone(estimator)
    return estimator


def takes_dates(spec: FitSpec) -> bool:
    """Tell whether the model may use `datetime64`. A library's classifier with no pipeline in it cannot."""
    assert spec.estimator is not None
    estimator = spec.estimator.opened.model
    return library_of(estimator) not in _LIBRARIES or any(isinstance(part, Pipeline) for part in parts_of(estimator))


def takes_weights(spec: FitSpec) -> bool:
    """Tell whether a kind of model has a place for sample weights. Every built-in kind does."""
    try:
        if spec.estimator:
            require_weights(spec.estimator.opened.model)
    except NoWeightsError:
        return False
    return True


def fit_own(spec: FitSpec, examples: Examples) -> Packed:
    """Fit a fresh copy of the user's estimator, and pack it."""
    assert spec.estimator is not None
    # This also makes a copy, as a transformer may change its input in place.
    times = np.zeros(len(examples.target)) if examples.times is None else examples.times
    examples = examples.take(np.argsort(times, kind="stable"))
    try:
        estimator = pickle.loads(spec.estimator.content)
        if changes := _defaults(estimator, examples.matrix, spec.seed):
            estimator.set_params(**changes)
        set_tree_counts(estimator, examples)
        fit_weighted(estimator, examples)
    except NoWeightsError as error:
        raise UnweightedModelError(
            f'"{shorten(spec.kind)}" cannot be fitted to weighted rows: {error.name}.fit takes no sample_weight',
            "--weight and --method standalone need that; `hold` and `baseline` do not",
        ) from error
    except Exception as error:
        columns = ", ".join(f"{name} ({column.dtype})" for name, column in examples.matrix.items())
        raise SettingsError(
            f'"{shorten(spec.kind)}" failed to fit: {cause_of(error)}',
            f"it was given the columns {shorten(columns, 600)}; --keep brings back one that was left out",
        ) from error
    return pack(estimator)


def winner_of_search(fitted: Packed) -> dict[str, Any]:
    """Return the best parameters of any search that the user's estimator is, or has among its steps, as JSON values."""
    winner = {}
    for part in parts_of(fitted.opened.model):
        for key, value in getattr(part, "best_params_", {}).items():
            plain = value.item() if isinstance(value, np.generic) else value
            is_simple = isinstance(plain, int | float | None)
            winner[str(key)] = plain if is_simple else shorten(" ".join(str(plain).split()), 200)
    return winner


def _defaults(estimator: Any, frame: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Return the parameters to fill in: every seed that is not set, and a booster's defaults."""
    given, library = _parameters(estimator), library_of(estimator)
    wanted = {key: seed % 2**31 for key in given if key.rpartition("__")[2] == "random_state"}
    defaults = wanted | _DEFAULTS.get(library, {})
    if library == "catboost":
        defaults["cat_features"] = list(frame.select_dtypes(["category", "str"]))
        defaults |= {} if {"random_seed", "random_state"} & set(given) else {"random_seed": seed % 2**31}
        defaults |= {} if _CATBOOST_VERBOSITY & set(given) else {"silent": True}
    # XGBoost's default is False where the others' is None.
    unset = (None, False) if library == "xgboost" else (None,)
    return {key: value for key, value in defaults.items() if any(given.get(key) is blank for blank in unset)}


def _parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def parts_of(estimator: Any) -> list[Any]:
    """Return an estimator and all of its parameters, among which are the estimators inside it."""
    return [estimator, *_parameters(estimator).values()]
