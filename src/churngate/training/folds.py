"""The folds that are held out in turn: to calibrate on, to stop boosting by, and to make fits whose mean is steady."""

import numpy as np

from churngate.data.splitting.keys import Keys, mix
from churngate.model.reading.cells import Floats, Indices

FOLDS = 5
# More held-out rows than this make a calibrator little better, and each further fold costs a fit.
_ENOUGH_ROWS = 8_000
_LARGEST_FOLD = 40_000
# The fits of one mean learn from at most this many rows between them, so none costs more than a million-row table.
_MOST_FITTED_ROWS = 750_000


def assign_folds(labels: Floats, units: Keys | Indices | None) -> Indices:
    """Divide the rows into five folds, or on a large table into more. Rows with the same unit stay together.

    Each class is cut into equal runs in the order of its units' hashes. That spreads even a few positives over the
    folds, and nearly every row keeps its fold as the table grows, so that each fit is much like the one before it.
    """
    keys = mix((np.arange(len(labels)) if units is None else units).astype(np.uint64))
    ranks = np.unique(keys, return_inverse=True)[1]
    has_positive, count = np.bincount(ranks, labels) > 0, max(FOLDS, len(labels) // _LARGEST_FOLD)
    folds = np.empty(len(has_positive), dtype=np.int32)
    for members in (np.flatnonzero(has_positive), np.flatnonzero(~has_positive)):
        folds[members] = np.arange(len(members)) * count // max(len(members), 1)
    return folds[ranks]


def fits_to_average(rows: int) -> int:
    """Return how many fits a mean can afford.

    >>> [fits_to_average(rows) for rows in (1_000, 150_000, 300_000, 800_000)]
    [5, 5, 2, 1]
    """
    return min(FOLDS, max(1, _MOST_FITTED_ROWS // rows))


def folds_to_hold_out(folds: Indices, labels: Floats, weights: Floats | None, fewest: int = 1) -> tuple[int, ...]:
    """Return as many folds as it takes to hold out enough rows; none where no fold leaves both classes on each side."""
    rows, positives = np.bincount(folds), np.bincount(folds, labels)
    others = positives.sum() - positives
    usable = np.flatnonzero((rows > 0) & (others > 0) & (others < rows.sum() - rows))
    sizes = np.cumsum(np.bincount(folds, weights)[usable])
    chosen = usable[: max(fewest, int(sizes.searchsorted(_ENOUGH_ROWS)) + 1)][:FOLDS]
    return tuple(chosen.tolist()) if 0 < positives[chosen].sum() < rows[chosen].sum() else ()
