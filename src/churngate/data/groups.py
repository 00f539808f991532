"""A group of rows, picked out by the table's own columns and values."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from churngate.data.time_column import time_text
from churngate.errors import shorten
from churngate.model.reading.cells import Flags
from churngate.model.reading.columns import Column, Rows

Direction = Literal["more", "fewer", "reversed"]


@dataclass(frozen=True)
class Condition:
    """That a column has one `category`, or lies from `low` to `high`. With neither, that it is missing."""

    column: Column
    category: str | None = None
    low: float | None = None
    high: float | None = None

    def holds(self, rows: Rows) -> Flags:
        """Tell which rows meet it."""
        if self.category is not None:
            cells = rows.categories(self.column)
            return np.array([*(name == self.category for name in cells.names), False])[cells.codes]
        if self.low is None or self.high is None:
            return rows.is_missing(self.column)
        values = rows.numbers(self.column)
        return (values >= self.low) & (values <= self.high)

    def __str__(self) -> str:
        value = "missing" if self.category is None else f'"{shorten(self.category)}"'
        if self.low is not None and self.high is not None:
            low, high = time_text(self.low, self.column), time_text(self.high, self.column)
            value = low if low == high else f"from {low} to {high}"
        return f'"{shorten(self.column.name)}" is {value}'


@dataclass(frozen=True)
class Surprise:
    """A group of `rows` whose share of positives, `observed`, is not what the champion `expected`.

    Or else its labels are `reversed`: the share is about right, but the unlikely rows are the positive ones. `evidence`
    is how much better than drift something else explains them, as a log likelihood ratio. It `is_accepted` where a
    person approved the champion in spite of it.
    """

    conditions: tuple[Condition, ...]
    direction: Direction
    rows: int
    observed: float
    expected: float
    evidence: float
    is_accepted: bool = False

    def holds(self, rows: Rows) -> Flags:
        """Tell which rows are in the group."""
        return np.logical_and.reduce([condition.holds(rows) for condition in self.conditions])

    @classmethod
    def from_dict(cls, stored: dict[str, Any], columns: dict[str, Column]) -> "Surprise | None":
        """Rebuild what `as_stored` returned, or return None if it needs a column that is gone."""
        if not all(one["column"]["name"] in columns for one in stored["conditions"]):
            return None
        conditions = (Condition(**one | {"column": columns[one["column"]["name"]]}) for one in stored["conditions"])
        return replace(cls(**stored), conditions=tuple(conditions))

    def __str__(self) -> str:
        group = f"of {self.rows:,} rows where {' and '.join(map(str, self.conditions))}"
        if self.direction == "reversed":
            return f"{group}, those that the champion thought least likely are the positive ones"
        return f"{group}, {self.observed:.0%} are positive, and the champion expected {self.expected:.0%}"
