"""A table as it was read, and its source: detect a file's format, unpack a zip, and name a source in messages."""

import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile, ZipFile

import pandas as pd

from churngate.config import Reading
from churngate.config.urls import public_url
from churngate.errors import DataError, cause_of, listing, nearest
from churngate.model.tabular import limits
from churngate.model.tabular.header import TableOptions

Source: TypeAlias = str | Path | pd.DataFrame

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
ZIP_MAGIC = b"PK\x03\x04"
OLE_MAGIC = b"\xd0\xcf\x11\xe0"
OTHER_COMPRESSION_MAGIC = (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")
# What an archive may hold beside its table: folders, the files that macOS adds, and documents.
NOT_A_TABLE = re.compile(r"/$|(^|/)(__MACOSX/|\.[^./]|(readme|licen[cs]e)(\.txt)?$)|\.(md|pdf|html|names)$", re.I)


@dataclass(frozen=True)
class Table:
    """Rows indexed by their `line` or `row` in the source, and what to tell the user about the reading."""

    frame: pd.DataFrame
    notes: tuple[str, ...] = ()


def row_numbers(first: int, count: int) -> pd.RangeIndex:
    return pd.RangeIndex(first, first + count, name="row")


def table_options(reading: Reading) -> TableOptions:
    return TableOptions(reading.separator, reading.columns, reading.skip_rows, reading.skip_footer)


def describe_source(source: Source | Table) -> str:
    """Name a source for a message, with no part that can hold a secret."""
    if isinstance(source, pd.DataFrame):
        return "the DataFrame"
    return "the table" if isinstance(source, Table) else public_url(str(source))


def unzipped(path: Path, folder: Path) -> Path:
    """Unpack a zip archive's one table into `folder`. Any other file, or a workbook, is returned as it is."""
    if detect_format(path) != "zip":
        return path
    try:
        with ZipFile(path) as archive:
            if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                return path
            names = [name for name in archive.namelist() if not NOT_A_TABLE.search(name)]
            if len(names) != 1:
                found = f"{len(names)} files: {listing(names)}" if names else "no table"
                raise DataError(f"{path} holds {found}", "a zip must hold one table; unpack it, and name the one")
            # No more is unpacked than the size that the archive states.
            member = archive.getinfo(names[0])
            limits.check_expansion(str(path), path.stat().st_size, member.file_size)
            return Path(archive.extract(member, folder))
    except (BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        message = f"{path} cannot be read as an Excel workbook or a zip archive: {cause_of(error)}"
        raise DataError(message, "copy it again, or unpack it yourself") from None


def detect_format(path: Path) -> str:
    """Tell a file's format: by its first bytes where they say, since exports are often misnamed."""
    if path.is_dir():
        return "parquet"
    if not path.exists():
        match = nearest(path.name, (p.name for p in path.parent.iterdir())) if path.parent.is_dir() else None
        hint = f"did you mean {path.with_name(match)}?" if match else f"the current folder is {Path.cwd()}"
        raise DataError(f"{path} does not exist", hint)
    if not path.is_file():
        raise DataError(f"{path} is a pipe or a device, not a file", "save the table to a file first")
    with path.open("rb") as file:
        start = file.read(16)
    if not start:
        raise DataError(f"{path} is empty", "export the table again")
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    if start.startswith((ZIP_MAGIC, OLE_MAGIC)):
        return "zip" if start.startswith(ZIP_MAGIC) else "xls"
    if start.startswith(b"SQLite format 3"):
        raise DataError(f"{path} is a SQLite database", f"give it as sqlite:///{path} with --query")
    if start.startswith(OTHER_COMPRESSION_MAGIC):
        raise DataError(f"{path} is compressed, but not with gzip or zip", "unpack it first")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in PARQUET_SUFFIXES:
        return "parquet"
    return "jsonl" if suffix in {".jsonl", ".ndjson", ".json"} or start.startswith(b'{"') else "text"
