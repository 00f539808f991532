"""Columns that move with time: counters, ages, running totals and countdowns. They leave any range, and are sound.

Snapshots show it id by id: a column goes on in steps like its earlier ones, where a new unit makes it jump. Without
them, only a counter can be told, by its evenly spaced values, and then whatever has grown in proportion to it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from churngate.data.dataset import Dataset
from churngate.data.profile.histogram import Histogram
from churngate.data.splitting.keys import RowKeys
from churngate.model.reading.cells import Flags, Floats, Indices
from churngate.model.reading.columns import Column, Rows

_FEWEST_STEPS, _FEWEST_PAST = 20, 10
# A step is usual up to this many times the earlier ones: the typical one in each period, and the largest for each id.
_LEEWAY = 3.0
_PERIODS = 12
_LEVELS = (0.25, 0.5, 0.75, 0.9, 0.99)
# Rows that do not say when they are from are taken to be at most so many periods later than the table.
_PERIODS_LATER = 6


class Growth(NamedTuple):
    """A column's `direction`, 1 or -1, and the farthest value that way which time accounts for.

    Where it `is_traced` through each id's snapshots, its unit is known not to have changed.
    """

    direction: int
    reach: float
    is_traced: bool

    def widen(self, low: float, high: float) -> tuple[float, float]:
        """Return a range that takes in the reach."""
        return (low, max(high, self.reach)) if self.direction > 0 else (min(low, self.reach), high)


@dataclass(frozen=True)
class Trend:
    """How a version's table left a column that moves with time, when its column `time` read `until`.

    Snapshots are a `period` apart. The `levels` are quantiles of its newest values, and `pace` is a brisk step
    in a unit of time. Both are of the values times their `direction`.
    """

    column: str
    direction: int
    levels: list[float]
    missing: float
    pace: float
    time: Column
    until: float
    period: float

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Trend":
        """Rebuild what `as_stored` returned."""
        return replace(cls(**stored), time=Column(stored["time"]["name"], stored["time"]["kind"]))

    def accounts_for(self, values: Floats, time: float | None) -> bool:
        """Tell whether later values are where time alone could have taken them."""
        if np.isnan(values).all() or abs(np.isnan(values).mean() - self.missing) > 0.05:
            return False
        elapsed = _PERIODS_LATER * self.period if time is None else max(time - self.until, 0)
        then = np.array(self.levels)
        gained = np.nanquantile(self.direction * values, _LEVELS) - then
        # Ids also come and go.
        slack = 0.2 * np.maximum(then[-2] - then[0], then - then[0]) + 0.01 * np.abs(then)
        return bool(((-slack <= gained) & (gained <= 1.1 * self.pace * elapsed + slack)).all())


@dataclass(frozen=True, repr=False)
class _Snapshots:
    """A table's rows in the `order` of id and then time. `gaps` is the time since the id's last row, or else NaN."""

    time: Column
    order: Indices
    ids: Indices
    times: Floats
    gaps: Floats

    @classmethod
    def of(cls, dataset: Dataset, keys: RowKeys) -> "_Snapshots | None":
        time = dataset.time or next((column for column in dataset.features if column.kind == "date"), None)
        if not (time and dataset.contract.id):
            return None
        ids, times = pd.factorize(keys.unit)[0], dataset.rows.numbers(time)
        order = np.lexsort((times, ids))
        gaps = np.diff(times[order], prepend=np.nan)
        gaps[(np.diff(ids[order], prepend=-1) != 0) | (gaps == 0)] = np.nan
        return cls(time, order, ids[order], times[order], gaps) if (gaps > 0).sum() >= _FEWEST_STEPS else None

    def moving(self, dataset: Dataset, among: Flags) -> Iterator[tuple[Column, int, Floats, Floats]]:
        """Yield each column that mostly moves one way `among` some rows: that way, its values and its paces."""
        for column in (column for column in dataset.features if column.kind == "number"):
            values = dataset.rows.numbers(column)[self.order].clip(-1e100, 1e100)
            paces = np.diff(values, prepend=np.nan) / self.gaps
            rises, falls = (paces[among] > 0).sum(), (paces[among] < 0).sum()
            if max(rises, falls) >= max(_FEWEST_STEPS, 2 * min(rises, falls)):
                direction = 1 if rises > falls else -1
                yield column, direction, direction * values, direction * paces

    def reach(self, values: Floats, paces: Floats, earlier: Flags) -> float | None:
        """Return the highest value that an id has risen to in usual steps; None if the steps have changed."""
        rising = paces > 0
        usual, later = paces[rising & earlier], rising & ~earlier
        if later.any():
            ends = np.quantile(self.times[later], np.linspace(0, 1, _PERIODS + 1), method="lower")
            by_period = pd.Series(paces[later]).groupby(np.searchsorted(ends, self.times[later]))
            if (by_period.median()[by_period.size() >= _FEWEST_STEPS] > _LEEWAY * np.median(usual)).any():
                return None
        starts_beyond = np.isnan(paces) & (values > np.nanmax(values[earlier]))
        jumps = starts_beyond | (paces > _LEEWAY * np.quantile(usual, 0.999))
        has_jumped = pd.Series(jumps).groupby(self.ids).cummax().to_numpy()
        return float(values[rising & ~has_jumped].max(initial=-np.inf))


def growing_columns(dataset: Dataset, keys: RowKeys, histograms: Sequence[Histogram]) -> dict[Column, Growth]:
    """Return the columns that have moved with time since the champion's table, which has these `histograms`."""
    if snapshots := _Snapshots.of(dataset, keys):
        stepped, until = snapshots.gaps > 0, dataset.cutoff
        earlier = snapshots.times <= (np.median(snapshots.times[stepped]) if until is None else until)
        if (stepped & earlier).sum() >= _FEWEST_STEPS and (until is not None or not earlier.all()):
            return {
                column: Growth(direction, direction * reach, is_traced=True)
                for column, direction, values, paces in snapshots.moving(dataset, earlier)
                if (reach := snapshots.reach(values, paces, earlier)) is not None
            }
    return dict(_without_snapshots(dataset.rows, histograms))


