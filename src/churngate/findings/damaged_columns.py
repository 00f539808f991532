"""Signs that a column is broken, as opposed to drifting.

Drift moves rows among the values that a column has always had. Damage makes values that it never had: it empties the
column, changes its unit, fills it with a placeholder, renames its categories, or swaps it with another. A
column that moves with time makes new values too, and is allowed those that time accounts for.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
from scipy.special import ndtri
from scipy.stats import binom

from churngate.config import Settings
from churngate.data.profile.growth import Growth
from churngate.data.profile.histogram import FEWEST_ROWS, Histogram, sizes_of
from churngate.errors import listing
from churngate.findings.finding import CHANCE, Finding, without_repeats
from churngate.findings.new_rows import NewRows, RowSet
from churngate.model.reading.cells import Floats, normalize_name
from churngate.model.reading.columns import Column, Rows

# The share of rows that damage must reach to be gross.
_GROSS = 0.2
_RESCALED = 4.0
_SLICES = 8


def find_damaged_columns(new: NewRows, _: Settings) -> Iterator[Finding]:
    """Yield each way in which a feature is grossly unlike its histogram, for the first set of rows that shows it."""
    used = {normalize_name(column.name) for column in new.dataset.features}
    histograms = [
        histogram
        for histogram in (new.profile.features if new.profile else ())
        if normalize_name(histogram.column.name) in used and histogram.column in new.dataset.rows.values
    ]
    large_enough = (rows for rows in new.sets if len(rows.part) >= FEWEST_ROWS)
    return without_repeats(finding for rows in large_enough for finding in _damage_in(rows, histograms, new.growing))


def _damage_in(
    examined: RowSet, histograms: Sequence[Histogram], growing: Mapping[Column, Growth]
) -> Iterator[Finding]:
    rows, size = examined.part.rows, examined.size
    for histogram in histograms:
        found = _signs(histogram, rows, _GROSS, size, CHANCE / len(histograms), growing.get(histogram.column))
        signs = {sign: words for sign, words in found if sign not in histogram.usual_signs}
        for sign, words in signs.items():
            # Values in a new unit are bound to leave their range.
            if not (sign == "outside" and "rescaled" in signs):
                yield examined.damage(histogram.column.name, sign, words)
    gaps = {histogram.column: _distance(histogram, rows) for histogram in histograms}
    moved = [histogram for histogram in histograms if gaps[histogram.column] > _GROSS / 2 + 3 / np.sqrt(size)]
    for one, other in combinations(moved[:50], 2):
        swapped = Rows({one.column: rows.values[other.column], other.column: rows.values[one.column]}, len(rows))
        if one.column.kind == other.column.kind and all(
            _distance(h, swapped) < gaps[h.column] / 3 for h in (one, other)
        ):
            yield examined.damage(one.column.name, "swapped", f"looks swapped with {listing([other.column.name])}")


def histogram_with_usual_signs(column: Column, rows: Rows) -> Histogram:
    """Return the histogram that a column's later rows are held to. `rows` run from oldest to newest."""
    return replace(Histogram.of(column, rows), usual_signs=_usual_signs(column, rows))


def _usual_signs(column: Column, rows: Rows) -> list[str]:
    """Return the signs of damage that a column has shown before.

    In that column they prove nothing: a month's name is new every month.
    """
    only, edges = Rows({column: rows.values[column]}, len(rows)), np.linspace(0, len(rows), _SLICES + 1).astype(int)
    found = set[str]()
    for start, end in pairwise(edges[1:]) if len(rows) >= _SLICES * FEWEST_ROWS else ():
        before, period = Histogram.of(column, only.take(np.arange(start))), only.take(np.arange(start, end))
        found |= {sign for sign, _ in _signs(before, period, 0.75 * _GROSS, len(period), chance=0.5)}
        # A name that takes over may have begun just before the period, and then it is not new.
        then, now = _shares(before, period)
        if column.kind == "category" and ((now > 0.5) & (then < now / 4))[:-1].any():
            found.add("renamed")
    return sorted(found)


def _shares(histogram: Histogram, rows: Rows) -> tuple[Floats, Floats]:
    return np.array(histogram.counts) / sum(histogram.counts), histogram.count(rows) / len(rows)


def _distance(histogram: Histogram, rows: Rows) -> float:
    """Return the share of rows that would have to change bins for the two to agree."""
    then, now = _shares(histogram, rows)
    return float(np.abs(now - then).sum() / 2)


def _signs(
    histogram: Histogram, rows: Rows, gross: float, size: float, chance: float, growth: Growth | None = None
) -> Iterator[tuple[str, str]]:
    """Yield the name of each sign of damage in a column, and words for it. Luck gives one at most by `chance`."""
    then, now = _shares(histogram, rows)
    # The most by which a share differs by luck between two samples of one population.
    luck = -ndtri(chance) * 0.5 * np.sqrt(1 / size + 1 / sum(histogram.counts))
    least = gross + 1 / np.sqrt(size)
    if now[-1] - then[-1] > max(least, luck):
        yield "missing", f"is missing in {now[-1]:.0%} of them, against {then[-1]:.0%} before"
    if histogram.column.kind == "category":
        gained, lost = now[-2] - then[-2], then[:-2] - now[:-2]
        gone = np.flatnonzero(lost > np.maximum(0.4 * then[:-2], gained / 5))
        if gained > max(0.75 * least, luck) and gone.size:
            names = listing((histogram.names[at] for at in gone), 3)
            yield "renamed", f"has other categories in {now[-2]:.0%} of them, and far fewer of {names}"
        return
    values = rows.numbers(histogram.column)
    if histogram.sizes and (sizes := sizes_of(values)):
        ratios = np.array(sizes) / histogram.sizes
        # A change of unit moves the small and the large values alike.
        is_moved = (ratios.min() > _RESCALED or ratios.max() < 1 / _RESCALED) and ratios.max() < 3 * ratios.min()
        is_by_time = growth and growth.is_traced and (ratios[1] > 1) == (growth.direction * np.nanmedian(values) > 0)
        if is_moved and not is_by_time and _sign_test(values, histogram.sizes[1], size / len(rows)) < chance:
            yield "rescaled", f"is typically {sizes[1]:.4g}, against {histogram.sizes[1]:.4g} before"
    if histogram.extent:
        low, high = histogram.extent
        far = (0 if low >= 0 else low - (high - low), high + (high - low))
        lowest, highest = growth.widen(*far) if growth else far
        outside = np.mean((values < lowest) | (values > highest))
        if outside > max(least, luck):
            yield "outside", f"is far outside its earlier range of {low:.4g} to {high:.4g} in {outside:.0%} of them"
        if (zeros := np.mean(values == 0)) - histogram.zeros > max(2 * least, luck):
            yield "zeros", f"is 0 in {zeros:.0%} of them, against {histogram.zeros:.0%} before"


def _sign_test(values: Floats, median: float, worth: float) -> float:
    """Return the chance that so many sizes fall on one side of their median. Each is `worth` so much of a row."""
    sizes = np.abs(values[np.abs(values) > 0])
    most = max((sizes > median).sum(), (sizes < median).sum())
    return float(2 * binom.sf(round(worth * most) - 1, round(worth * len(sizes)), 0.5))
