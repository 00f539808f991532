"""Splitting in time: the newest rows judge, and older ones teach."""

from dataclasses import dataclass

import numpy as np

from churngate.model.reading.cells import Flags, Floats

_GATE_SHARE, _LARGEST_SHARE = 0.2, 0.4
# The gate takes up to three quarters of the fresh rows, where half of them would not reach this many.
_ENOUGH_ROWS, _MOST_OF_FRESH = 1_500, 0.75
# A rehearsal with less of the fresh rows than this is the champion fitted again, and would tie with it.
_FEWEST_TAUGHT = 0.1


@dataclass(frozen=True)
class Boundary:
    """The gate has the rows from the time `start` whose draw is at least `least_draw`. Others train, `until` a time.

    It is found on a sample, and then holds for any row of the table.
    """

    start: float = -np.inf
    least_draw: float = 0.0
    until: float = np.inf

    def divide(self, times: Floats, draws: Floats) -> tuple[Flags, Flags]:
        """Return which rows train, and which are the gate's."""
        gate = (times >= self.start) & (draws >= self.least_draw)
        return ~gate & (times <= self.until), gate


def boundary_in_time(times: Floats, draws: Floats, cutoff: float | None = None, delay: float = 0.0) -> Boundary:
    """Return what divides the rows that train the rehearsal from the gate's.

    The gate gets the `newest_rows`. Rows within `delay` of its first are in neither, because their labels were not yet
    known then. But the rehearsal must learn from some fresh rows, those after the champion's `cutoff`. Where they are
    too close in time for that, they are dealt by `draws`: random numbers, which are the same for all rows of an id.

    >>> boundary_in_time(np.arange(10.0), np.zeros(10), delay=3)
    Boundary(start=8.0, least_draw=0.0, until=5.0)
    >>> rows = np.array([1, 1, 2, 2.0]), np.array([0.9, 0.1, 0.9, 0.1])
    >>> boundary_in_time(*rows, cutoff=1).divide(*rows)[1].tolist()
    [False, False, True, False]
    """
    start = float(times[newest_rows(times, cutoff)].min(initial=np.inf))
    newest = Boundary(start, until=start - delay)
    train, gate = newest.divide(times, draws)
    if cutoff is None or not gate.any() or not (fresh := times > cutoff).any():
        return newest
    wanted = _gate_size(len(times), int(fresh.sum()))
    if train[fresh].mean() >= _FEWEST_TAUGHT and gate.sum() >= wanted / 2:
        return newest
    return Boundary(float(np.nextafter(cutoff, np.inf)), float(np.sort(draws[fresh])[-max(1, int(wanted))]))


def newest_rows(times: Floats, cutoff: float | None = None) -> Flags:
    """Mark the newer half of the rows after `cutoff`, or with none the newest fifth. Equal times stay together."""
    moments, counts = np.unique(times, return_counts=True)
    starts, sizes = moments[1:], len(times) - np.cumsum(counts)[:-1]
    if not len(starts):
        return np.zeros(len(times), dtype=bool)
    wanted = _GATE_SHARE * len(times)
    if cutoff is not None and (fresh := int((times > cutoff).sum())):
        wanted, starts, sizes = _gate_size(len(times), fresh), starts[starts > cutoff], sizes[starts > cutoff]
    return times >= starts[np.argmin(np.abs(sizes - wanted))]


def _gate_size(rows: int, fresh: int) -> float:
    return max(min(fresh / 2, _GATE_SHARE * rows), min(_MOST_OF_FRESH * fresh, _ENOUGH_ROWS, _LARGEST_SHARE * rows))


def rows_until_gate_of(wanted: int, rows: int, fresh: int | None) -> int:
    """Return how many newer rows a table needs for the gate to get so many. At least `fresh` follow the cut-off today.

    >>> rows_until_gate_of(750, 10_000, 200), rows_until_gate_of(3_000, 10_000, None)
    (800, 5000)
    """
    if fresh is None:
        return round(wanted / _GATE_SHARE) - rows
    if wanted <= _ENOUGH_ROWS:
        return max(round(wanted / _MOST_OF_FRESH) - fresh, round(wanted / _LARGEST_SHARE) - rows)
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
