"""The first rows of a text file or a sheet, and whether each looks like names or like values."""

import re
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

from churngate.errors import listing
from churngate.model.cells import Dialect, normalize_name

SAMPLE_ROWS = 200
MOST_TITLES = 50
# Numbers, amounts, dates and times in any spelling: all that matters is that they are not names.
FIGURE = re.compile(r"[-+(]?[$€£]?\s?[.,]?\d[\d.,:/'\s+-]*(?:[et][-+\d:.]+z?)?\s?[%$€£)]?")
NO_VALUE = set(map(normalize_name, Dialect().marks))


class Row(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def reach(self) -> int:
        """The number of cells up to the last that is filled."""
        return max((number for number, cell in enumerate(self.cells, 1) if cell.strip()), default=0)

    def __str__(self) -> str:
        return listing((cell.strip() for cell in self.cells[: self.reach]), 4)


class Sample:
    """The first rows that are not blank, and what each looks like beside those under it."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.folded = [[normalize_name(cell.removeprefix("\ufeff")) for cell in row.cells] for row in rows]
        self.width = median_high(row.reach for row in rows[len(rows) // 2 :])

    def is_wide(self, at: int) -> bool:
        row = self.rows[at]
        return len(row.cells) >= self.width and (2 * row.filled > self.width or row.reach >= self.width)

    def under(self, at: int, column: int) -> list[str]:
        # A copy of the row is a repeated header, and is no sign that its cells are values.
        rows = (row for row in self.folded[at + 1 :] if column < len(row) and row != self.folded[at])
        return [row[column] for row in rows if row[column] not in NO_VALUE]

    def votes(self, at: int) -> tuple[int, int]:
        """Count the cells that look like names (text above figures), and those that look like values."""
        names = values = 0
        for column, cell in enumerate(self.folded[at][:100]):
            if cell not in NO_VALUE:
                under = self.under(at, column)
                if FIGURE.fullmatch(cell) or cell in under:
                    values += 1
                elif 2 * sum(bool(FIGURE.fullmatch(other)) for other in under) > len(under):
                    names += 1
        return names, values

    def is_data(self, at: int) -> bool:
        names, values = self.votes(at)
        return values > names

    def is_names(self, at: int) -> bool:
        names, values = self.votes(at)
        return names > 0 and not values

    def matches(self, at: int, wanted: set[str]) -> int:
        """Count the cells that are expected names, and not values that happen to spell one ("y", "churn")."""
        own = self.folded[at]
        found = [column for column, cell in enumerate(own) if cell in wanted]
        if not found:
            return 0
        names, values = self.votes(at)
        if names > values:
            return len(found)
        others = [row for row in self.folded if row != own and len(row) >= self.width]
        return sum(all(row[column : column + 1] != [own[column]] for row in others) for column in found)
