"""Write a table a batch at a time, and whole or not at all."""

import gzip
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from churngate.config.temporary import temporary_folder
from churngate.config.urls import is_store
from churngate.errors import ChurngateError, DataError, SettingsError, cause_of, listing
from churngate.tables import stores
from churngate.tables.sources import PARQUET_SUFFIXES

FORMULA = r"^(\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|[\t\r])"
# Text such as "-" or "+4412345" is harmless in a spreadsheet, and may be an id, so it is not escaped.
SIGNED_NUMBER = r"^ *[+-]([\d.,]+([eE][+-]?\d+)?)? *$"


def write_table(frames: Iterable[pd.DataFrame], path: str | Path) -> int:
    """Write frames of the same columns in the format that the suffix names, and return the number of rows."""
    remote, rows = is_store(str(path)), 0
    target = Path(os.path.realpath(Path(path).expanduser()))

    def counted() -> Iterator[pd.DataFrame]:
        nonlocal rows
        names = None
        for frame in frames:
            if list(frame) != (names := names or list(frame)):
                raise ValueError(f"the columns changed from {listing(names)} to {listing(frame)}")
            rows += len(frame)
            yield frame

    try:
        if remote:
            stores.check_bucket(str(path))
        elif target.exists() and not target.is_file():
            raise SettingsError(f"{path} is not a regular file", "name a file with --output")
        write = _writer(str(path))
        # The draft is written beside the target, because a rename is atomic only within one file system.
        scratch = temporary_folder() if remote else TemporaryDirectory(prefix=".churngate-", dir=target.parent)
    except OSError as error:
        hint = stores.HINT if remote else "choose another --output"
        raise SettingsError(f"cannot write {path}: {error.strerror or error}", hint) from None
    with scratch as folder:
        draft = Path(folder) / target.name
        try:
            write(counted(), draft)
            stores.upload(draft, str(path)) if remote else _replace(draft, target)
        except OSError as error:
            # These come from reading or scoring the input, which runs as `frames` is consumed, not from the disk.
            if error.errno is None or isinstance(error, ConnectionError):
                raise
            raise ChurngateError(f"cannot write {path}: {error}", "check the disk's free space") from error
    return rows


def _replace(draft: Path, target: Path) -> None:
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, draft)
    draft.replace(target)


def _writer(path: str) -> Callable[[Iterable[pd.DataFrame], Path], None]:
    name = path.lower()
    for suffix, separator in ((".csv", ","), (".tsv", "\t")):
        if name.endswith((suffix, f"{suffix}.gz")):
            return partial(write_delimited, separator=separator, compress=name.endswith(".gz"))
    if name.endswith(PARQUET_SUFFIXES):
        return write_parquet
    if name.endswith(".xlsx"):
        from churngate.tables.excel.write import write_xlsx

        return write_xlsx
    raise SettingsError(
        f"cannot tell which format to write {path} in",
        "end --output in .csv, .tsv, .csv.gz, .tsv.gz, .parquet or .xlsx",
    )


def _array(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    try:
        # Arrow would make floats of a mixed column's integers.
        mixed = column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
        array = pa.array(column.astype("str") if mixed else column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        array = pa.array(column.astype("str"))
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    return array.cast(pa.large_string()) if array.type in (pa.null(), pa.string()) else array


def _table(frame: pd.DataFrame) -> pa.Table:
    return pa.table([_array(column) for _, column in frame.items()], names=[str(name) for name in frame])


def _escape_formulas(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Put an apostrophe before each text that a spreadsheet would run."""
    if array.type != pa.large_string():
        return array
    risky = pc.match_substring_regex(array, FORMULA)
    if not pc.any(risky).as_py():
        return array
    risky = pc.and_not(risky, pc.match_substring_regex(array, SIGNED_NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(array, 0, 0, "'"), array)


def _lines(columns: list[pa.Array], separator: str) -> pa.Buffer:
    columns = [_escape_formulas(column) for column in columns]
    # Arrow's "needed" style quotes every text, so it is kept for the batches in which one does need it.
    texts = (column for column in columns if column.type == pa.large_string())
    needed = any(pc.any(pc.match_substring_regex(text, f'["\r\n{separator}]')).as_py() for text in texts)
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if needed else "none"
    )
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, names=[""] * len(columns)), sink, options)
    return sink.getvalue()


def write_delimited(frames: Iterable[pd.DataFrame], path: Path, *, separator: str, compress: bool) -> None:
    with gzip.open(path, "wb", compresslevel=3) if compress else path.open("wb") as file:
        for number, table in enumerate(map(_table, frames)):
            if number == 0:
                # Each name is a table of its own, so that only a name that needs quotes has them.
                names = (_lines([pa.array([name], pa.large_string())], separator) for name in table.column_names)
                file.write(separator.encode().join(name.to_pybytes()[:-1] for name in names) + b"\n")
            file.write(_lines(table.columns, separator))


def write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    tables = map(_table, frames)
    first = next(tables, pa.table({}))
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            try:
                writer.write_table(table.cast(first.schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                message = f"a column changes type between rows, which Parquet cannot store: {cause_of(error)}"
                raise DataError(message, "write CSV instead") from None
