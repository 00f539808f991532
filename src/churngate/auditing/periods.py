"""Cut the ledger's times into periods: each scoring where there are few, and else days, weeks or months."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from churngate.data.time_column import time_text
from churngate.model.reading.cells import Floats, Indices
from churngate.model.reading.columns import Column

_MOST_PERIODS = 40
# Day 4 of the calendar that dates are counted in is a Monday.
_MONDAY = 4


@dataclass(frozen=True, repr=False)
class Periods:
    """The `first` and the `last` time that each period has in the ledger. `clock` says how to write them."""

    first: Floats
    last: Floats
    clock: Column

    @classmethod
    def of(cls, times: Floats, clock: Column) -> "Periods":
        """Choose the shortest periods that a table has room for.

        >>> Periods.of(np.array([0.25, 0.5, 31.0]), Column("time", "date")).name(1)
        '1970-02-01'
        """
        times = np.unique(times)
        for units in _by_calendar(times) if clock.kind == "date" else _by_number(times):
            if len(starts := np.unique(units, return_index=True)[1]) <= _MOST_PERIODS:
                break
        return cls(times[starts], times[np.append(starts[1:], len(times)) - 1], clock)

    def __len__(self) -> int:
        return len(self.first)

    def places(self, times: Floats) -> Indices:
        """Return the period of each time."""
        return np.searchsorted(self.first, times, side="right") - 1

    def name(self, period: int) -> str:
        """Return a period's first day, or its first time where those are numbers."""
        first = float(self.first[period])
        return time_text(np.floor(first) if self.clock.kind == "date" else first, self.clock)


def _by_calendar(days: Floats) -> Iterator[np.ndarray]:
    yield np.floor(days)
    yield (days - _MONDAY) // 7
    yield np.floor(days).astype("datetime64[D]").astype("datetime64[M]")


def _by_number(times: Floats) -> Iterator[np.ndarray]:
    yield times
    for power in count(np.floor(np.log10(np.ptp(times) / _MOST_PERIODS))):
        yield from (times // (step * 10**power) for step in (1, 2, 5))
