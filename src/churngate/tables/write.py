"""Writing a table whole or not at all, and never over an input."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from churngate.config.urls import is_database, is_store, public_url
from churngate.errors import ChurngateError, SettingsError, listing
from churngate.tables import stores
from churngate.tables.sources import PARQUET_SUFFIXES
from churngate.tables.writers import write_delimited, write_parquet


def write_table(frames: Iterable[pd.DataFrame], path: str | Path, *, inputs: Sequence[str] = ()) -> int:
    """Write frames of the same columns in the format that the suffix names, and return the number of rows."""
    if is_database(str(path)):
        raise SettingsError(f"cannot write to {public_url(str(path))}", "give --output a file, or an s3:// address")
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
        stores.check_target(str(path), inputs) if remote else _check_target(Path(path).expanduser(), target, inputs)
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


def _check_target(path: Path, target: Path, inputs: Sequence[str]) -> None:
    if not target.parent.is_dir():
        raise SettingsError(f"the folder {path.parent} does not exist", "create it, or choose another --output")
    if target.exists() and not target.is_file():
        raise SettingsError(f"{path} is not a regular file", "name a file with --output")
    folder = path.parent.resolve()
    places = [place for place in (target, *target.parents, folder, *folder.parents) if place.exists()]
    for source in inputs:
        # Of all URLs, only SQLite's can name a file on this machine.
        local = Path(re.sub(r"^sqlite[\w+]*:///([^?]*).*", r"\1", source)).expanduser()
        # An input folder may contain a link to the target.
        reached = [local, *local.rglob("*")] if local.is_dir() and target.exists() else [local]
        if any(other.exists() and other.samefile(place) for other in reached for place in places):
            where = "inside" if local.is_dir() else "over"
            raise SettingsError(f"{path} would be written {where} the input {local}", "choose another --output")
