"""Which row of a text file or a sheet is the header."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_high
from typing import NamedTuple

from ...errors import DataError, SettingsError, pluralize, shorten
from ..reading.cells import normalize_name
from .names import column_names
from .preview import MAX_TITLE_ROWS, PREVIEW_ROWS, Preview, Row


@dataclass(frozen=True)
class TableOptions:
    """The settings of these names. Whatever is not given is detected."""

    separator: str | None = None
    columns: tuple[str, ...] = ()
    skip_rows: int | None = None
    skip_footer: int | None = None


class NoHeaderError(DataError):
    """The table starts with data, and no column names were given."""


class Header(NamedTuple):
    """The names, how many cells a row must have, and the number of the last line or row that is not data."""

    names: list[str]
    required: int
    above: int


def find_header(
    start: Iterable[Row], options: TableOptions, expected: Sequence[str], unit: str, notes: list[str]
) -> Header:
    """Find the header among the first rows that are not blank, once those of --skip-rows are gone."""
    if not (rows := list(islice((row for row in start if row.filled), PREVIEW_ROWS))):
        if options.skip_rows:
            raise DataError(f"nothing is left after --skip-rows {options.skip_rows}", "lower --skip-rows")
        raise DataError(f"the table is empty: every {unit} is blank", "export the table again")
    preview = Preview(rows)
    top = range(min(len(rows), MAX_TITLE_ROWS) if options.skip_rows is None else 1)
    if options.columns:
        return _from_given_names(preview, top, options, unit, notes)
    at = _by_expected_names(preview, top, {normalize_name(name) for name in expected} - {""})
    at = _by_cell_types(preview, top, unit) if at is None else at
    row = rows[at]
    hint = f"rename them, or give all the names with --columns and --skip-rows {row.number}"
    names = column_names(row.cells, f"the header on {unit} {row.number}", hint)
    notes += _note_skipped_rows(preview, at, unit, "the header")
    if at + 2 < len(rows) and not preview.votes(at + 1)[1] and preview.votes(at)[0] > 1:
        notes.append(f"{unit} {rows[at + 1].number} is read as data, but may be units: {rows[at + 1]}")
    return Header(names, row.used_width, row.number)


def _by_expected_names(preview: Preview, top: range, wanted: set[str]) -> int | None:
    best, most = None, (0, 0)
    for at in top:
        count, filled = preview.matches(at, wanted), preview.rows[at].filled
        # A row with one cell may be a title that equals a column's name, such as "Churn".
        if count and (count, filled) > most and (filled > 1 or preview.spans_table(at)):
            best, most = at, (count, filled)
            if count == len(wanted) and preview.rows[at].used_width >= preview.width:
                break
    return best


def _by_cell_types(preview: Preview, top: range, unit: str) -> int:
    rows = preview.rows
    at = next((at for at in top if preview.spans_table(at)), 0)
    while at + 1 in top and rows[at].used_width < rows[at + 1].used_width and preview.looks_like_header(at + 1):
        at += 1
    if preview.looks_like_data(at):
        width = max(preview.width, rows[at].used_width)
        raise NoHeaderError(
            f"the table seems to have no header: {unit} {rows[at].number} looks like data ({rows[at]})",
            f"give its {pluralize(width, 'column name')}, in order and separated by commas, with --columns",
        )
    if at + 1 in top and preview.spans_table(at + 1) and preview.looks_like_header(at + 1):
        first, second = rows[at], rows[at + 1]
        raise DataError(
            f"the header could be {unit} {first.number} ({first}) or {unit} {second.number} ({second})",
            f"pass --skip-rows {first.number - 1} for the first, or --skip-rows {second.number - 1} for the second",
        )
    return at


def _from_given_names(preview: Preview, top: range, options: TableOptions, unit: str, notes: list[str]) -> Header:
    rows = preview.rows
    try:
        names = column_names(options.columns, "--columns")
    except DataError as error:
        raise SettingsError(error.message, error.hint) from None
    given = [normalize_name(name) for name in options.columns]
    for at in top:
        if preview.normalized[at][: rows[at].used_width] == given:
            notes += _note_skipped_rows(preview, at, unit, "the header")
            return Header(names, len(names), rows[at].number)
    # The file has no header to mark where the data starts, so only lines with no separator are skipped as titles.
    at = next((at for at in top if len(rows[at].cells) > 1 or len(names) == 1), 0)
    if not preview.width <= len(names) <= median_high(len(row.cells) for row in rows[at:]):
        raise SettingsError(
            f"--columns gives {pluralize(len(names), 'name')}, but the table has {pluralize(preview.width, 'column')}",
            "give one name for each column, in order and separated by commas",
        )
    if options.skip_rows is None and preview.spans_table(at) and preview.looks_like_header(at):
        number = rows[at].number
        raise SettingsError(
            f"{unit} {number} looks like a header ({rows[at]}), but --columns gives other names",
            f"leave out --columns; or pass --skip-rows {number} to replace the header, "
            f"or --skip-rows {number - 1} if it is data",
        )
    notes += _note_skipped_rows(preview, at, unit, "the data")
    return Header(names, len(names), rows[at - 1].number if at else options.skip_rows or 0)


def _note_skipped_rows(preview: Preview, count: int, unit: str, what: str) -> tuple[str, ...]:
    """Return the note on the rows above the table, unless one of them may be data."""
    for at, row in enumerate(preview.rows[:count]):
        if row.filled > 1 and preview.spans_table(at) and preview.looks_like_data(at):
            number = preview.rows[count].number
            raise DataError(
                f"{unit} {row.number} looks like data ({row}), but it is above {what} on {unit} {number}",
                f"move it down, or leave it out with --skip-rows {number - 1}",
            )
    first = shorten(" ".join(cell.strip() for cell in preview.rows[0].cells).strip(), 40)
    return (f'skipped {pluralize(count, unit)} above {what}: "{first}"',) if count else ()
