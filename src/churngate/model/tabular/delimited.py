"""CSV and its relatives, with every cell as its text."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import DataError, pluralize
from . import limits
from .body import data_rows
from .header import Header, TableOptions, find_header
from .preview import PREVIEW_ROWS, Row
from .records import Lines, Records, blocks
from .separator import find_separator, single_spaced_width

TEXT = pd.StringDtype("pyarrow", np.nan)
NOTHING = pa.scalar("", pa.large_string())


def delimited_frames(
    lines: Lines, options: TableOptions, expected: Sequence[str], notes: list[str]
) -> Iterator[pd.DataFrame]:
    """Yield the rows in batches, indexed by their line. The `expected` names help to find the header."""
    start, declared = _start(lines, options.skip_rows or 0)
    separator = options.separator or declared or find_separator(start, expected, options.columns)
    doubts: list[int] = []
    ragged: dict[int, int] = {}
    rest = blocks(start, lines, separator, single_spaced_width(start) if separator == " " else 0, doubts)
    # The blocks that were searched for the header. `itertools.tee` would keep dozens of later ones in memory too.
    top: list[list[Records]] = []
    header = find_header(_first_rows(rest, top), options, expected, "line", notes)
    frames = (_frame(block, header, ragged).loc[header.above + 1 :] for block in chain(top, rest) if block)
    for frame in data_rows(limits.rebatch(frames), options, notes):
        if line := min((line for line in ragged if header.above < line <= frame.index[-1]), default=0):
            raise _ragged_error(line, ragged[line], header, int((frame.index >= line).sum()))
        if doubts and doubts[0] in frame.index:
            notes.append(f"a quoted cell on line {doubts[0]:,} holds what look like whole rows; check its quotes")
        yield frame


def _start(lines: Lines, skip: int) -> tuple[str, str | None]:
    """Return enough lines to find the header in, and the separator if the file declares one, as Excel may."""
    line = lines.read()
    declared = re.fullmatch(r'"?sep=((?!")[\t -~])"?[,;\t ]*\n', line, re.IGNORECASE | re.ASCII)
    while line and (lines.count <= max(skip, bool(declared)) or line.isspace()):
        line = lines.read()
    start, size = [line], len(line)
    while len(start) <= 2 * PREVIEW_ROWS and size < limits.MAX_LINE_LENGTH and (line := lines.read()):
        start.append(line)
        size += len(line)
    return "".join(start), declared[1] if declared else None


def _first_rows(unread: Iterator[list[Records]], read: list[list[Records]]) -> Iterator[Row]:
    """Yield the first filled rows of each block, up to a batch's text, and move the block to `read`."""
    size = 0
    for block in unread:
        read.append(block)
        rows: list[Row] = []
        for lines, cells in block:
            kept = np.flatnonzero(_is_filled(cells.columns))[:PREVIEW_ROWS]
            texts = (list(row.values()) for row in cells.take(kept).to_pylist())
            rows += map(Row, lines[kept].tolist(), texts)
        yield from sorted(rows)
        if (size := size + sum(len(cell) for row in rows for cell in row.cells)) >= limits.BATCH_TEXT_BYTES:
            return


def _joined(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(pc.binary_join_element_wise(*columns, NOTHING))


def _is_filled(columns: list[pa.ChunkedArray]) -> np.ndarray:
    return pc.not_equal(_joined(columns), "").to_numpy()


def _frame(block: list[Records], header: Header, ragged: dict[int, int]) -> pd.DataFrame:
    """Fit records to the header, and put in `ragged` the width of each that does not fit. It may yet be a footer."""
    width, tables = len(header.names), []
    for lines, cells in block:
        columns = cells.columns
        if misfit := columns if len(columns) < header.required else columns[width:]:
            ragged |= dict.fromkeys(lines[_is_filled(misfit)].tolist(), len(columns))
        if len(columns) > width:
            # A row cut down to blanks would be skipped, and --skip-footer would miscount.
            columns[width - 1 :] = [pc.binary_join_element_wise(columns[width - 1], _joined(misfit), NOTHING)]
        tables.append(pa.table(columns + [pa.repeat(NOTHING, len(lines))] * (width - len(columns)), header.names))
    frame = pa.concat_tables(tables).to_pandas(types_mapper=lambda _: TEXT, use_threads=False)
    return frame.set_axis(pd.Index(np.concatenate([lines for lines, _ in block]), name="line")).sort_index()


def _ragged_error(line: int, cells: int, header: Header, rows_left: int) -> DataError:
    if cells > header.required:
        hint = "put quotes round cells that hold the separator, or name the right one with --separator"
    else:
        hint = "complete or remove the line, or name the right separator with --separator"
    if rows_left <= 5:
        hint += f"; if it is a footer, leave it out with --skip-footer {rows_left}"
    columns = pluralize(header.required, "column")
    return DataError(f"line {line:,} has {pluralize(cells, 'cell')}, but the table has {columns}", hint)