def trends_of(dataset: Dataset, keys: RowKeys) -> list[Trend]:
    """Describe the columns that move with time, where a table's snapshots show any."""
    if not (snapshots := _Snapshots.of(dataset, keys)):
        return []
    until, period, found = float(np.nanmax(snapshots.times)), float(np.nanmedian(snapshots.gaps)), []
    newest = snapshots.times > until - period / 2
    for column, direction, values, paces in snapshots.moving(dataset, snapshots.gaps > 0):
        if not (missing := np.isnan(values[newest])).all():
            # Three digits, so that no row's exact value is stored.
            levels = [float(f"{level:.3g}") for level in np.nanquantile(values[newest], _LEVELS)]
            # An age in years rises only now and then, so rows that stay put count too.
            pace = max(float(np.nanquantile(paces, 0.9)), float(np.nanmean(paces)))
            found.append(
                Trend(column.name, direction, levels, float(missing.mean()), pace, snapshots.time, until, period)
            )
    return found


def counted_on(histogram: Histogram, values: Floats) -> float:
    """Return how far a counter has gone past its histogram's top: through every step, and by half its range at most.

    A placeholder leaves a gap, and so does a new unit, if it does not go much further. For those, this is 0.
    """
    if not histogram.extent:
        return 0.0
    (low, high), distinct = histogram.extent, np.unique(values[np.isfinite(values)])
    # Any larger sample has a few rows past the top.
    if (values > high).sum() < _FEWEST_PAST or len(distinct) < 4 or (distinct != distinct.round()).any():
        return 0.0
    step, steps = np.diff(distinct).min(), np.diff(distinct[max(np.searchsorted(distinct, high, "right") - 1, 0) :])
    is_even = (steps == step).all() and (high - distinct[0]) % step == 0 and (low - distinct[0]) % step == 0
    gained = float(distinct[-1] - high)
    return gained if is_even and gained <= max((high - low + step) / 2, step) else 0.0


def _without_snapshots(rows: Rows, histograms: Sequence[Histogram]) -> Iterator[tuple[Column, Growth]]:
    """Yield the counters, and the totals whose top has risen by no larger a share than the briskest counter's."""
    known = [one for one in histograms if one.extent and one.extent[1] > 0 and one.column in rows.values]
    gains = [counted_on(one, rows.numbers(one.column)) / one.extent[1] for one in known]
    if briskest := max(gains, default=0.0):
        for one in known:
            values, top = rows.numbers(one.column), one.extent[1]
            # A total takes many values. A price list that has risen by as much is no total.
            if counted_on(one, values) or len(np.unique(values)) > len(values) / 10:
                yield one.column, Growth(1, top * (1 + 1.1 * briskest), is_traced=False)
