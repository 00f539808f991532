"""Go through a Parquet table on the workers, each of which reads its own parts."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import pandas as pd

from churngate.errors import ChurngateError, DataError
from churngate.pipeline.cluster.connection import Cluster, Sealed
from churngate.progress import counted
from churngate.tables.parts import ParquetPart, ParquetTable
from churngate.tables.scan import Scan
from churngate.tables.stores import unchanged
from churngate.tables.unused import InUse

T = TypeVar("T")
# With several parts for each thread, those of unequal size even out.
_PARTS_PER_THREAD = 4


class ClusterScan(Scan):
    """With a `step`, each part is shown as one."""

    def __init__(
        self, cluster: Cluster, table: ParquetTable, in_use: InUse | None = None, step: str | None = None
    ) -> None:
        cluster.connect()
        self.cluster, self._table, self.in_use, self._step = cluster, table, in_use, step
        self.rows, self.header, self.notes = table.rows, list(table.header), list(table.notes)

    def map(self, function: Callable[[pd.DataFrame], T], doing: str) -> Iterator[T]:
        def finished() -> Iterator[tuple[ParquetPart, list[T]]]:
            begun = self.begin(function, _sealed_list)
            # Results are taken in order, so only so many may wait in the workers' memory.
            pending = deque(islice(begun, 2 * len(self.cluster.threads()) + 1))
            while pending:
                part, future = pending.popleft()
                yield part, self.cluster.result(future, self._step).value
                pending.extend(islice(begun, 1))

        with unchanged(str(self._table.path)):
            for _, results in counted(finished(), doing, lambda done: len(done[0].rows), self.rows):
                yield from results

    def begin(
        self, function: Callable[[pd.DataFrame], T], join: Callable[[Iterable[T]], Any]
    ) -> Iterator[tuple[ParquetPart, Any]]:
        """Begin a task for each part as it is asked for. Its result is the `join` of those for the part's batches."""
        work = self.cluster.ship((function, join, self.in_use))
        parts = list(self._table.parts(_PARTS_PER_THREAD * max(1, len(self.cluster.threads()))))
        for part, place in zip(parts, self.cluster.spread(len(part.rows) for part in parts), strict=True):
            yield part, self.cluster.submit(read_part, work, Sealed(part), **place)


def read_part(work: Sealed, sealed: Sealed) -> Any:
    """Go through one part, on a worker."""
    (function, join, in_use), part = work.value, sealed.value
    if not part.is_as_listed():
        raise ChurngateError(
            f"a Dask worker finds no file {part.file}, or another than the command did",
            "workers read their own parts of a Parquet table: mount it on each at the same path, and leave it as it is",
        )

    def of_batch(frame: pd.DataFrame) -> Any:
        try:
            return function(frame)
        except DataError as error:
            if part.file == part.folder:
                raise
            where = f"{part.file.relative_to(part.folder)}, which begins at row {part.first:,} of the table"
            raise DataError(f"in {where}, {error.message}", error.hint) from None

    return join(map(of_batch, part.batches(in_use)))


def _sealed_list(results: Iterable[Any]) -> Sealed:
    return Sealed(list(results))
