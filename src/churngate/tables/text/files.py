"""A text file, gzipped or not."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from churngate.config import Reading
from churngate.errors import DataError
from churngate.model.tabular.delimited import delimited_frames
from churngate.model.tabular.lines import ENCODING_HINT, MARK_UNDECODED, Lines
from churngate.tables.table import table_options


@contextmanager
def open_lines(path: Path, encoding: str) -> Iterator[Lines]:
    with path.open("rb") as file:
        opener = gzip.open if file.read(2) == b"\x1f\x8b" else open
    try:
        with opener(path, "rt", encoding=encoding, errors=MARK_UNDECODED) as text:
            yield Lines(text, str(path))
    except UnicodeError:
        raise DataError(f"{path} is not {encoding.upper()} text", f"{ENCODING_HINT}-le") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path} is a gzip file that is cut short or damaged: {error}", "copy it again") from None


def read_delimited(path: Path, reading: Reading, expected: Sequence[str], notes: list[str]) -> Iterator[pd.DataFrame]:
    with open_lines(path, reading.encoding) as lines:
        yield from delimited_frames(lines, table_options(reading), expected, notes)
