"""A ledger's folder. A file in it appears whole and never changes; its name says which times it can hold."""

import json
import os
import re
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from churngate.config.urls import is_store
from churngate.errors import ChurngateError, DataError, cause_of, listing
from churngate.ledger.entries import CELL, Layout, numbers_of
from churngate.tables import stores

FORMAT = 1
_ABOUT = b"churngate.ledger"
_BOUND = r"\d{4}-\d\d-\d\d|-?\d+"
_NAME = re.compile(rf"({_BOUND})_({_BOUND})_([a-z]+)_[0-9a-f]+\.v{FORMAT}\.parquet")
# pandas passes over names that begin with a dot, and DuckDB is asked only for those that end in .parquet.
_DRAFT = ".draft-"
# Marks a new file from before it is published until what it replaces is removed. It names any output still to come.
UNFINISHED = ".unfinished-"


@dataclass(frozen=True)
class File:
    """A file whose times are at least `start` and less than `end`."""

    name: str
    start: float
    end: float
    dated: bool
    source: str
    size: int = 0

    @classmethod
    def named(cls, name: str, size: int = 0) -> Self | None:
        """Return what a name says, or None where it is not that of a file of this format."""
        if not (match := _NAME.fullmatch(name)):
            return None
        dated = "-" in match[1][1:]
        first, last = (float(np.datetime64(one).astype(np.int64) if dated else one) for one in match.groups()[:2])
        return cls(name, first, last + 1, dated, match[3], size)

    def overlaps(self, other: "File") -> bool:
        """Tell whether two files can hold the same time."""
        return self.start < other.end and other.start < self.end


@dataclass(frozen=True)
class Folder:
    """The files of one model's ledger, here or in an object store."""

    place: str

    @cached_property
    def _located(self) -> tuple[fs.FileSystem, str]:
        return stores.locate(self.place)

    @property
    def is_remote(self) -> bool:
        return is_store(self.place)

    def path(self, name: str) -> str:
        """Return a file's path in its file system."""
        return f"{self._located[1]}/{name}"

    def listing(self) -> list[fs.FileInfo]:
        """Return everything in the folder."""
        system, path = self._located
        found = system.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return sorted((info for info in found if info.is_file), key=lambda info: info.base_name)

    def files(self) -> list[File]:
        """Return the files of entries, with the one that reaches the latest time first."""
        sizes, before = self._sizes(), None
        # A listing takes a moment, in which it could miss both a file that is removed and the one in its place.
        while sizes != before:
            sizes, before = self._sizes(), sizes
        files = []
        for name, size in sizes.items():
            if not (file := File.named(name, size)):
                raise self._not_ours(name)
            files.append(file)
        return sorted(files, key=lambda file: -file.end)

    def _sizes(self) -> dict[str, int]:
        return {info.base_name: info.size for info in self.listing() if re.match(r"[^._].*\.parquet$", info.base_name)}

    def _not_ours(self, name: str) -> ChurngateError:
        if (found := re.search(r"\.v(\d+)\.parquet$", name)) and int(found[1]) > FORMAT:
            message = f"the ledger at {self.place} is in format {found[1]}, and this churngate reads up to {FORMAT}"
            return ChurngateError(message, "upgrade churngate")
        return ChurngateError(f'the ledger at {self.place} holds "{name}", which is not one of its files', "move it")

    @contextmanager
    def opened(self, file: File) -> Iterator[pq.ParquetFile]:
        """Open a file. `FileNotFoundError` means that a writer has just put another in its place."""
        system, path = self._located[0], self.path(file.name)
        with system.open_input_file(path) as stream:
            try:
                yield pq.ParquetFile(stream, page_checksum_verification=True)
            except (pa.ArrowInvalid, OSError) as error:
                if not system.get_file_info(path).is_file:
                    raise FileNotFoundError(path) from None
                if getattr(error, "errno", None) or "AWS Error" in str(error):
                    raise
                raise ChurngateError(
                    f"the ledger's file {self.place}/{file.name} is damaged: {cause_of(error)}",
                    "restore it from a backup, or move it away to go on without its entries",
                ) from None

    def read(self, file: File, columns: Iterable[str]) -> pa.Table:
        """Return some columns of a file."""
        with self.opened(file) as parquet:
            return parquet.read(list(columns))

    def make(self) -> None:
        """Make sure that the folder exists, or in a store its bucket."""
        if self.is_remote:
            stores.check_bucket(self.place, "--ledger")
        else:
            Path(self._located[1]).mkdir(parents=True, exist_ok=True)

    def put(self, name: str, text: str = "") -> None:
        """Write a small file that is not one of entries."""
        with self._located[0].open_output_stream(self.path(name), compression=None) as stream:
            stream.write(text.encode())

    def get(self, name: str) -> str:
        """Return what `put` wrote."""
        with self._located[0].open_input_stream(self.path(name), compression=None) as stream:
            return str(stream.read().decode(errors="replace"))

    def remove(self, name: str) -> None:
        """Remove a file, unless it is gone already."""
        with suppress(FileNotFoundError):
            self._located[0].delete_file(self.path(name))

    def remove_drafts(self, older_than: float) -> None:
        """Remove what killed writers left, up to a time in seconds since 1970."""
        for info in self.listing():
            if info.base_name.startswith(_DRAFT) and info.mtime_ns / 1e9 < older_than:
                self.remove(info.base_name)


