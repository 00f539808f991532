"""CSV and Parquet output, a batch at a time."""

import gzip
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from churngate.errors import DataError, cause_of

FORMULA = r"^(\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|[\t\r])"
# Text such as "-" or "+4412345" is harmless in a spreadsheet, and may be an id, so it is not escaped.
SIGNED_NUMBER = r"^ *[+-]([\d.,]+([eE][+-]?\d+)?)? *$"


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


def _lines(columns: list[pa.Array], separator: str) -> pa.Buffer:
    columns = [_escape_formulas(column) for column in columns]
    # Arrow's "needed" style quotes every text, so it is kept for the batches in which one does need it.
    texts = (column for column in columns if column.type == pa.large_string())
    needed = any(pc.any(pc.match_substring_regex(text, f'["\r\n{separator}]')).as_py() for text in texts)
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if needed else "none"
    )
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, names=[""] * len(columns)), sink, options)
    return sink.getvalue()


def write_delimited(frames: Iterable[pd.DataFrame], path: Path, *, separator: str, compress: bool) -> None:
    with gzip.open(path, "wb", compresslevel=3) if compress else path.open("wb") as file:
        for number, table in enumerate(map(_table, frames)):
            if number == 0:
                # Each name is a table of its own, so that only a name that needs quotes has them.
                names = (_lines([pa.array([name], pa.large_string())], separator) for name in table.column_names)
                file.write(separator.encode().join(name.to_pybytes()[:-1] for name in names) + b"\n")
            file.write(_lines(table.columns, separator))


def write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    tables = map(_table, frames)
    first = next(tables, pa.table({}))
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            try:
                writer.write_table(table.cast(first.schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                message = f"a column changes type between rows, which Parquet cannot store: {cause_of(error)}"
                raise DataError(message, "write CSV instead") from None
