"""Text as whole lines that end in a line feed."""

import codecs
from typing import TextIO

from ...errors import DataError

ENCODING_HINT = "name the file's encoding, as in --encoding cp1252 (Excel's CSV) or --encoding utf-16"
# No valid text holds a lone surrogate, so one can mark the place of bytes that do not decode.
UNDECODED = "\ud800"
MARK_UNDECODED = "churngate-mark"
codecs.register_error(MARK_UNDECODED, lambda error: (UNDECODED, error.end))


class Lines:
    """A reader of whole lines. `count` is the lines read so far."""

    def __init__(self, text: TextIO, name: str) -> None:
        self._text = text
        self._faults = {
            UNDECODED: f"of {name} is not {text.encoding.upper()} text",
            "\0": "holds a zero byte, so the file is damaged, not text, or in another encoding",
        }
        self.count = 0

    def read(self, size: int = 0) -> str:
        """Return `size` characters and the rest of the line that they end in; "" at the end of the file."""
        block = self._text.read(size) + self._text.readline()
        if not self.count:
            block = block.removeprefix("\ufeff")
        if block and not block.endswith("\n"):
            block += "\n"
        for mark, fault in self._faults.items():
            if mark in block:
                line = self.count + block.count("\n", 0, block.index(mark)) + 1
                raise DataError(f"line {line:,} {fault}", ENCODING_HINT)
        self.count += block.count("\n")
        return block