def layout_of(parquet: pq.ParquetFile) -> Layout:
    """Return the layout that a file was written with."""
    return Layout(**json.loads(parquet.metadata.metadata[_ABOUT])["layout"])


class Draft:
    """A file that is being written, which no reader sees until it is published."""

    def __init__(self, folder: Folder, layout: Layout, source: str) -> None:
        self._folder, self._layout, self._source = folder, layout, source
        self._token = secrets.token_hex(8)
        name = _DRAFT + self._token
        self._path = Path(tempfile.gettempdir(), name) if folder.is_remote else Path(folder.path(name))
        self._writer: pq.ParquetWriter | None = None
        self._first, self._last = np.inf, -np.inf

    def add(self, table: pa.Table) -> None:
        """Write some entries."""
        if not len(table):
            return
        if self._writer is None:
            # Ids, keys and probabilities seldom repeat, so a dictionary of them only costs time.
            repeating = [name for name in table.column_names if name not in ("id", "key", "probability")]
            self._writer = pq.ParquetWriter(
                self._path,
                table.schema,
                use_dictionary=repeating,
                write_statistics=["time", "recorded"],
                write_page_checksum=True,
                store_schema=False,
            )
            self._writer.add_key_value_metadata(
                {_ABOUT: json.dumps({"format": FORMAT, "layout": asdict(self._layout)})}
            )
        if table.schema != self._writer.schema:
            odd = [field.name.removeprefix(CELL) for field in table.schema if field not in list(self._writer.schema)]
            raise DataError(
                f"the type of {listing(odd)} changes within the table, so the ledger cannot hold its cells",
                "give the table as Parquet; given to `adopt` as --data, a table fixes the types for text too",
            )
        self._writer.write_table(table)
        times = numbers_of(table["time"])
        self._first, self._last = min(self._first, times.min()), max(self._last, times.max())

    @property
    def file(self) -> File | None:
        """The file that it will be, unless it has no entries."""
        if self._writer is None:
            return None
        bounds = [int(np.floor(time)) for time in (self._first, self._last)]
        first, last = (np.datetime64(bound, "D") if self._layout.dated else bound for bound in bounds)
        if not (file := File.named(f"{first}_{last}_{self._source}_{self._token}.v{FORMAT}.parquet")):
            raise ChurngateError(f"the ledger cannot hold times from {first} to {last}", "check the time column")
        return file

    def publish(self) -> File | None:
        """Put the file in the ledger, whole."""
        if not (self._writer and (file := self.file)):
            return None
        self._writer.close()
        if self._folder.is_remote:
            stores.upload(self._path, f"{self._folder.place}/{file.name}")
        else:
            with self._path.open("rb+") as stream:
                os.fsync(stream.fileno())
            self._path.replace(self._folder.path(file.name))
        return file

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._writer:
            with suppress(OSError):
                self._writer.close()
        self._path.unlink(missing_ok=True)
