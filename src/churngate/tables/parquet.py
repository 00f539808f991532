"""A Parquet file, or a folder of them with hive partitions."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from churngate.errors import DataError, listing, shorten
from churngate.model.reading.cells import normalize_name
from churngate.tables import limits
from churngate.tables.sources import PARQUET_SUFFIXES
from churngate.tables.stores import unchanged
from churngate.tables.table import Table, column_names, row_numbers, without_empty_unnamed
from churngate.tables.values import column_from_arrow, concat_batches, frame_from_columns, rebatch


def _visible_files(folder: Path) -> list[Path]:
    # Spark and Hive keep markers, checksums and unfinished files under names that start with "." or "_".
    files = (path for path in folder.rglob("*") if path.is_file())
    return [p for p in files if not any(n[0] in "._" and "=" not in n for n in p.relative_to(folder).parts)]


def parquet_parts(folder: str | Path) -> list[Path]:
    """Return a folder's Parquet files in reading order: by path, with part-2 before part-10."""
    folder = Path(folder)
    if folder.is_file():
        return [folder]
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise DataError(
            f"{folder} is a Delta or Iceberg table, whose files also hold deleted rows",
            "export its current rows as plain Parquet",
        )
    parts = [path for path in _visible_files(folder) if _is_parquet(path)]
    if not parts:
        raise DataError(f"the folder {folder} holds no Parquet file", "name one file, or a Parquet folder")
    return sorted(parts, key=lambda path: (re.sub(r"\d+", lambda m: m[0].zfill(30), str(path)), path))


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return True
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def read_part(folder: str | Path, part: str | Path) -> Table:
    """Return one file's rows, numbered from 1, with the partition columns that its path gives."""
    with unchanged(str(part)):
        return Table(without_empty_unnamed(concat_batches(list(_frames(Path(folder), Path(part), 1)))))


def read_parquet(path: Path) -> Iterator[Table]:
    parts = parquet_parts(path)
    others = sorted(str(other.relative_to(path)) for other in set(_visible_files(path)) - set(parts))
    notes = (f"left out files that are not Parquet: {listing(others, 3)}",) if others else ()
    for frame in rebatch(_folder_frames(path, parts)):
        yield Table(frame, notes)
        notes = ()


def _folder_frames(folder: Path, parts: list[Path]) -> Iterator[pd.DataFrame]:
    names: list[str] = []
    rows = 0
    for part in parts:
        for frame in _frames(folder, part, rows + 1):
            if frame.empty:
                continue
            names = names or list(frame)
            if odd := sorted(set(names) ^ set(frame)):
                raise DataError(
                    f"{part} and the files before it differ in their columns: {listing(odd)}",
                    "give every file in the folder the same columns",
                )
            rows += len(frame)
            yield frame[names]


def _frames(folder: Path, part: Path, first: int) -> Iterator[pd.DataFrame]:
    folders = part.relative_to(folder).parts[:-1]
    pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name)
    partitions = {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}
    try:
        for batch in _batches(part):
            stored = {normalize_name(name) for name in batch.schema.names}
            for key, value in partitions.items():
                if normalize_name(key) not in stored:
                    batch = batch.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
            columns = [column_from_arrow(array) for array in batch.columns]
            yield frame_from_columns(column_names(batch.schema.names), columns, row_numbers(first, len(batch)))
            first += len(batch)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise DataError(
            f"{part} cannot be read as Parquet: {shorten(str(error), 200)}", "copy or export it again"
        ) from None


def _batches(part: Path) -> Iterator[pa.RecordBatch]:
    """Yield a file's batches, at least one."""
    # In nanoseconds, the default, the INT96 times of Spark and Hive wrap round after the year 2262.
    with pq.ParquetFile(part, pre_buffer=False, coerce_int96_timestamp_unit="us") as file:
        schema, total, rows = file.schema_arrow, file.metadata.num_rows, 0
        unnamed = [name for name in schema.names if re.fullmatch(r"__index_level_\d+__", name)]
        # pandas stores an index of evenly spaced ids as metadata alone.
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        ranges = [index for index in indexes if isinstance(index, dict) and index["name"] not in (None, *schema.names)]
        for batch in (
            file.iter_batches(limits.batch_rows(len(schema))) if total else [pa.RecordBatch.from_pylist([], schema)]
        ):
            for index in ranges:
                ids = range(index["start"], index["stop"], index["step"])
                if len(ids) == total:
                    batch = batch.add_column(0, str(index["name"]), pa.array(ids[rows : rows + len(batch)]))
            rows += len(batch)
            yield batch.drop_columns(unnamed)
