"""The folds that are held out in turn, to calibrate on and to stop boosting by."""

import numpy as np

from churngate.model.reading.cells import Floats, Indices

FOLDS = 5
# More held-out rows than this make a calibrator no better, and each further fold costs a fit.
_ENOUGH_ROWS = 8_000
_LARGEST_FOLD = 40_000


def assign_folds(labels: Floats, groups: Indices | None) -> Indices:
    """Deal the rows into five folds, or on a large table into more. A group's rows stay together."""
    units = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    # Dealing one class after the other spreads even a few positives over the folds.
    order = np.argsort(np.bincount(units, labels) > 0, kind="stable")
    folds = np.empty(len(order), dtype=np.int32)
    folds[order] = np.arange(len(order)) % max(FOLDS, len(labels) // _LARGEST_FOLD)
    return folds[units]


def folds_to_hold_out(folds: Indices, labels: Floats, weights: Floats | None) -> tuple[int, ...]:
    """Return as many folds as it takes to hold out enough rows; none where no fold leaves both classes on each side."""
    rows, positives = np.bincount(folds), np.bincount(folds, labels)
    others = positives.sum() - positives
    usable = np.flatnonzero((others > 0) & (others < rows.sum() - rows))
    sizes = np.cumsum(np.bincount(folds, weights)[usable])
    chosen = usable[: int(sizes.searchsorted(_ENOUGH_ROWS)) + 1][:FOLDS]
    return tuple(chosen.tolist()) if 0 < positives[chosen].sum() < rows[chosen].sum() else ()
