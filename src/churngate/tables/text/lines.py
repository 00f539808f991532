"""A text file, gzipped or not, as whole lines that end in a line feed."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from churngate.errors import DataError
from churngate.tables import limits


class Lines:
    """A reader that enforces the limits on line length and unpacked size. `count` is the lines read so far."""

    def __init__(self, text: TextIO, file: BinaryIO) -> None:
        self._text = text
        self._file = file
        self._characters = 0
        self.count = 0

    def read(self, size: int = 0) -> str:
        """Return `size` characters and the rest of the line that they end in; "" at the end of the file."""
        block = self._text.read(size)
        rest = self._text.readline(limits.MAX_LINE_LENGTH + 1)
        if len(rest) > limits.MAX_LINE_LENGTH:
            line = self.count + block.count("\n") + 1
            raise DataError(
                f"line {line:,} is longer than the limit of {limits.MAX_LINE_LENGTH:,} characters",
                "check that the file is a table with one row a line",
            )
        block += rest
        if not self._characters:
            block = block.removeprefix("\ufeff")
        if block and not block.endswith("\n"):
            block += "\n"
        if (position := block.find("\0")) >= 0:
            line = self.count + block.count("\n", 0, position) + 1
            raise DataError(
                f"line {line:,} holds a zero byte, so the file is damaged, not text, or in another encoding",
                "if it is UTF-16, pass --encoding utf-16-le",
            )
        self._characters += len(block)
        self.count += block.count("\n")
        limits.check_unpacked(self._characters, self._file.tell())
        return block


def _decoded(file: io.BufferedReader, encoding: str, errors: str) -> TextIO:
    packed = file.peek(2).startswith(b"\x1f\x8b")
    return io.TextIOWrapper(gzip.GzipFile(fileobj=file) if packed else file, encoding, errors)


def _undecodable_line(path: Path, encoding: str) -> int:
    line = 1
    with path.open("rb") as file, _decoded(file, encoding, "replace") as text:
        try:
            while (block := text.read(4096)) and "\ufffd" not in block:
                line += block.count("\n")
        except (UnicodeError, EOFError, zlib.error):
            return line
    return line + block.partition("\ufffd")[0].count("\n")


@contextmanager
def open_lines(path: Path, encoding: str) -> Iterator[Lines]:
    try:
        with path.open("rb") as file, _decoded(file, encoding, "strict") as text:
            yield Lines(text, file)
    except UnicodeError:
        raise DataError(
            f"line {_undecodable_line(path, encoding):,} of {path} is not {encoding.upper()} text",
            "name the file's encoding, as in --encoding cp1252 (Excel's CSV) or --encoding utf-16",
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(
            f"{path} is a gzip file that is cut short or damaged: {error}", "copy or export it again"
        ) from None
