"""Writing a table whole or not at all, and never over an input."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from churngate.errors import ChurngateError, SettingsError
from churngate.tables.sources import PARQUET_SUFFIXES, describe_source, is_url
from churngate.tables.writers import write_delimited, write_parquet


def write_table(frames: Iterable[pd.DataFrame], path: Path, *, inputs: Sequence[str] = ()) -> int:
    """Write frames of the same columns in the format that the suffix names, and return the number of rows."""
    path = Path(path).expanduser()
    write = _writer(path)
    target = Path(os.path.realpath(path))
    try:
        _check_target(path, target, inputs)
        # The draft is written beside the target, because a rename is atomic only within one file system.
        scratch = TemporaryDirectory(prefix=".churngate-", dir=target.parent)
    except OSError as error:
        raise SettingsError(f"cannot write {path}: {error.strerror}", "choose another --output") from None
    with scratch as folder:
        draft = Path(folder) / target.name
        try:
            rows = write(frames, draft)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        except OSError as error:
            # These come from reading or scoring the input, which runs as `frames` is consumed, not from the disk.
            if error.errno is None or isinstance(error, ConnectionError):
                raise
            raise ChurngateError(f"cannot write {path}: {error}", "check the disk's free space") from error
    return rows


def _writer(path: Path) -> Callable[[Iterable[pd.DataFrame], Path], int]:
    name = path.name.lower()
    for suffix, separator in ((".csv", ","), (".tsv", "\t")):
        if name.endswith((suffix, f"{suffix}.gz")):
            return partial(write_delimited, separator=separator, compress=name.endswith(".gz"))
    if name.endswith(tuple(PARQUET_SUFFIXES)):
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
        if is_url(source) and not source.startswith("sqlite"):
            continue
        local = Path(describe_source(source).partition(":///")[2] if is_url(source) else source).expanduser()
        # An input folder may contain a link to the target.
        reached = [local, *local.rglob("*")] if local.is_dir() and target.exists() else [local]
        if any(other.exists() and other.samefile(place) for other in reached for place in places):
            where = "inside" if local.is_dir() else "over"
            raise SettingsError(f"{path} would be written {where} the input {local}", "choose another --output")
