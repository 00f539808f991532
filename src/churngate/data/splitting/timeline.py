"""Splitting in time: the newest rows judge, and older ones teach."""

import numpy as np

from churngate.model.reading.cells import Flags, Floats

_GATE_SHARE, _LARGEST_SHARE = 0.2, 0.4
# The gate takes more than half of the fresh rows, where that is what it takes to reach this many.
_ENOUGH_ROWS = 1_500


def split_by_time(times: Floats, cutoff: float | None = None, delay: float = 0.0) -> tuple[Flags, Flags]:
    """Return which rows train the rehearsal, and which are the gate's. Equal times stay together.

    `cutoff` is the latest time that the champion learnt from. The gate gets the newer half of the rows after it, or
    with no such rows the newest fifth. Rows within `delay` of the gate's first are in neither, because their labels
    were not yet known then; but the rehearsal always gets what the champion had, or it would lose for that alone.

    >>> train, gate = split_by_time(np.arange(10.0), delay=3)
    >>> np.flatnonzero(train).tolist(), np.flatnonzero(gate).tolist()
    ([0, 1, 2, 3, 4, 5], [8, 9])
    """
    moments, counts = np.unique(times, return_counts=True)
    starts, sizes = moments[1:], len(times) - np.cumsum(counts)[:-1]
    if not len(starts):
        return np.ones(len(times), dtype=bool), np.zeros(len(times), dtype=bool)
    wanted, known = _GATE_SHARE * len(times), -np.inf
    if cutoff is not None and (fresh := int((times > cutoff).sum())):
        wanted = max(min(fresh / 2, wanted), min(fresh, _ENOUGH_ROWS, _LARGEST_SHARE * len(times)))
        starts, sizes, known = starts[starts > cutoff], sizes[starts > cutoff], cutoff
    start = starts[np.argmin(np.abs(sizes - wanted))]
    return (times < start) & (times <= max(start - delay, known)), times >= start


def rows_until_gate_of(wanted: int, rows: int, fresh: int | None) -> int:
    """Return how many newer rows a table needs for the gate to get so many. At least `fresh` follow the cut-off today.

    >>> rows_until_gate_of(1_000, 10_000, 200), rows_until_gate_of(3_000, 10_000, None)
    (800, 5000)
    """
    if fresh is None:
        return round(wanted / _GATE_SHARE) - rows
    if wanted <= _ENOUGH_ROWS:
        return max(wanted - fresh, round(wanted / _LARGEST_SHARE) - rows)
    return max(2 * wanted - fresh, round(wanted / _GATE_SHARE) - rows)


def period_starts(times: Floats, periods: int, first_share: float) -> Floats:
    """Return the times at which periods of about equal size begin, after a first share of the rows.

    Equal times stay together, so there may be fewer periods. At least two different times come before the first.

    >>> period_starts(np.arange(100.0), 2, 0.3).tolist()
    [30.0, 65.0]
    """
    moments, counts = np.unique(times, return_counts=True)
    starts, before = moments[2:], np.cumsum(counts)[1:-1]
    if not len(starts):
        return starts
    wanted = np.linspace(first_share, 1, periods, endpoint=False) * len(times)
    return np.unique([starts[np.argmin(np.abs(before - rows))] for rows in wanted])
