"""How `auto` chooses a calibrator: by cross-validated log loss, allowing for its noise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from churngate.model.reading.cells import Flags, Floats, Indices
from churngate.training.calibration.curves import FITS, Tally

_FOLDS = 5
# Log losses, summed over the rows, tie within this. A wider tie cost log loss on the public tables.
_TIE = 0.01


def choose(tally: Tally, cells: Indices, labels: Floats, weights: Floats, groups: NDArray[Any] | None) -> str:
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
