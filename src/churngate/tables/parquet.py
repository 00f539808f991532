"""A Parquet file, or a folder of them with hive partitions."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from churngate.errors import DataError, cause_of, listing
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.typed import mark_typed
from churngate.model.tabular import limits
from churngate.model.tabular.names import column_names
from churngate.tables.parquet_batches import batches_within, open_parquet
from churngate.tables.sources import PARQUET_SUFFIXES, row_numbers
from churngate.tables.unused import InUse, to_read
from churngate.tables.values import is_kept, typed_frame, with_cells_checked

# The files by which each format that keeps a table's history is known.
_TABLE_FORMATS = {
    "_delta_log": "Delta",
    "metadata/*.metadata.json*": "Iceberg",
    ".hoodie*": "Hudi",
    "snapshot/snapshot-*": "Paimon",
    "ducklake-*.parquet": "DuckLake",
}
_INNER_FOLDER = re.compile(r".+=.*|data|bucket-\d+")


def _visible_files(folder: Path) -> list[Path]:
    # Spark and Hive keep markers, checksums and unfinished files under names that start with "." or "_".
    files = (path for path in folder.rglob("*") if path.is_file())
    return [p for p in files if not any(n[0] in "._" and "=" not in n for n in p.relative_to(folder).parts)]


def parquet_parts(folder: str | Path) -> list[Path]:
    """Return a folder's Parquet files in reading order: by path, with part-2 before part-10."""
    folder = Path(folder)
    if folder.is_file():
        return [folder]
    _refuse_table_format(folder)
    parts = [path for path in _visible_files(folder) if _is_parquet(path)]
    if not parts:
        raise DataError(f"the folder {folder} holds no Parquet file", "name one file, or a Parquet folder")
    return sorted(parts, key=lambda path: (re.sub(r"\d+", lambda m: m[0].zfill(30), str(path)), path))


def _refuse_table_format(folder: Path) -> None:
    """Refuse a folder that is, holds or is a partition of a table in which only a log says which rows are current."""
    root = folder.resolve()
    while _INNER_FOLDER.fullmatch(root.name) and not _table_format(root):
        root = root.parent
    for place in (root, folder, *(path for path in folder.rglob("*") if path.is_dir())):
        if name := _table_format(place):
            raise DataError(
                f"{folder} holds files of a table in the {name} format, which also keep deleted and replaced rows",
                "export its current rows as plain Parquet",
            )


def _table_format(folder: Path) -> str | None:
    return next((name for mark, name in _TABLE_FORMATS.items() if any(folder.glob(mark))), None)


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return True
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def left_out(path: Path, parts: Sequence[Path]) -> list[str]:
    """Return a note on any files of a folder that are not among its parts."""
    others = sorted(str(other.relative_to(path)) for other in set(_visible_files(path)) - set(parts))
    return [f"left out files that are not Parquet: {listing(others, 3)}"] if others else []


def read_parquet(path: Path, notes: list[str], in_use: InUse | None) -> Iterator[pd.DataFrame]:
    """Yield the rows of a file or a folder. A column that need not be read comes as blanks."""
    parts, header, rows = parquet_parts(path), list[str](), 0
    notes += left_out(path, parts)
    for part in parts:
        for frame in file_frames(path, part, rows + 1, header, in_use):
            header, rows = list(frame), rows + len(frame)
            yield frame


def file_frames(
    folder: Path, part: Path, first: int, header: Sequence[str], in_use: InUse | None, span: range | None = None
) -> Iterator[pd.DataFrame]:
    """Yield a file's rows, or a `span` of them. Its rows are numbered from `first`; any `header` is the table's."""
    with reading_parquet(part):
        for frame in _frames(folder, part, first, lambda own: to_read(header or own, in_use), span):
            if odd := header and sorted(set(header) ^ set(frame)):
                message = f"{part} and the files before it differ in their columns: {listing(odd)}"
                raise DataError(message, "give every file in the folder the same columns")
            yield frame[list(header or frame)]


@contextmanager
def reading_parquet(path: Path) -> Iterator[None]:
    """Name a file in any error from reading it."""
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise DataError(f"{path} cannot be read as Parquet: {cause_of(error)}", "copy or export it again") from None


def _frames(
    folder: Path, part: Path, first: int, choose: Callable[[Sequence[str]], set[str]], span: range | None
) -> Iterator[pd.DataFrame]:
    """Yield a file's batches. Arrow's datasets would read the partition zip=007 as the number 7."""
    pairs = (map(unquote, name.split("=", 1)) for name in part.relative_to(folder).parts[:-1] if "=" in name)
    partitions = {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}
    with open_parquet(part) as file:
        schema, total = file.schema_arrow, file.metadata.num_rows
        fields = [name for name in schema.names if not re.fullmatch(r"__index_level_\d+__", name)]
        ids = _range_index(schema, total)
        stored = set(map(normalize_name, [*ids, *schema.names]))
        partitions = {key: value for key, value in partitions.items() if normalize_name(key) not in stored}
        names = column_names([*ids, *fields, *partitions])
        name_of, wanted = dict(zip(fields, names[len(ids) :], strict=False)), choose(names)
        empty = schema.empty_table().select([field for field in fields if name_of[field] in wanted])
        read, dtypes = empty.column_names, _as_pandas(empty, range(empty.num_columns)).dtypes
        changed = [at for at, dtype in enumerate(dtypes) if not is_kept(dtype)]
        for rows, batch in batches_within(span or range(total), part, file, read, limits.batch_rows(len(schema))):
            count, cells_of = len(batch), dict(zip(read, batch.columns, strict=True))
            blank = pd.Series(np.full(count, np.nan, np.float32))
            columns = [values[rows : rows + count] for values in ids.values()]
            columns += [cells_of.get(field, blank) for field in fields]
            columns += [pa.repeat(pa.scalar(value, pa.string()), count) for value in partitions.values()]
            originals = {
                name_of[read[at]]: cells
                for at, (_, cells) in zip(changed, _as_pandas(batch, changed).items(), strict=True)
            }
            frame = typed_frame(names, columns, row_numbers(first + rows, count))
            yield mark_typed(with_cells_checked(frame), originals)


def _as_pandas(batch: Any, changed: Sequence[int]) -> pd.DataFrame:
    """Return some columns with the types that `pandas.read_parquet` gives them, and with none made the index."""
    entries = (batch.schema.pandas_metadata or {}).get("columns", [])
    described = {"columns": [entry for entry in entries if entry.get("name") is not None], "index_columns": []}
    return batch.select(changed).replace_schema_metadata({"pandas": json.dumps(described)}).to_pandas()


def _range_index(schema: pa.Schema, rows: int) -> dict[str, range]:
    """Return a named index of evenly spaced ids, which pandas stores as metadata alone."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    named = (index for index in indexes if isinstance(index, dict) and index["name"] not in (None, *schema.names))
    return {str(i["name"]): ids for i in named if len(ids := range(i["start"], i["stop"], i["step"])) == rows}
