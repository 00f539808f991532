"""Which row of a text file or a sheet is the header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high
from typing import NamedTuple

from churngate.config import Reading
from churngate.errors import DataError, SettingsError, listing, shorten

from .table import column_names, counted, fold

SAMPLE_ROWS = 200
MOST_TITLES = 50
# Numbers, amounts, dates and times in any spelling: all that matters is that they are not names.
FIGURE = re.compile(r"[-+(]?[$€£]?\s?[.,]?\d[\d.,:/'\s+-]*(?:[et][-+\d:.]+z?)?\s?[%$€£)]?")
NO_VALUE = {"", "?", "-", ".", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}


class NoHeaderError(DataError):
    """The table starts with data, and no column names were given."""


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


@dataclass(frozen=True)
class Header:
    """The names, how many cells a row must have, and the position in the sample of the first data row."""

    names: list[str]
    required: int
    start: int
    notes: tuple[str, ...]


class Sample:
    """The first rows that are not blank, and what each looks like beside those under it."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.folded = [[fold(cell) for cell in row.cells] for row in rows]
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
        cells = enumerate(self.folded[at])
        return sum(cell in wanted and cell not in self.under(at, column) for column, cell in cells)


def find_header(rows: Sequence[Row], reading: Reading, expected: Sequence[str], unit: str) -> Header:
    """Find the header among the first rows that are not blank, once those of --skip-rows are gone."""
    if not rows:
        if reading.skip_rows:
            raise DataError(f"nothing is left after --skip-rows {reading.skip_rows}", "lower --skip-rows")
        raise DataError(f"the table is empty: every {unit} is blank", "export the table again")
    sample = Sample(rows)
    top = range(min(len(rows), MOST_TITLES) if reading.skip_rows is None else 1)
    if reading.columns:
        return _given(sample, top, reading, unit)
    at = _by_evidence(sample, top, {fold(name) for name in expected} - {""})
    at = _by_looks(sample, top, unit) if at is None else at
    row = rows[at]
    hint = f"rename them, or give all the names with --columns and --skip-rows {row.number}"
    names = column_names(row.cells, f"the header on {unit} {row.number}", hint)
    return Header(names, row.reach, at + 1, _skipped(sample, at, unit, "the header"))


def _by_evidence(sample: Sample, top: range, wanted: set[str]) -> int | None:
    at = max(top, key=lambda at: (count := sample.matches(at, wanted), count and sample.rows[at].filled))
    # A title may be the target's name and nothing else.
    is_title = sample.rows[at].filled == 1 and not sample.is_wide(at)
    return at if sample.matches(at, wanted) and not is_title else None


def _by_looks(sample: Sample, top: range, unit: str) -> int:
    rows = sample.rows
    at = next((at for at in top if sample.is_wide(at)), 0)
    while at + 1 in top and rows[at].reach < rows[at + 1].reach and sample.is_names(at + 1):
        at += 1
    if sample.is_data(at):
        width = max(sample.width, rows[at].reach)
        raise NoHeaderError(
            f"the table seems to have no header: {unit} {rows[at].number} looks like data ({rows[at]})",
            f"give its {counted(width, 'column name')}, in order and separated by commas, with --columns",
        )
    if at + 1 in top and sample.is_wide(at + 1) and sample.is_names(at + 1):
        first, second = rows[at], rows[at + 1]
        raise DataError(
            f"either {unit} {first.number} ({first}) or {unit} {second.number} ({second}) could be the header",
            f"pass --skip-rows {first.number - 1} for the first, or --skip-rows {second.number - 1} for the second",
        )
    return at


def _given(sample: Sample, top: range, reading: Reading, unit: str) -> Header:
    rows = sample.rows
    try:
        names = column_names(reading.columns, "--columns")
    except DataError as error:
        raise SettingsError(error.message, error.hint) from None
    given = [fold(name) for name in reading.columns]
    for at in top:
        if sample.folded[at][: rows[at].reach] == given:
            return Header(names, len(names), at + 1, _skipped(sample, at, unit, "the header"))
    # With no header to mark where the data starts, only a line with no separator at all is surely a title.
    at = next((at for at in top if len(rows[at].cells) > 1 or len(names) == 1), 0)
    if not sample.width <= len(names) <= median_high(len(row.cells) for row in rows[at:]):
        raise SettingsError(
            f"--columns gives {counted(len(names), 'name')}, but the table has {counted(sample.width, 'column')}",
            "give one name for each column, in order and separated by commas",
        )
    if reading.skip_rows is None and sample.is_wide(at) and sample.is_names(at):
        number = rows[at].number
        raise SettingsError(
            f"{unit} {number} looks like a header ({rows[at]}), but --columns gives other names",
            f"leave out --columns; or pass --skip-rows {number} to replace the header, "
            f"or --skip-rows {number - 1} if it is data",
        )
    return Header(names, len(names), at, _skipped(sample, at, unit, "the data"))


def _skipped(sample: Sample, count: int, unit: str, what: str) -> tuple[str, ...]:
    """Return the note on the rows above the table, unless one of them may be data."""
    for at, row in enumerate(sample.rows[:count]):
        if row.filled > 1 and sample.is_wide(at) and sample.is_data(at):
            number = sample.rows[count].number
            raise DataError(
                f"{unit} {row.number} looks like data ({row}), but it is above {what} on {unit} {number}",
                f"move it down, or leave it out with --skip-rows {number - 1}",
            )
    first = shorten(" ".join(cell.strip() for cell in sample.rows[0].cells).strip(), 40)
    return (f'skipped {counted(count, unit)} above {what}: "{first}"',) if count else ()
