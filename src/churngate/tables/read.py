"""Any source as a table, whole or in batches."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from churngate.config import Reading
from churngate.config.urls import is_database, is_store
from churngate.errors import ChurngateError, DataError
from churngate.tables import stores
from churngate.tables.dataframe import read_frame
from churngate.tables.parquet import read_parquet
from churngate.tables.sources import Source, describe_source, detect_format, unzipped
from churngate.tables.table import Table, without_empty_unnamed
from churngate.tables.text.delimited import read_delimited
from churngate.tables.text.jsonl import read_jsonl
from churngate.tables.values import concat_batches, split_batches


def read_table(source: Source | Table, reading: Reading, expected: Sequence[str] = ()) -> Table:
    """Read a whole table. `expected` column names help to find the header row; the table need not have them."""
    if isinstance(source, Table):
        return source
    tables = list(_filled_tables(source, reading, expected))
    frame = without_empty_unnamed(concat_batches([table.frame for table in tables]), expected)
    return Table(frame, tuple(note for table in tables for note in table.notes))


def read_batches(source: Source, reading: Reading, expected: Sequence[str] = ()) -> Iterator[Table]:
    """Yield the rows of `read_table` in batches. Each note comes once, and a bad row raises when it is reached."""
    for table in _filled_tables(source, reading, expected):
        for number, frame in enumerate(split_batches(table.frame)):
            yield Table(without_empty_unnamed(frame, expected), () if number else table.notes)


def _filled_tables(source: Source, reading: Reading, expected: Sequence[str]) -> Iterator[Table]:
    hint = "check the export: a header alone is not enough"
    if isinstance(source, pd.DataFrame):
        tables = iter([Table(read_frame(source))])
    elif is_database(str(source)):
        from churngate.tables.sql import read_sql

        tables, hint = read_sql(str(source), reading.query), "check --query"
    else:
        tables = _read_stored(str(source), reading, expected)
    filled = (table for table in tables if not table.frame.empty)
    if (first := next(filled, None)) is None:
        raise DataError(f"{describe_source(source)} has no rows", hint)
    yield first
    yield from filled


def _read_stored(source: str, reading: Reading, expected: Sequence[str]) -> Iterator[Table]:
    """Read a file or a folder. One that is remote or zipped is first copied to a temporary folder."""
    copies: dict[str, str] = {}
    try:
        with stores.unchanged(source), TemporaryDirectory(prefix="churngate-") as scratch:
            path = Path(source).expanduser()
            if is_store(source):
                path = stores.download(source, Path(scratch))
                copies[str(path)] = source
            copies[f"{scratch}/zip"] = source
            yield from _read_file(unzipped(path, Path(scratch, "zip")), reading, expected)
    except OSError as error:
        hint = stores.HINT if is_store(source) else "check the path and its permissions"
        raise DataError(f"cannot read {describe_source(source)}: {error.strerror or error}", hint) from None
    except ChurngateError as error:
        for copy, original in copies.items():
            error.message = error.message.replace(copy, original)
        raise type(error)(error.message, error.hint) from None


def _read_file(path: Path, reading: Reading, expected: Sequence[str]) -> Iterator[Table]:
    match kind := detect_format(path):
        case "parquet":
            return read_parquet(path)
        case "jsonl":
            return read_jsonl(path, reading)
        case "xlsx" | "xls":
            from churngate.tables.excel.read import read_excel

            return read_excel(path, reading, expected, is_xlsx=kind == "xlsx")
        case "delimited":
            return read_delimited(path, reading, expected)
