"""Go through a table that is too large to hold, a batch at a time and as often as needed."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import pandas as pd

from churngate.errors import DataError
from churngate.progress import counted
from churngate.tables.sources import Table
from churngate.tables.unused import InUse

T = TypeVar("T")


class Scan:
    """Reads the `batches` anew for each pass. `rows` is their number, once a pass has ended.

    It has a `header` where the table is known to be large, so that nobody need try to hold it. Only the columns that
    are `in_use` are sure to have their cells.
    """

    header: list[str] | None = None

    def __init__(self, batches: Callable[[], Iterator[Table]], in_use: InUse | None = None) -> None:
        self._batches, self.in_use, self.notes = batches, in_use, list[str]()
        self.rows: int | None = None

    def map(self, function: Callable[[pd.DataFrame], T], doing: str) -> Iterator[T]:
        """Yield a function's result for each batch, in order. A batch is indexed by its place in the whole table.

        The function must be one that can be pickled, with a small result, so that workers could run it.
        """
        rows = 0
        for table in counted(self._batches(), doing, lambda table: len(table.frame), self.rows):
            rows += len(table.frame)
            self.notes += [note for note in table.notes if note not in self.notes]
            yield function(table.frame)
        if self.rows not in (None, rows):
            raise DataError(
                f"the table changed while it was being read: it had {self.rows:,} rows, and then {rows:,}",
                "a large table is read several times, so give a finished export, or a query of a fixed period",
            )
        self.rows = rows
