"""Blocks of delimited text as columns: by Arrow where each line is one regular row, or else by `csv`."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from churngate.errors import DataError
from churngate.tables import limits
from churngate.tables.layout.header import Header
from churngate.tables.layout.preview import Row
from churngate.tables.text.lines import Lines
from churngate.tables.values import column_from_arrow, frame_from_columns

QUOTE_HINT = 'close the quote; a quote inside a quoted cell is written twice, as in "5"" disk"'


def records(block: str, first: int, more: Lines, separator: str, width: int) -> Iterator[Row]:
    """Yield the rows that start in `block`, whose first line is `first`. The last may run on into `more`."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_LENGTH))
    mark = re.escape(separator)
    cell = rf' *"(?:[^"]++|"")*+"[ \t]*?|(?! *")[^{mark}\n]*+'
    well_quoted = re.compile(rf"(?>(?:{cell}){mark})*+(?:{cell})\n")
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for line in chain(io.StringIO(block), iter(more.read, "")):
            taken.append(line)
            yield line

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    number, end = first, first + block.count("\n")
    while number < end:
        try:
            cells = next(reader)
        except csv.Error:
            raise DataError(
                f"line {number:,} has a quote that is not closed, "
                f"or a cell over the limit of {limits.MAX_CELL_LENGTH:,} characters",
                QUOTE_HINT,
            ) from None
        # `csv` accepts a stray quote, and would put every row up to the next quote into one cell.
        if (len(taken) > 1 or (cells and "\n" in cells[-1])) and not well_quoted.fullmatch("".join(taken)):
            raise DataError(f"line {number:,} has a quote that is not closed", QUOTE_HINT)
        if separator == " ":
            # Several spaces count as one separator, unless reading them as empty cells is what completes the row.
            cells = cells[:-1] if taken[-1].endswith(" \n") else cells
            if len(cells) < width and len(exact := next(csv.reader(taken, delimiter=" "))) == width:
                cells = exact
        elif f"{separator} " in separator + (text := "".join(taken)) and not _has_spaced_quote(text, separator):
            # Spaces are skipped only for the sake of a quote. Otherwise they are part of the cell, as in Arrow.
            cells = next(csv.reader(taken, delimiter=separator))
        yield Row(number, cells)
        number += len(taken)
        taken.clear()


def _has_spaced_quote(text: str, separator: str) -> bool:
    """Tell whether a quoted cell has a space before it, as in `1, "a"`. Arrow does not recognise such a cell."""
    return '"' in text and bool(re.search(rf' (?<![^{re.escape(separator)}\n] ) *"', text))


def frames_from_rows(rows: Iterable[Row], header: Header, ragged: dict[int, int]) -> Iterator[pd.DataFrame]:
    """Fit rows to the header, and record in `ragged` the width of each that does not fit."""
    width = len(header.names)
    rows = (row for row in rows if width == 1 or any(map(str.strip, row.cells)))
    while some := list(islice(rows, limits.batch_rows(width) // 4)):
        yield _fit_to_header(some, header, ragged)


def _fit_to_header(rows: list[Row], header: Header, ragged: dict[int, int]) -> pd.DataFrame:
    width = len(header.names)
    fitted = []
    for row in rows:
        cells = row.cells
        if len(cells) != width:
            if row.used_width > width or 0 < len(cells) < header.required:
                ragged[row.number] = len(cells)
                # Drop blank cells first: a row cut down to blanks would be skipped, and --skip-footer would miscount.
                cells = [cell for cell in cells if cell.strip()]
            cells = cells[:width] + [""] * (width - len(cells))
        fitted.append(cells)
    lists = pa.array(fitted, pa.list_(pa.large_string(), width))
    columns = [column_from_arrow(pc.list_element(lists, at)) for at in range(width)]
    return frame_from_columns(header.names, columns, pd.Index([row.number for row in rows], dtype="int64", name="line"))


def parse_with_arrow(block: str, first: int, count: int, separator: str, header: Header) -> pd.DataFrame | None:
    """Parse a block of `count` lines at full speed, or return None if any line is not one regular row."""
    if separator != " " and _has_spaced_quote(block, separator):
        return None
    width = len(next(csv.reader([block[: block.index("\n")][: csv.field_size_limit()]], delimiter=separator)))
    if not header.required <= width <= limits.MAX_COLUMNS:
        return None
    # Padding many short lines to a wide header would take far more memory than the text does.
    if count * max(width, len(header.names)) > 2 * len(block):
        return None
    # Without `newlines_in_values`, Arrow may split a quoted cell between two threads, and read it as two rows.
    quoted = '"' in block
    keys = [str(at) for at in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(block.encode()),
            pyarrow.csv.ReadOptions(column_names=keys),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != count or "\n" in table[-1][-1].as_py():
        return None
    names = header.names
    if any(pc.any(pc.not_equal(pc.utf8_trim_whitespace(c), "")).as_py() for c in table.columns[len(names) :]):
        return None
    arrays = table.columns[: len(names)] + [pa.repeat("", count) for _ in names[width:]]
    index = pd.RangeIndex(first, first + count, name="line")
    return frame_from_columns(names, [column_from_arrow(array) for array in arrays], index)
