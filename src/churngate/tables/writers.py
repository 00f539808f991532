"""CSV and Parquet output, a batch at a time."""

import csv
import gzip
import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from churngate.errors import DataError, listing, shorten

FORMULA = r"^(\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|[\t\r])"
# Text such as "-" or "+4412345" is harmless in a spreadsheet, and may be an id, so it is not escaped.
SIGNED_NUMBER = r"^ *[+-]([\d.,]+([eE][+-]?\d+)?)? *$"


def same_columns(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    names = None
    for frame in frames:
        names = list(frame) if names is None else names
        if list(frame) != names:
            raise ValueError(f"the columns changed from {listing(names)} to {listing(frame)}")
        yield frame


def _array(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    try:
        # Arrow would make floats of a mixed column's integers.
        mixed = column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
        array = pa.array(column.astype("str") if mixed else column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        array = pa.array(column.astype("str"))
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    return array.cast(pa.large_string()) if array.type in (pa.null(), pa.string()) else array


def _table(frame: pd.DataFrame) -> pa.Table:
    return pa.table([_array(column) for _, column in frame.items()], names=[str(name) for name in frame])


def _escape_formulas(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Put an apostrophe before each text that a spreadsheet would run."""
    if array.type != pa.large_string():
        return array
    risky = pc.match_substring_regex(array, FORMULA)
    if not pc.any(risky).as_py():
        return array
    risky = pc.and_not(risky, pc.match_substring_regex(array, SIGNED_NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(array, 0, 0, "'"), array)


def _lines(table: pa.Table, separator: str, quoting: str) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
    pyarrow.csv.write_csv(table, sink, options)
    return sink.getvalue()


def write_delimited(frames: Iterable[pd.DataFrame], path: Path, *, separator: str, compress: bool) -> int:
    rows = 0
    with gzip.open(path, "wb", compresslevel=3) if compress else path.open("wb") as file:
        for number, frame in enumerate(same_columns(frames)):
            table = _table(frame)
            if number == 0:
                header = io.StringIO()
                names = _escape_formulas(pa.array(table.column_names, pa.large_string())).to_pylist()
                csv.writer(header, delimiter=separator).writerow(names)
                file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
            table = pa.table([_escape_formulas(column) for column in table.columns], names=table.column_names)
            # Arrow's "needed" style quotes every string, so it is used only for batches that fail without quotes.
            try:
                lines = _lines(table, separator, "none")
            except pa.ArrowInvalid:
                lines = _lines(table, separator, "needed")
            file.write(lines)
            rows += len(frame)
    return rows


def write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> int:
    rows, writer = 0, None
    with ExitStack() as stack:
        for frame in same_columns(frames):
            table = _table(frame)
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            try:
                table = table.cast(writer.schema)
            except pa.ArrowException as error:
                raise DataError(
                    f"a column changes type after row {rows:,}, which Parquet cannot store: {shorten(str(error), 200)}",
                    "write CSV instead",
                ) from None
            writer.write_table(table)
            rows += len(frame)
    if writer is None:
        pq.write_table(pa.table({}), path)
    return rows
