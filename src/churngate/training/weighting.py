"""Fit any scikit-learn classifier to weighted rows, and so to a target between 0 and 1."""

import inspect
from dataclasses import replace
from typing import Any

from sklearn import clone, get_config
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from churngate.training.examples import Examples


class NoWeightsError(ValueError):
    """An estimator takes no sample weights."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return f"{self.name}.fit takes no sample_weight, which the constraint needs"


def gives_probabilities(estimator: Any) -> bool:
    """Tell whether a classifier has `predict_proba`. A stack with the default last step gets it once fitted."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return hasattr(estimator, "predict_proba") or any(
        key.endswith("final_estimator") and value is None for key, value in parameters.items()
    )


def require_weights(estimator: Any) -> None:
    """Raise where the classifier that would be given the weights has no place for them."""
    if isinstance(estimator, Pipeline):
        require_weights(estimator.steps[-1][1])
    elif _is_search(estimator):
        require_weights(estimator.estimator)
    elif isinstance(estimator, VotingClassifier):
        for _, member in estimator.estimators:
            if member != "drop":
                require_weights(member)
    elif isinstance(estimator, CalibratedClassifierCV) and not get_config()["enable_metadata_routing"]:
        # It would only warn, and weight nothing but its calibrator.
        if estimator.estimator is not None and not has_fit_parameter(estimator.estimator, "sample_weight"):
            raise NoWeightsError(type(estimator.estimator).__name__)
    elif not any(
        parameter.name == "sample_weight" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(estimator.fit).parameters.values()
    ):
        raise NoWeightsError(type(estimator).__name__)


def fit_weighted(estimator: Any, examples: Examples) -> Any:
    """Fit a classifier, and return it.

    A row with a soft target is given twice, once with each label. Only the innermost classifier may see that: a target
    encoder or a search would take one copy's label as evidence about the other, and learn the opposite of the truth.
    """
    if examples.weights is None and not examples.is_soft.any():
        estimator.fit(examples.matrix, examples.target.astype(int))
        return estimator
    require_weights(estimator)
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            if step not in (None, "passthrough"):
                examples = replace(examples, matrix=_fit_transform(step, examples))
        fit_weighted(estimator.steps[-1][1], examples)
    elif _is_search(estimator):
        own = _weights_for(estimator, examples, takes=has_fit_parameter(estimator.estimator, "sample_weight"))
        estimator.fit(examples.matrix, examples.true_labels, **own)
        estimator.best_estimator_ = fit_weighted(clone(estimator.best_estimator_), examples)
    elif isinstance(estimator, VotingClassifier):
        estimator.fit(examples.matrix, examples.true_labels, **_weights_for(estimator, examples, takes=False))
        estimator.estimators_ = [fit_weighted(clone(member), examples) for member in estimator.estimators_]
    else:
        matrix, labels, weights = examples.as_labels()
        try:
            estimator.fit(matrix, labels, sample_weight=weights)
        except (TypeError, ValueError) as error:
            if "sample_weight" not in str(error) and "sample weights" not in str(error):
                raise
            raise NoWeightsError(type(estimator).__name__) from error
    return estimator


def _is_search(estimator: Any) -> bool:
    return hasattr(estimator, "estimator") and any(
        hasattr(estimator, name) for name in ("param_grid", "param_distributions", "search_spaces")
    )


def _fit_transform(step: Any, examples: Examples) -> Any:
    if hasattr(step, "fit_resample"):
        raise NoWeightsError(type(step).__name__)
    weights = _weights_for(step, examples, takes=has_fit_parameter(step, "sample_weight"))
    if hasattr(step, "fit_transform"):
        return step.fit_transform(examples.matrix, examples.true_labels, **weights)
    return step.fit(examples.matrix, examples.true_labels, **weights).transform(examples.matrix)


def _weights_for(estimator: Any, examples: Examples, *, takes: bool) -> dict[str, Any]:
    """Return the rows' own weights as a keyword. With metadata routing on, an estimator must have asked for them."""
    if examples.weights is not None and get_config()["enable_metadata_routing"]:
        takes = bool(get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))
    return {"sample_weight": examples.weights} if takes and examples.weights is not None else {}
