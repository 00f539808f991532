"""Turn scores into probabilities: fit a calibrator, or choose one by cross-validation."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit

from churngate.model.calibration import FLOOR, Calibration
from churngate.model.reading.cells import Flags, Floats, Indices
from churngate.training.calibration.curves import FITS, Tally, fit_bayes, tally_rows

_FOLDS = 5
# Log losses, summed over the rows, tie within this. A wider tie cost log loss on the public tables.
_TIE = 0.01


def fit_calibration(
    scores: ArrayLike,
    labels: ArrayLike,
    method: str = "auto",
    *,
    prior: float | None = None,
    edges: int = 15,
    groups: ArrayLike | None = None,
    weights: Floats | None = None,
    rising: bool = False,
) -> Calibration:
    """Fit a map from scores in [0, 1] to the probability that the label is 1.

    `auto` chooses by cross-validated log loss, and keeps rows with equal `groups` in one fold. `prior` is the
    real positive rate of rows that were sampled by class. `edges` counts the histogram edges of `bayes`. A row
    counts as `weights` rows, which must be above zero. With `rising`, a higher score never gets a lower probability.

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
        method = _choose(tally, cells, labels, weights, groups)
    calibration = fit_bayes(tally, rising=rising) if method == "bayes" else FITS[method](tally)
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


def _choose(tally: Tally, cells: Indices, labels: Floats, weights: Floats, groups: NDArray[Any] | None) -> str:
    """Name the simplest calibrator that is shown to be as good as the leader.

    The spline leads unless another beats it by two standard errors. The calibrators usually differ by less
    than the noise in their held-out losses, and then the lowest loss picks worse than the spline, which
    already sets its own stiffness.
    """
    units = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    if units.max() == 0:
        # A single group leaves nothing to hold out.
        return "logistic"
    losses = _held_out_losses(tally, cells, labels, weights, units)

    def worst_excess(kind: str, over: str) -> float:
        excess = losses[kind] - losses[over]
        return float(excess.sum() + 2 * excess.std(ddof=1) * np.sqrt(len(excess)))

    better = [kind for kind in FITS if worst_excess(kind, over="spline") < 0]
    leader = min(better, key=lambda kind: losses[kind].sum(), default="spline")
    return next(kind for kind in FITS if worst_excess(kind, over=leader) <= _TIE)


def _held_out_losses(
    tally: Tally, cells: Indices, labels: Floats, weights: Floats, units: Indices
) -> dict[str, Floats]:
    """Return each calibrator's log loss on each unit, when fitted without that unit's fold."""
    folds = _deal(np.bincount(units, labels) > 0)[units]
    shape = (int(folds.max()) + 1, 2, len(tally.rows))
    places = np.ravel_multi_index((folds, labels.astype(np.intp), cells), shape)
    counts = np.bincount(places, weights, minlength=np.prod(shape)).reshape(shape)
    rests = [tally.without(held.sum(axis=0), held[1]) for held in counts]
    losses = {}
    for kind, fit in FITS.items():
        fitted = np.array([fit(rest).apply(tally.scores) for rest in rests])
        by_place = -np.log(np.stack([1 - fitted, fitted], axis=1)).ravel()
        losses[kind] = np.asarray(np.bincount(units, weights * by_place[places]), dtype=np.float64)
    return losses


def _deal(positive: Flags) -> Indices:
    order = np.random.default_rng(0).permutation(len(positive))
    # Dealing one class after the other spreads even a few positives over the folds.
    order = order[np.argsort(positive[order], kind="stable")]
    folds = np.empty_like(order)
    folds[order] = np.arange(len(order)) % _FOLDS
    return folds
