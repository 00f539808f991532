"""Prediction churn: how two models' decisions differ."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from churngate.metrics.weights import checked_weights


def churn_rate(*, champion: ArrayLike, challenger: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Return the share of rows on which two models decide differently.

    >>> churn_rate(champion=[1, 0], challenger=[1, 1])
    0.5
    """
    old, new = _decisions(champion, challenger)
    return _share(old != new, sample_weight)


def negative_flip_rate(
    y_true: ArrayLike, *, champion: ArrayLike, challenger: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Return the share of rows on which the champion is right and the challenger wrong.

    >>> negative_flip_rate([1, 1, 0, 0], champion=[1, 0, 0, 0], challenger=[0, 1, 0, 0])
    0.25
    """
    labels, old, new = _decisions(y_true, champion, challenger)
    return _share((old == labels) & (new != labels), sample_weight)


def churn_breakdown(
    y_true: ArrayLike, *, champion: ArrayLike, challenger: ArrayLike, sample_weight: ArrayLike | None = None
) -> dict[str, float]:
    """Return churn, and its two parts by direction and by merit. The greater label is the positive one.

    >>> churn_breakdown([1, 1, 0, 0], champion=[0, 0, 0, 0], challenger=[1, 0, 1, 0])
    {'churn': 0.5, 'to_positive': 0.5, 'to_negative': 0.0, 'negative_flips': 0.25, 'positive_flips': 0.25}
    """
    labels, old, new = _decisions(y_true, champion, challenger)
    parts = {
        "churn": old != new,
        "to_positive": new > old,
        "to_negative": new < old,
        "negative_flips": (old == labels) & (new != labels),
        "positive_flips": (old != labels) & (new == labels),
    }
    return {name: _share(flips, sample_weight) for name, flips in parts.items()}


def _decisions(*columns: ArrayLike) -> list[NDArray[Any]]:
    arrays = [np.asarray(column) for column in columns]
    if len({array.shape for array in arrays}) > 1 or arrays[0].ndim != 1 or not len(arrays[0]):
        raise ValueError(f"need one decision a row from each; got shapes {[array.shape for array in arrays]}")
    values = {value for array in arrays for value in np.unique(array).tolist()}
    if len(values) > 2:
        raise ValueError(f"need decisions from two classes, not probabilities; got {len(values)} different values")
    return arrays


def _share(flips: NDArray[Any], weights: ArrayLike | None) -> float:
    return float(np.average(flips, weights=checked_weights(weights, len(flips))))
