"""Any source as a table, whole or in batches."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import pandas as pd

from churngate.config import Reading
from churngate.config.temporary import temporary_folder
from churngate.config.urls import is_database, is_store
from churngate.errors import ChurngateError, DataError
from churngate.model.reading.typed import mark_typed
from churngate.model.tabular.limits import rebatch
from churngate.model.tabular.names import column_names, without_empty_unnamed
from churngate.progress import counted
from churngate.tables import stores
from churngate.tables.excel.read import read_excel
from churngate.tables.parquet import read_parquet
from churngate.tables.sources import Source, Table, describe_source, detect_format, row_numbers, unzipped
from churngate.tables.text import read_delimited, read_jsonl
from churngate.tables.unused import InUse, without_unused
from churngate.tables.values import concat_batches, is_kept, split_batches, typed_frame

# A zip that is left once archives are unpacked is an .xlsx workbook.
READERS = {"text": read_delimited, "jsonl": read_jsonl, "xls": read_excel, "zip": read_excel}


class TooManyRowsError(Exception):
    """A table with this `header` has more rows than its reader would hold."""

    def __init__(self, header: list[str]) -> None:
        self.header = header


def read_table(
    source: Source | Table,
    reading: Reading,
    expected: Sequence[str] = (),
    most_rows: Callable[[int], int] | None = None,
    in_use: InUse | None = None,
) -> Table:
    """Read a whole table. `expected` column names help to find the header row; the table need not have them.

    `most_rows` says how many rows to hold of so many columns. Only those `in_use` are sure to have their cells.
    """
    if isinstance(source, Table):
        return source
    notes: list[str] = []
    frames: list[pd.DataFrame] = []
    with closing(_frames(source, reading, expected, notes, in_use)) as batches:
        for frame in counted(batches, "reading the table", len):
            frames.append(frame)
            if most_rows and sum(map(len, frames)) > most_rows(frame.shape[1]):
                frames.clear()
                raise TooManyRowsError(list(frame))
    return Table(without_empty_unnamed(concat_batches(frames), expected), tuple(notes))


def read_batches(
    source: Source, reading: Reading, expected: Sequence[str] = (), in_use: InUse | None = None
) -> Iterator[Table]:
    """Yield the rows of `read_table` in batches. Each note comes once, and a bad row raises when it is reached.

    Only the columns that are `in_use` are sure to have their cells.
    """
    notes: list[str] = []
    for frame in _frames(source, reading, expected, notes, in_use):
        for batch in split_batches(frame):
            yield Table(without_empty_unnamed(batch, expected), tuple(notes))
            notes.clear()


def _frames(
    source: Source, reading: Reading, expected: Sequence[str], notes: list[str], in_use: InUse | None = None
) -> Generator[pd.DataFrame]:
    """Yield at least one row. Each reader adds to `notes` before it yields the rows that they are about."""
    hint = "check the export: a header alone is not enough"
    if isinstance(source, pd.DataFrame):
        frames = _joined([_read_frame(source)], in_use)
    elif is_database(str(source)):
        from churngate.tables.sql import read_sql

        frames, hint = _joined(read_sql(str(source), reading.query or "", notes), in_use), "check --query"
    else:
        frames = _read_stored(str(source), reading, expected, notes, in_use)
    if (first := next(frames, None)) is None:
        raise DataError(f"{describe_source(source)} has no rows", hint)
    yield first
    yield from frames


def _joined(frames: Iterable[pd.DataFrame], in_use: InUse | None) -> Iterator[pd.DataFrame]:
    """Make batches of what a reader yields. Unused text goes first, so that it does not end a batch early."""
    return rebatch((without_unused(frame, in_use) for frame in frames), concat_batches)


def _read_frame(source: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with a named index as columns. Copy-on-write keeps the caller's frame as it is."""
    # After `set_index(drop=False)` an index level is a column already, and must not be added twice.
    levels = [at for at, name in enumerate(source.index.names) if name is not None and name not in source]
    columns = [pd.Series(source.index.get_level_values(at)) for at in levels] + [cells for _, cells in source.items()]
    labels = [source.index.names[at] for at in levels] + list(source.columns)
    names = column_names("_".join(filter(None, map(str, n))) if isinstance(n, tuple) else n for n in labels)
    originals = {name: cells for name, cells in zip(names, columns, strict=True) if not is_kept(cells.dtype)}
    return mark_typed(typed_frame(names, columns, row_numbers(1, len(source))), originals)


def _read_stored(
    source: str, reading: Reading, expected: Sequence[str], notes: list[str], in_use: InUse | None
) -> Iterator[pd.DataFrame]:
    """Read a file or a folder. One that is remote or zipped is first copied to a temporary folder."""
    with temporary_folder() as scratch:
        copy, unpacked = Path(scratch, f"copy-{Path(source).name}"), Path(scratch, "zip")
        try:
            with stores.unchanged(source):
                path = unzipped(stores.local_path(source, copy), unpacked)
                if (form := detect_format(path)) == "parquet":
                    yield from _joined(read_parquet(path, notes, in_use), in_use)
                else:
                    yield from _joined(READERS[form](path, reading, expected, notes), in_use)
        except OSError as error:
            hint = stores.HINT if is_store(source) else "check the path and its permissions"
            raise DataError(f"cannot read {describe_source(source)}: {error.strerror or error}", hint) from None
        except ChurngateError as error:
            message = error.message.replace(str(copy), source).replace(str(unpacked), source)
            raise type(error)(message, error.hint) from None
