"""Text files, gzipped or not: CSV and its relatives, and JSON Lines."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from churngate.config import Reading
from churngate.errors import DataError
from churngate.model.tabular import limits
from churngate.model.tabular.delimited import delimited_frames
from churngate.model.tabular.names import column_names, without_repeated_keys
from churngate.model.tabular.records import ENCODING_HINT, MARK_UNDECODED, Lines
from churngate.tables.sources import table_options
from churngate.tables.values import typed_frame

BLOCK_CHARACTERS = 2**21
HINT = 'write one object a line, as in {"age": 41}; from pandas, to_json(orient="records", lines=True)'


class _Gunzipped(gzip.GzipFile):
    """A gzip file that is refused once it has expanded too far. It does not say its size, so it is measured."""

    def __init__(self, packed: BinaryIO) -> None:
        super().__init__(fileobj=packed, mode="rb")
        self._packed, self._unpacked = packed, 0

    def read1(self, size: int = -1) -> bytes:
        block = super().read1(size)
        self._unpacked += len(block)
        limits.check_expansion(self._packed.name, self._packed.tell(), self._unpacked)
        return block


def _unpacked(file: BinaryIO) -> Any:
    """Return a file's bytes. A gzip file's start is tried first, since unpacking takes a fraction of parsing's time."""
    is_gzip = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    if not is_gzip:
        return file
    with _Gunzipped(file) as ahead:
        while file.tell() * limits.MAX_EXPANSION < limits.MAX_UNPACKED_BYTES and ahead.read1(2**18):
            pass
    file.seek(0)
    return _Gunzipped(file)


@contextmanager
def _open_lines(path: Path, encoding: str) -> Iterator[Lines]:
    try:
        with path.open("rb") as file, io.TextIOWrapper(_unpacked(file), encoding, MARK_UNDECODED) as text:
            yield Lines(text, str(path))
    except UnicodeError:
        raise DataError(f"{path} is not {encoding.upper()} text", f"{ENCODING_HINT}-le") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path} is a gzip file that is cut short or damaged: {error}", "copy it again") from None


def read_delimited(path: Path, reading: Reading, expected: Sequence[str], notes: list[str]) -> Iterator[pd.DataFrame]:
    with _open_lines(path, reading.encoding) as lines:
        yield from delimited_frames(lines, table_options(reading), expected, notes)


# Arrow's reader is faster, but it rounds 19-digit ids, turns text into times and refuses mixed columns.
DECODER = json.JSONDecoder(object_pairs_hook=without_repeated_keys)


def _record(line: str, number: int) -> dict[str, Any]:
    if not line.lstrip().startswith("{"):
        raise DataError(f"line {number:,} is not a JSON object", HINT)
    try:
        return DECODER.decode(line)
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise DataError(f"line {number:,} is not a JSON object: {cause}", HINT) from None


def read_jsonl(path: Path, reading: Reading, _: Sequence[str], __: list[str]) -> Iterator[pd.DataFrame]:
    keys: dict[str, Any] = {}
    with _open_lines(path, reading.encoding) as lines:
        while block := lines.read(BLOCK_CHARACTERS):
            numbered = enumerate(block.split("\n"), lines.count + 1 - block.count("\n"))
            records = {number: _record(line, number) for number, line in numbered if line.strip()}
            for record in records.values():
                keys |= record
            # Each row gets a cell for every key, however few it has itself.
            names, numbers, most_rows = column_names(keys), list(records), limits.batch_rows(len(keys))
            for some in (numbers[start : start + most_rows] for start in range(0, len(numbers), most_rows)):
                rows = [records[number] for number in some]
                columns = ([row.get(key) for row in rows] for key in keys)
                yield typed_frame(names, columns, pd.Index(some, dtype="int64", name="line"))
