"""The first rows of a text file or a sheet, and whether each looks like names or like values."""

import re
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

from ...errors import listing
from ..reading.cells import Dialect, normalize_name

PREVIEW_ROWS = 200
MAX_TITLE_ROWS = 50
# Numbers, amounts, dates and times. The match is loose, since it only has to tell them from column names.
NUMBER_OR_DATE = re.compile(r"[-+(]?[$€£]?\s?[.,]?\d[\d.,:/'\s+-]*(?:[et][-+\d:.]+z?)?\s?[%$€£)]?")
MISSING_MARKS = set(map(normalize_name, Dialect().marks))


class Row(NamedTuple):
    """A row's cells as text, and its line or row number in the file, from 1."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def used_width(self) -> int:
        """The number of cells up to the last that is filled."""
        return max((number for number, cell in enumerate(self.cells, 1) if cell.strip()), default=0)

    def __str__(self) -> str:
        return listing((cell.strip() for cell in self.cells[: self.used_width]), 4)


class Preview:
    """A table's first non-blank rows, with tests of whether the row at a position is a title, the header or data."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.normalized = [[normalize_name(cell.removeprefix("\ufeff")) for cell in row.cells] for row in rows]
        self.width = median_high(row.used_width for row in rows[len(rows) // 2 :])

    def spans_table(self, at: int) -> bool:
        """Tell whether a row is as wide as the table, which a title seldom is."""
        row = self.rows[at]
        return len(row.cells) >= self.width and (2 * row.filled > self.width or row.used_width >= self.width)

    def values_below(self, at: int, column: int) -> list[str]:
        # A copy of the row is a repeated header, and is no sign that its cells are values.
        rows = (row for row in self.normalized[at + 1 :] if column < len(row) and row != self.normalized[at])
        return [row[column] for row in rows if row[column] not in MISSING_MARKS]

    def votes(self, at: int) -> tuple[int, int]:
        """Count the cells that look like names (text above numbers), and those that look like values."""
        names = values = 0
        for column, cell in enumerate(self.normalized[at][:100]):
            if cell not in MISSING_MARKS:
                below = self.values_below(at, column)
                if NUMBER_OR_DATE.fullmatch(cell) or cell in below:
                    values += 1
                elif 2 * sum(bool(NUMBER_OR_DATE.fullmatch(other)) for other in below) > len(below):
                    names += 1
        return names, values

    def looks_like_data(self, at: int) -> bool:
        names, values = self.votes(at)
        return values > names

    def looks_like_header(self, at: int) -> bool:
        names, values = self.votes(at)
        return names > 0 and not values

    def matches(self, at: int, wanted: set[str]) -> int:
        """Count the cells that are expected names, and not values that happen to spell one ("y", "churn")."""
        own = self.normalized[at]
        found = [column for column, cell in enumerate(own) if cell in wanted]
        if not found:
            return 0
        names, values = self.votes(at)
        if names > values:
            return len(found)
        others = [row for row in self.normalized if row != own and len(row) >= self.width]
        return sum(all(row[column : column + 1] != [own[column]] for row in others) for column in found)
