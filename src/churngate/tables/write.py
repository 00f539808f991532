"""Writing a table whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from churngate.config.urls import is_store
from churngate.errors import ChurngateError, SettingsError, listing
from churngate.tables import stores
from churngate.tables.sources import PARQUET_SUFFIXES
from churngate.tables.writers import write_delimited, write_parquet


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
        scratch = TemporaryDirectory(prefix=".churngate-", dir=None if remote else target.parent)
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
