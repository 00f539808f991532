"""How one column's values are spread."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churngate.data.profile.bins import date_edges, date_labels, number_edges, number_labels
from churngate.errors import shorten
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Flags, Floats, Indices, locate
from churngate.model.reading.columns import Column, Rows

# Fewer rows than this say too little of how a column is spread.
FEWEST_ROWS = 50
_MOST_NAMES = 20
_FEWEST_OF_A_NAME = 5
# A value is common from this share of the rows. A step is small up to this share of both the value and the spread.
_COMMON, _SMALL_STEP = 0.01, 0.02


def sizes_of(values: Floats) -> list[float]:
    """Return a small, a typical and a large size among the values that are not zero, if there are enough of them."""
    sizes = np.abs(values[np.abs(values) > 0])
    # NumPy sorts with vector instructions, which is quicker than the search that `quantile` would make.
    return np.quantile(np.sort(sizes), [0.2, 0.5, 0.8]).tolist() if len(sizes) >= 20 else []


@dataclass(frozen=True)
class Histogram:
    """How a column's rows fall into bins: between `edges`, or by `names` and then all others. Missing is last.

    Numbers also have their `sizes`, their `extent` and their share of `zeros`. `usual_signs` names the signs of damage
    that are normal for this column.
    """

    column: Column
    edges: list[float] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    counts: list[float] = field(default_factory=list)
    sizes: list[float] = field(default_factory=list)
    extent: list[float] = field(default_factory=list)
    zeros: float = 0.0
    usual_signs: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, column: Column, rows: Rows, weights: RowWeights | None = None) -> "Histogram":
        """Bin a column. With `weights`, the counts add up to the number of independent rows that these are worth."""
        if weights is None and column.kind != "category":
            # Values in order find their bins several times faster.
            rows = Rows({column: np.sort(rows.numbers(column))}, len(rows))
        empty, present = cls(column), ~rows.is_missing(column)
        mass = None if weights is None else weights.values[present]
        if column.kind == "category":
            cells = rows.categories(column)
            seen = np.flatnonzero(cells.counts() >= _FEWEST_OF_A_NAME)
            shares = np.bincount(cells.codes[present], mass, len(cells.names))[seen]
            empty = cls(
                column, names=[cells.names[at] for at in seen[np.argsort(-shares, kind="stable")[:_MOST_NAMES]]]
            )
        elif column.kind == "date":
            empty = cls(column, date_edges(rows.numbers(column)))
        elif len(values := rows.numbers(column)[present]):
            # Three digits, so that no row's exact value is stored.
            extent = [float(f"{end:.3g}") for end in np.clip([values.min(), values.max()], -1e300, 1e300)]
            zeros = float(np.sum(values == 0) / len(rows))
            empty = cls(column, number_edges(values, mass), sizes=sizes_of(values), extent=extent, zeros=zeros)
        return replace(empty, counts=empty.count(rows, weights).tolist())

    def labels(self, used: Flags) -> list[str]:
        """Return the words for each bin, of which some are `used` by any row."""
        if self.column.kind == "category":
            return [*(f'"{shorten(name, 40)}"' for name in self.names), "other categories", "missing"]
        if self.column.kind == "date":
            return [*date_labels(self.edges), "missing"]
        labels = number_labels(self.edges)
        # The outermost edges are far from any real value, so they go unsaid unless some row is beyond them.
        if len(self.edges) > 2 and not used[0]:
            labels[1] = number_labels(self.edges[1:2])[0]
        if len(self.edges) > 2 and not used[-2]:
            labels[-2] = number_labels(self.edges[-2:-1])[1]
        return [*labels, "missing"]

    def bins(self, rows: Rows) -> Indices:
        """Return each row's bin."""
        if self.column.kind == "category":
            cells = rows.categories(self.column)
            at = locate(cells.names, self.names)
            return np.append(np.where(at < 0, len(self.names), at), len(self.names) + 1)[cells.codes]
        values = rows.numbers(self.column)
        return np.where(np.isnan(values), len(self.edges) + 1, np.searchsorted(self.edges, values))

    def count(self, rows: Rows, weights: RowWeights | None = None) -> NDArray[Any]:
        """Return the number of rows in each bin, or with `weights` its share of their effective number."""
        mass = None if weights is None else weights.values * weights.effective_size
        return np.bincount(self.bins(rows), mass, minlength=len(self.edges) + len(self.names) + 2)

    def count_allowing_steps(self, rows: Rows, weights: RowWeights) -> Floats:
        """Count the rows, with a common value that is just past an edge on whichever side is more like the counts.

        A price that rises by a cent takes all of its rows over an edge at once, and that is no drift. Rows move only
        to make two bins more alike, so this never adds to a distance.
        """
        now = self.count(rows, weights).astype(float)
        if self.column.kind != "number" or not self.edges:
            return now
        then = np.array(self.counts) * now.sum() / sum(self.counts)
        values, which, repeats = np.unique(rows.numbers(self.column), return_inverse=True, return_counts=True)
        masses = np.bincount(which, weights.values * weights.effective_size)
        common = (repeats > 1) & (masses >= _COMMON * masses.sum()) & ~np.isnan(values)
        for value, mass in zip(values[common][::-1], masses[common][::-1], strict=True):
            step = _SMALL_STEP * min(abs(value), self._spread)
            first, own, last = np.searchsorted(self.edges, [value - step, value, value + step])
            to = first + np.argmax((then - now)[first : last + 1])
            if then[to]:
                # So many rows leave the two bins equally full, each for its size in the reference.
                even = (now[own] * then[to] - now[to] * then[own]) / (then[to] + then[own])
                moved = np.clip(even, 0, min(mass, now[own]))
                now[own] -= moved
                now[to] += moved
        return now

    @property
    def _spread(self) -> float:
        """The width of the bins that are not the far ends; infinite for a column of one value."""
        return self.edges[-2] - self.edges[1] if len(self.edges) > 3 else np.inf

    @classmethod
    def from_dict(cls, stored: dict[str, Any], column: Column) -> "Histogram":
        """Rebuild what `as_stored` returned."""
        keys = "edges", "names", "counts", "sizes", "extent", "zeros", "usual_signs"
        return cls(column, *(stored[key] for key in keys))
