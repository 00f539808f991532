"""Detect the format of a table's source, and name the source in messages."""

import re
from pathlib import Path
from typing import Literal, TypeAlias

import pandas as pd

from churngate.errors import DataError, nearest
from churngate.tables.table import Table

Source: TypeAlias = str | Path | pd.DataFrame
Format = Literal["parquet", "excel", "jsonl", "delimited"]

PARQUET_SUFFIXES = {".parquet", ".parq", ".pq"}
ZIP_MAGIC = b"PK\x03\x04"
OLE_MAGIC = b"\xd0\xcf\x11\xe0"
OTHER_COMPRESSION_MAGIC = (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")


def is_url(source: object) -> bool:
    return isinstance(source, str) and re.match(r"[A-Za-z][\w+.-]+://", source) is not None


def describe_source(source: Source | Table) -> str:
    """Name a source for a message. A URL loses its password and its options, which may hold another."""
    if isinstance(source, pd.DataFrame):
        return "the DataFrame"
    if isinstance(source, Table):
        return "the table"
    if not is_url(source):
        return str(source)
    scheme, rest = str(source).split("://", 1)
    # With an "@" after a "?", the password could be on either side of them, so only the scheme is shown.
    if re.search(r"\?.*@", rest, re.DOTALL):
        return f"{scheme}://..."
    rest = re.sub(r"^([^:/]*):.*@", r"\1@", rest, flags=re.DOTALL)
    return f"{scheme}://{re.split('[?;]', rest)[0]}"


def detect_format(path: Path) -> Format:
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
        return "excel"
    if start.startswith(b"SQLite format 3"):
        raise DataError(f"{path} is a SQLite database", f"give it as sqlite:///{path} with --query")
    if start.startswith(OTHER_COMPRESSION_MAGIC):
        raise DataError(f"{path} is compressed, but not with gzip", "unpack it first")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in PARQUET_SUFFIXES:
        return "parquet"
    return "jsonl" if suffix in {".jsonl", ".ndjson", ".json"} or start.startswith(b'{"') else "delimited"
