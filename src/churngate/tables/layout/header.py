"""Which row of a text file or a sheet is the header."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

from churngate.config import Reading
from churngate.errors import DataError, SettingsError, shorten
from churngate.model.cells import normalize_name
from churngate.tables.layout.sample import MOST_TITLES, Row, Sample
from churngate.tables.table import column_names, counted


class NoHeaderError(DataError):
    """The table starts with data, and no column names were given."""


@dataclass(frozen=True)
class Header:
    """The names, how many cells a row must have, and the position in the sample of the first data row."""

    names: list[str]
    required: int
    start: int
    notes: tuple[str, ...]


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
    at = _by_evidence(sample, top, {normalize_name(name) for name in expected} - {""})
    at = _by_looks(sample, top, unit) if at is None else at
    row = rows[at]
    hint = f"rename them, or give all the names with --columns and --skip-rows {row.number}"
    names = column_names(row.cells, f"the header on {unit} {row.number}", hint)
    notes = _skipped(sample, at, unit, "the header")
    if at + 2 < len(rows) and not sample.votes(at + 1)[1] and sample.votes(at)[0] > 1:
        notes += (f"{unit} {rows[at + 1].number} is read as data, but may be units: {rows[at + 1]}",)
    return Header(names, row.reach, at + 1, notes)


def _by_evidence(sample: Sample, top: range, wanted: set[str]) -> int | None:
    best, most = None, (0, 0)
    for at in top:
        count, filled = sample.matches(at, wanted), sample.rows[at].filled
        # A title may be the target's name and nothing else.
        if count and (count, filled) > most and (filled > 1 or sample.is_wide(at)):
            best, most = at, (count, filled)
            if count == len(wanted) and sample.rows[at].reach >= sample.width:
                break
    return best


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
            f"the header could be {unit} {first.number} ({first}) or {unit} {second.number} ({second})",
            f"pass --skip-rows {first.number - 1} for the first, or --skip-rows {second.number - 1} for the second",
        )
    return at


def _given(sample: Sample, top: range, reading: Reading, unit: str) -> Header:
    rows = sample.rows
    try:
        names = column_names(reading.columns, "--columns")
    except DataError as error:
        raise SettingsError(error.message, error.hint) from None
    given = [normalize_name(name) for name in reading.columns]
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
