"""A Parquet file or folder in parts that can be read apart from each other. Only its footers are read to find them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from churngate.config.urls import is_database, is_store
from churngate.errors import DataError
from churngate.model.tabular import limits
from churngate.model.tabular.names import without_empty_unnamed
from churngate.tables.parquet import file_frames, left_out, parquet_parts, reading_parquet
from churngate.tables.sources import PARQUET_SUFFIXES
from churngate.tables.unused import InUse, without_unused

# A part has at most so many batches of rows, which bounds the size of any result for it.
_MOST_BATCHES = 8


@dataclass(frozen=True)
class ParquetPart:
    """Some `rows` of a `file` of so many bytes, whose own first row is the table's `first`."""

    folder: Path
    file: Path
    size: int
    first: int
    rows: range
    header: tuple[str, ...]

    def is_as_listed(self) -> bool:
        """Tell whether this machine has the file too."""
        return self.file.is_file() and self.file.stat().st_size == self.size

    def batches(self, in_use: InUse | None = None) -> Iterator[pd.DataFrame]:
        """Yield its rows, indexed by their place in the whole table."""
        for frame in file_frames(self.folder, self.file, self.first, self.header, in_use, self.rows):
            yield without_empty_unnamed(without_unused(frame, in_use))


@dataclass(frozen=True, repr=False)
class ParquetTable:
    """A table's `files`, each with its size in bytes and the number of rows in each of its row groups."""

    path: Path
    files: dict[Path, tuple[int, list[int]]]
    header: tuple[str, ...]
    notes: tuple[str, ...]

    @classmethod
    def at(cls, source: object) -> "ParquetTable | None":
        """Return the table at a path, or None for any other kind of source."""
        if not isinstance(source, str) or is_database(source) or is_store(source):
            return None
        path, files = Path(source).expanduser().resolve(), {}
        if not (path.is_dir() or (path.is_file() and path.suffix.lower() in PARQUET_SUFFIXES)):
            return None
        with reading_parquet(path):
            found = parquet_parts(path)
        for file in found:
            with reading_parquet(file):
                footer = pq.read_metadata(file)
            if footer.num_rows:
                groups = [footer.row_group(at).num_rows for at in range(footer.num_row_groups)]
                files[file] = file.stat().st_size, groups
        if not files:
            raise DataError(f"{source} has no rows", "check the export: a header alone is not enough")
        first_row = next(file_frames(path, next(iter(files)), 1, (), lambda _: (), range(1)))
        return cls(path, files, tuple(first_row), tuple(left_out(path, found)))

    @property
    def rows(self) -> int:
        """The number of its rows."""
        return sum(sum(groups) for _, groups in self.files.values())

    def is_larger_than(self, most_rows: Callable[[int], int]) -> bool:
        """Tell whether it has more rows than a limit, which depends on the number of columns."""
        return self.rows > most_rows(len(self.header))

    def parts(self, fewest: int) -> Iterator[ParquetPart]:
        """Yield its parts in order: about so many where its row groups allow, or more where they would be large."""
        first, most = 1, _MOST_BATCHES * limits.batch_rows(len(self.header))
        wanted = min(self.rows // fewest, most)
        for file, (size, groups) in self.files.items():
            for rows in _divided(groups, wanted, most):
                yield ParquetPart(self.path, file, size, first, rows, self.header)
            first += sum(groups)


def _divided(groups: list[int], wanted: int, most: int) -> Iterator[range]:
    """Join small row groups up to the `wanted` size. Cut only those over the `most`, since a cut means decoding again.

    >>> list(_divided([2, 2, 2, 7, 25], wanted=5, most=10))
    [range(0, 4), range(4, 6), range(6, 13), range(13, 21), range(21, 29), range(29, 38)]
    """
    edges = [0]
    for start, end in pairwise(accumulate(filter(None, groups), initial=0)):
        if end - edges[-1] > wanted and start > edges[-1]:
            edges.append(start)
        pieces = -(-(end - start) // most)
        edges += [start + (end - start) * piece // pieces for piece in range(1, pieces)]
    return (range(start, end) for start, end in pairwise([*edges, sum(groups)]))
