"""Turn scores into probabilities: fit a calibrator, or choose one by cross-validation."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit

from churngate.model.calibration import FLOOR, Calibration
from churngate.model.reading.cells import Floats
from churngate.training.calibration.choice import choose
from churngate.training.calibration.curves import FITS, tally_rows


def fit_calibration(
    scores: ArrayLike,
    labels: ArrayLike,
    method: str = "auto",
    *,
    prior: float | None = None,
    edges: int = 15,
    groups: ArrayLike | None = None,
    weights: Floats | None = None,
) -> Calibration:
    """Fit a map from scores in [0, 1] to the probability that the label is 1.

    `auto` chooses by cross-validated log loss, and keeps rows with equal `groups` in one fold. `prior` is the
    real positive rate of rows that were sampled by class. `edges` counts the histogram edges of `bayes`. A row
    counts as `weights` rows, which must be above zero.

    >>> scores = np.repeat([0.4, 0.6], 1000)
    >>> labels = np.repeat([0, 1, 0, 1], [900, 100, 100, 900])
    >>> calibration = fit_calibration(scores, labels)
    >>> calibration.kind, calibration.apply(np.array([0.4, 0.6])).round(2)
    ('logistic', array([0.1, 0.9]))
    """
    _check_options(method, prior, edges)
    scores, labels = np.asarray(scores, dtype=np.float64), np.asarray(labels, dtype=np.float64)
    groups = None if groups is None else np.asarray(groups)
    _check_rows(scores, labels, groups)
    weights = np.ones(len(labels)) if weights is None else weights
    # A mean of probabilities can round to just outside [0, 1].
    tally, cells = tally_rows(np.clip(scores, 0, 1), labels, weights, edges)
    if method == "auto":
        method = choose(tally, cells, labels, weights, groups)
    calibration = FITS[method](tally)
    if prior is None:
        return calibration
    # Sampling by class leaves p(s|y) alone, so by Bayes' rule it multiplies every row's odds by one factor.
    return replace(calibration, shift=logit(prior) - logit(np.average(labels, weights=weights)))


def _check_options(method: str, prior: float | None, edges: int) -> None:
    if method not in ("auto", *FITS):
        raise ValueError(f"method must be one of auto, {', '.join(FITS)}; got {method!r}")
    if prior is not None and not 0 < prior < 1:
        raise ValueError(f"prior must lie strictly between 0 and 1; got {prior!r}")
    if not isinstance(edges, Integral) or edges < 3:
        raise ValueError(f"edges must be a whole number, 3 or more; got {edges!r}")


def _check_rows(scores: Floats, labels: Floats, groups: NDArray[Any] | None) -> None:
    shapes = [array.shape for array in (scores, labels, groups) if array is not None]
    if scores.ndim != 1 or len(set(shapes)) > 1:
        raise ValueError(f"scores, labels and groups must be 1-D and of one length; got shapes {shapes}")
    if (outside := ~(np.abs(scores - 0.5) <= 0.5 + FLOOR)).any():
        raise ValueError(f"scores must lie in [0, 1]; got {scores[outside][0]}")
    if (other := (labels != 0) & (labels != 1)).any():
        raise ValueError(f"labels must be 0 or 1; got {labels[other][0]}")
    if not 0 < labels.sum() < len(labels):
        raise ValueError(f"both classes are needed; {labels.sum():.0f} of {len(labels)} labels are positive")
