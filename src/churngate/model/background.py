"""A background: the typical rows that a row's reasons are measured against.

Each column is summarised by itself, so a background holds nobody's row. Rows are made up from it when they are needed.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .reading.cells import Floats, Indices
from .reading.columns import Column, Rows

_QUANTILES, _MOST_NAMES = 32, 250
# A value that fewer rows have might identify one of them.
_FEWEST_ROWS = 5


@dataclass(frozen=True)
class Marginal:
    """How one column is spread: `values` with their `shares`. None is a missing cell, and a date is in days."""

    name: str
    values: tuple[float | str | None, ...]
    shares: tuple[float, ...]

    @classmethod
    def of(cls, name: str, amounts: Iterable[tuple[float | str | None, float]]) -> "Marginal":
        """Return the marginal of values, each with how much of it there is. With none, every cell is missing."""
        values, masses = zip(*([pair for pair in amounts if pair[1] > 0] or [(None, 1.0)]), strict=True)
        return cls(name, values, tuple(float(f"{mass / sum(masses):.4g}") for mass in masses))

    def spread_over(self, count: int) -> Indices:
        """Return the positions of so many values, in which each has its share."""
        return np.searchsorted(np.cumsum(self.shares), (np.arange(count) + 0.5) / count * sum(self.shares))


Background = tuple[Marginal, ...]


def background_of(columns: Iterable[Column], rows: Rows, weights: Floats | None = None) -> Background:
    """Summarise some columns of a table."""
    weights = np.ones(len(rows)) if weights is None else weights
    return tuple((_of_names if one.kind == "category" else _of_numbers)(one, rows, weights) for one in columns)


def _of_names(column: Column, rows: Rows, weights: Floats) -> Marginal:
    """The common names stand for the rare ones too. Where none is common, as in free text, a made-up one does."""
    cells = rows.categories(column)
    missing, *rest = np.bincount(cells.codes + 1, weights, minlength=len(cells.names) + 1).tolist()
    common = [(cells.names[code], rest[code]) for code in np.flatnonzero(cells.counts() >= _FEWEST_ROWS)]
    common = sorted(common, key=lambda pair: (-pair[1], pair[0]))[:_MOST_NAMES] or [("other", 1.0)]
    scale = sum(rest) / (sum(mass for _, mass in common) or 1.0)
    return Marginal.of(column.name, [*((name, mass * scale) for name, mass in common), (None, missing)])


def _of_numbers(column: Column, rows: Rows, weights: Floats) -> Marginal:
    """Take quantiles. One that few rows have is rounded, so that it is no row's exact value."""
    known = np.isfinite(values := rows.numbers(column))
    if not (total := weights[known].sum()):
        return Marginal.of(column.name, [])
    distinct, which, repeats = np.unique(values[known], return_inverse=True, return_counts=True)
    at = np.searchsorted(
        np.bincount(which, weights[known]).cumsum(), (np.arange(_QUANTILES) + 0.5) / _QUANTILES * total
    )
    found = distinct[at].clip(-1e300, 1e300)
    # The middle half, since a far tail would round everything else to one value.
    width = np.ptp(found[_QUANTILES // 4 : -_QUANTILES // 4]) or np.ptp(found) or abs(found[0]) or 1.0
    digits = 1 - int(np.floor(np.log10(width)))
    rounded = np.where(repeats[at] >= _FEWEST_ROWS, found, [round(value, digits) for value in found.tolist()])
    kept, times = np.unique(rounded, return_counts=True)
    amounts = zip(kept.tolist(), times / _QUANTILES * total, strict=True)
    return Marginal.of(column.name, [*amounts, (None, weights[~known].sum())])
