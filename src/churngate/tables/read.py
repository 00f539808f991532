"""Any source as a table, whole or in batches."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from churngate.config import Reading
from churngate.errors import DataError
from churngate.tables import limits
from churngate.tables.dataframe import read_frame
from churngate.tables.parquet import read_parquet
from churngate.tables.sources import Source, describe_source, detect_format, is_url
from churngate.tables.table import Table, check_cells, without_empty_unnamed
from churngate.tables.text.delimited import read_delimited
from churngate.tables.text.jsonl import read_jsonl
from churngate.tables.values import concat_batches


def read_table(source: Source | Table, reading: Reading, expected: Sequence[str] = ()) -> Table:
    """Read a whole table. `expected` column names help to find the header row; the table need not have them."""
    if isinstance(source, Table):
        return source
    tables = list(_read_within_limits(source, reading, expected, batched=False))
    frame = without_empty_unnamed(concat_batches([table.frame for table in tables]), expected)
    return Table(frame, tuple(note for table in tables for note in table.notes))


def read_batches(source: Source, reading: Reading, expected: Sequence[str] = ()) -> Iterator[Table]:
    """Yield the rows of `read_table` in batches. Each note comes once, and a bad row raises when it is reached."""
    for table in _read_within_limits(source, reading, expected, batched=True):
        yield Table(without_empty_unnamed(table.frame, expected), table.notes)


def _read_within_limits(source: Source, reading: Reading, expected: Sequence[str], *, batched: bool) -> Iterator[Table]:
    rows = 0
    try:
        for table in _tables(source, reading, expected, batched):
            if not table.frame.empty:
                rows += len(table.frame)
                limits.check_shape(rows, table.frame.shape[1])
                check_cells(table.frame)
                yield table
    except OSError as error:
        raise DataError(
            f"cannot read {describe_source(source)}: {error.strerror or error}",
            "check the path and its permissions",
        ) from None
    if not rows:
        hint = "check --query" if is_url(source) else "check the export: a header alone is not enough"
        raise DataError(f"{describe_source(source)} has no rows", hint)


def _tables(source: Source, reading: Reading, expected: Sequence[str], batched: bool) -> Iterator[Table]:
    if isinstance(source, pd.DataFrame):
        return read_frame(source, batched=batched)
    if is_url(source):
        from churngate.tables.sql import read_sql

        return read_sql(str(source), reading.query)
    path = Path(source).expanduser()
    match detect_format(path):
        case "parquet":
            return read_parquet(path)
        case "jsonl":
            return read_jsonl(path, reading)
        case "excel":
            from churngate.tables.excel.read import read_excel

            return read_excel(path, reading, expected)
        case "delimited":
            return read_delimited(path, reading, expected)
