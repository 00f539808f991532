"""CSV and its relatives, with every cell as its text."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from churngate.config import Reading
from churngate.errors import DataError

from . import limits
from .body import body
from .header import SAMPLE_ROWS, Header, Row, find_header
from .records import frame_from_rows, plain_frame, records
from .separator import find_separator
from .table import Table, counted
from .text import Lines, open_lines
from .values import joined

# Small enough to stay in the processor's cache, and for one odd line to slow only its neighbours.
BLOCK_CHARACTERS = 2**20
SAMPLE_CHARACTERS = 2**16


def read_delimited(path: Path, reading: Reading, expected: Sequence[str]) -> Iterator[Table]:
    with open_lines(path, reading.encoding) as lines:
        separator, rows = _start(lines, reading, expected)
        sample = [row for row in rows if any(map(str.strip, row.cells))][:SAMPLE_ROWS]
        limits.check_shape(0, max((len(row.cells) for row in sample), default=0))
        header = find_header(sample, reading, expected, "line")
        above = sample[header.start - 1].number if header.start else 0
        ragged: dict[int, int] = {}
        start = frame_from_rows([row for row in rows if row.number > above], header, ragged)

        def check(frame: pd.DataFrame) -> None:
            if ragged and (line := min(ragged)) <= frame.index[-1]:
                raise _ragged_error(line, ragged[line], header, int((frame.index >= line).sum()))

        yield from body(_batches(start, lines, separator, header, ragged), header, reading, check)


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
    while block.count("\n") < SAMPLE_ROWS and len(block) < 4 * BLOCK_CHARACTERS:
        if not (more := lines.read(SAMPLE_CHARACTERS)):
            break
        block += more
    separator = reading.separator or (declared[1] if declared and declared[1].isascii() else None)
    separator = separator or find_separator(block, expected, reading.columns)
    return separator, list(records(block, first, lines, separator))


def _batches(
    start: pd.DataFrame, lines: Lines, separator: str, header: Header, ragged: dict[int, int]
) -> Iterator[pd.DataFrame]:
    frames, blocks = [start], 0
    width = len(header.names)
    while True:
        first = lines.count + 1
        # A blank line becomes a whole row of cells, so a block of them must be shorter in a wide table.
        if not (block := lines.read(min(BLOCK_CHARACTERS, 8 * limits.BATCH_CELLS // width))):
            break
        frame = plain_frame(block, first, lines.count + 1 - first, separator, header)
        if frame is None:
            frame = frame_from_rows(list(records(block, first, lines, separator, width)), header, ragged)
        limits.check_shape(lines.count, width)
        frames.append(frame)
        blocks += 1
        if sum(map(len, frames)) >= limits.batch_rows(width) or blocks == 64:
            yield joined(frames)
            frames, blocks = [], 0
    if frames:
        yield joined(frames)


def _ragged_error(line: int, cells: int, header: Header, rows_left: int) -> DataError:
    if cells > header.required:
        hint = "put quotes round cells that hold the separator, or name the right one with --separator"
    else:
        hint = "complete or remove the line, or name the right separator with --separator"
    if rows_left <= 5:
        hint += f"; if it is a footer, leave it out with --skip-footer {rows_left}"
    columns = counted(header.required, "column")
    return DataError(f"line {line:,} has {counted(cells, 'cell')}, but the table has {columns}", hint)
