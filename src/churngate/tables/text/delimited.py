"""CSV and its relatives, with every cell as its text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from churngate.config import Reading
from churngate.errors import DataError
from churngate.tables import limits
from churngate.tables.layout.body import body
from churngate.tables.layout.header import Header, find_header
from churngate.tables.layout.sample import SAMPLE_ROWS, Row
from churngate.tables.table import Table, counted
from churngate.tables.text.lines import Lines, open_lines
from churngate.tables.text.records import frames_from_rows, plain_frame, records
from churngate.tables.text.separator import find_separator, single_spaced_width
from churngate.tables.values import gathered

# Large enough to keep Arrow's threads busy, and small enough that one odd line slows only its neighbours.
BLOCK_CHARACTERS = 2**23
SAMPLE_CHARACTERS = 2**14
MOST_SAMPLE_CHARACTERS = 2**22


def read_delimited(path: Path, reading: Reading, expected: Sequence[str]) -> Iterator[Table]:
    with open_lines(path, reading.encoding) as lines:
        separator, rows = _start(lines, reading, expected)
        sample = [row for row in rows if any(map(str.strip, row.cells))][:SAMPLE_ROWS]
        limits.check_shape(0, max((len(row.cells) for row in sample), default=0))
        header = find_header(sample, reading, expected, "line")
        above = sample[header.start - 1].number if header.start else 0
        ragged: dict[int, int] = {}
        frames = _frames((row for row in rows if row.number > above), lines, separator, header, ragged)

        def check(frame: pd.DataFrame) -> None:
            if ragged and (line := min(ragged)) <= frame.index[-1]:
                raise _ragged_error(line, ragged[line], header, int((frame.index >= line).sum()))

        doubt: tuple[str, ...] = ()
        for table in body(gathered(frames), header, reading, check):
            new = () if doubt else _swallowed_rows(table.frame, separator)
            doubt += new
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
    while not block.strip() and (block := lines.read(SAMPLE_CHARACTERS)):
        first = lines.count + 1 - block.count("\n")
    while block.count("\n") < SAMPLE_ROWS and len(block) < MOST_SAMPLE_CHARACTERS:
        if not (more := lines.read(SAMPLE_CHARACTERS)):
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
        frame = plain_frame(block, first, lines.count + 1 - first, separator, header)
        if frame is None:
            yield from frames_from_rows(records(block, first, lines, separator, width), header, ragged)
        else:
            yield frame


def _swallowed_rows(frame: pd.DataFrame, separator: str) -> tuple[str, ...]:
    """Two stray quotes in one column make a valid cell of the rows between them, so this can only warn."""
    if frame.shape[1] < 3:
        return ()
    tall = np.flatnonzero(np.diff(frame.index, append=np.inf) > 1)
    # Most batches have no tall row, and their last is the only one that the line numbers cannot clear.
    if len(tall) == 1 and "\n" not in "".join(frame.iloc[-1]):
        return ()
    for _, cells in frame.iloc[tall].items():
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
    columns = counted(header.required, "column")
    return DataError(f"line {line:,} has {counted(cells, 'cell')}, but the table has {columns}", hint)
