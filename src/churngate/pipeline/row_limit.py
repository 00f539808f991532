"""Read a table for a command that needs all of it in memory, and refuse one that is too large for that."""

from collections.abc import Iterable

import pandas as pd

from churngate.config import Settings
from churngate.data.release import Release
from churngate.errors import DataError
from churngate.pipeline.reading import TableSource, read_frame
from churngate.tables import TooManyRowsError, describe_source

MOST_ROWS, MOST_CELLS = 6_000_000, 300_000_000


def read_whole(
    source: TableSource, settings: Settings, release: Release | None = None, names: Iterable[str | None] = ()
) -> pd.DataFrame:
    """Read every row. `max_rows` can raise the limit; a low one is meant for the fit, and does not lower it."""

    def most_rows(columns: int) -> int:
        return max(settings.max_rows or 0, min(MOST_ROWS, MOST_CELLS // max(columns, 1)))

    try:
        # A DataFrame is in memory already.
        return read_frame(source, settings, release, names, most_rows if isinstance(source, str) else None)
    except TooManyRowsError as large:
        limit = f"{most_rows(len(large.header)):,} rows of {len(large.header):,} columns"
        raise DataError(
            f"{describe_source(source)} is too large: this command holds its table whole, and takes up to {limit}",
            "give a recent period or a sample of the ids, as a file or by --query; or raise --max-rows, if the machine "
            "has the memory",
        ) from None
