"""CSV and its relatives, with every cell as its text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from churngate.config import Reading
from churngate.errors import DataError
from churngate.tables import limits
from churngate.tables.layout.body import data_rows
from churngate.tables.layout.header import Header, find_header
from churngate.tables.layout.preview import PREVIEW_ROWS, Row
from churngate.tables.table import Table, pluralize
from churngate.tables.text.lines import Lines, open_lines
from churngate.tables.text.records import frames_from_rows, parse_with_arrow, records
from churngate.tables.text.separator import find_separator, single_spaced_width
from churngate.tables.values import rebatch

# Large enough to keep Arrow's threads busy. One irregular line sends its whole block to the slower `csv` module.
BLOCK_CHARACTERS = 2**23
PREVIEW_CHARACTERS = 2**14
MAX_PREVIEW_CHARACTERS = 2**22


def read_delimited(path: Path, reading: Reading, expected: Sequence[str]) -> Iterator[Table]:
    with open_lines(path, reading.encoding) as lines:
        separator, rows = _start(lines, reading, expected)
        preview = [row for row in rows if any(map(str.strip, row.cells))][:PREVIEW_ROWS]
        limits.check_shape(0, max((len(row.cells) for row in preview), default=0))
        header = find_header(preview, reading, expected, "line")
        above = preview[header.start - 1].number if header.start else 0
        ragged: dict[int, int] = {}
        frames = _frames((row for row in rows if row.number > above), lines, separator, header, ragged)

        def check(frame: pd.DataFrame) -> None:
            if ragged and (line := min(ragged)) <= frame.index[-1]:
                raise _ragged_error(line, ragged[line], header, int((frame.index >= line).sum()))

        quote_notes: tuple[str, ...] = ()
        for table in data_rows(rebatch(frames), header, reading, check):
            new = () if quote_notes else _note_stray_quotes(table.frame, separator)
            quote_notes += new
            yield Table(table.frame, table.notes + new)


def _start(lines: Lines, reading: Reading, expected: Sequence[str]) -> tuple[str, list[Row]]:
    """Return the separator, and enough rows to find the header in."""
    block = lines.read()
    declared = re.fullmatch(r'"?sep=([^"\n])"?[,;\t ]*\n', block, re.IGNORECASE | re.ASCII)
    if declared or reading.skip_rows:
        while lines.count < (reading.skip_rows or 0) and lines.read():
            pass
        block = ""
    first = lines.count + 1 - block.count("\n")
    while not block.strip() and (block := lines.read(PREVIEW_CHARACTERS)):
        first = lines.count + 1 - block.count("\n")
    while block.count("\n") < PREVIEW_ROWS and len(block) < MAX_PREVIEW_CHARACTERS:
        if not (more := lines.read(PREVIEW_CHARACTERS)):
            break
        block += more
    separator = reading.separator or (declared[1] if declared and declared[1].isascii() else None)
    separator = separator or find_separator(block, expected, reading.columns)
    width = single_spaced_width(block) if separator == " " else 0
    return separator, list(records(block, first, lines, separator, width))


def _frames(
    start: Iterable[Row], lines: Lines, separator: str, header: Header, ragged: dict[int, int]
) -> Iterator[pd.DataFrame]:
    yield from frames_from_rows(start, header, ragged)
    width = len(header.names)
    while True:
        first = lines.count + 1
        if not (block := lines.read(BLOCK_CHARACTERS)):
            return
        if block.isspace():
            continue
        frame = parse_with_arrow(block, first, lines.count + 1 - first, separator, header)
        if frame is None:
            yield from frames_from_rows(records(block, first, lines, separator, width), header, ragged)
        else:
            yield frame


def _note_stray_quotes(frame: pd.DataFrame, separator: str) -> tuple[str, ...]:
    """Warn of a cell that seems to hold whole rows. Two stray quotes cause that, but it is valid CSV."""
    if frame.shape[1] < 3:
        return ()
    multiline = np.flatnonzero(np.diff(frame.index, append=np.inf) > 1)
    # A gap in the line numbers reveals a row of several lines. The last row has no successor, so its text is checked.
    if len(multiline) == 1 and "\n" not in "".join(frame.iloc[-1]):
        return ()
    for _, cells in frame.iloc[multiline].items():
        breaks, marks = cells.str.count("\n"), cells.str.count(re.escape(separator))
        for line in cells.index[(breaks > 0) & (marks == breaks * (frame.shape[1] - 1))]:
            return (f"a quoted cell on line {line:,} holds what look like whole rows; check its quotes",)
    return ()


def _ragged_error(line: int, cells: int, header: Header, rows_left: int) -> DataError:
    if cells > header.required:
        hint = "put quotes round cells that hold the separator, or name the right one with --separator"
    else:
        hint = "complete or remove the line, or name the right separator with --separator"
    if rows_left <= 5:
        hint += f"; if it is a footer, leave it out with --skip-footer {rows_left}"
    columns = pluralize(header.required, "column")
    return DataError(f"line {line:,} has {pluralize(cells, 'cell')}, but the table has {columns}", hint)
