"""Read a table with what a version remembers of its own."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import pandas as pd
import pyarrow.parquet as pq

from churngate.config import Reading
from churngate.data.release import Release
from churngate.progress import say
from churngate.tables import NoHeaderError, Table, read_batches, read_table
from churngate.tables.unused import InUse

T = TypeVar("T")
# A path or a URL, a user's DataFrame, or rows that have been read from one of those.
TableSource: TypeAlias = str | pd.DataFrame | Table


def read_frame(
    source: TableSource,
    reading: Reading,
    release: Release | None = None,
    names: Iterable[str | None] = (),
    most_rows: Callable[[int], int] | None = None,
    in_use: InUse | None = None,
) -> pd.DataFrame:
    """Read a whole table. The version's columns, and these `names`, help to find its header."""
    table = with_header(partial(read_table, source, most_rows=most_rows, in_use=in_use), reading, release, names)
    for note in table.notes:
        say(f"note: {note}")
    return table.frame


def batches_of(
    source: str | pd.DataFrame,
    reading: Reading,
    release: Release | None,
    names: Iterable[str | None],
    in_use: InUse | None = None,
) -> Iterator[Table]:
    """Read a table in batches, with the same help in finding its header."""

    def opened(reading: Reading, expected: list[str]) -> Iterator[Table]:
        batches = read_batches(source, reading, expected, in_use)
        return chain([next(batches)], batches)

    return with_header(opened, reading, release, names)


def pandas_dtypes(source: TableSource) -> dict[str, Any]:
    """Return the types that a source has in pandas and loses in reading, such as `category` and `Int64`."""
    if isinstance(source, pd.DataFrame):
        return {str(name).strip(): dtype for name, dtype in source.dtypes.items()}
    if not (isinstance(source, str) and source.endswith(".parquet") and Path(source).is_file()):
        return {}
    dtypes = pq.read_schema(source).empty_table().to_pandas().dtypes
    # By name, since a table with no rows has no categories.
    return {
        str(name).strip(): dtype.name for name, dtype in dtypes.items() if pd.api.types.is_extension_array_dtype(dtype)
    }


def with_header(
    read: Callable[[Reading, list[str]], T], reading: Reading, release: Release | None, names: Iterable[str | None]
) -> T:
    """Call `read`. A table with no header is given the names that the version's own table was given."""
    model = release.trained_model if release else None
    expected = [*filter(None, names), *(column.name for column in (model.columns if model else ()))]
    try:
        return read(reading, expected)
    except NoHeaderError:
        if not (model and model.contract.header):
            raise
    say("note: the file has no header, so it gets the column names that the model was trained with")
    return read(reading.model_copy(update={"columns": model.contract.header}), expected)
