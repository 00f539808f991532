"""Delimited text as records, by Arrow. A record is one row's text: a line, or several if a quoted cell spans them."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import DataError
from . import limits

ENCODING_HINT = "name the file's encoding, as in --encoding cp1252 (Excel's CSV) or --encoding utf-16"
# No valid text holds a lone surrogate, so one can mark the place of bytes that do not decode.
UNDECODED = "\ud800"
MARK_UNDECODED = "churngate-mark"
codecs.register_error(MARK_UNDECODED, lambda error: (UNDECODED, error.end))
BLOCK_CHARACTERS = 2**23
QUOTED = r'"(?:[^"]++|"")*+"'


class Lines:
    """A reader of whole lines. `count` is the lines read so far."""

    def __init__(self, text: TextIO, name: str) -> None:
        self._text = text
        self._faults = {
            UNDECODED: f"of {name} is not {text.encoding.upper()} text",
            "\0": "holds a zero byte, so the file is damaged, not text, or in another encoding",
        }
        self.count = self._blanks = 0

    def read(self, size: int = 0) -> str:
        """Return `size` characters and the rest of the line that they end in; "" at the end of the file."""
        block = self._text.read(size)
        last_line = block.rfind("\n") + 1
        block += self._text.readline(max(limits.MAX_LINE_LENGTH - (len(block) - last_line), 0) + 1)
        if not self.count:
            block = block.removeprefix("\ufeff")
        if block and not block.endswith("\n"):
            block += "\n"
        for mark, fault in self._faults.items():
            if mark in block:
                line = self.count + block.count("\n", 0, block.index(mark)) + 1
                raise DataError(f"line {line:,} {fault}", ENCODING_HINT)
        self.count += block.count("\n")
        self._refuse_endless(block, last_line)
        return block

    def _refuse_endless(self, block: str, last_line: int) -> None:
        if len(block) - last_line - 1 > limits.MAX_LINE_LENGTH:
            raise DataError(
                f"line {self.count:,} is longer than the limit of {limits.MAX_LINE_LENGTH:,} characters",
                "write each row on a line of its own, and leave out any column that holds whole documents",
            )
        filled = len(block.rstrip())
        self._blanks = block.count("\n", filled) + (-1 if filled else self._blanks)
        if self._blanks > limits.MAX_BLANK_LINES:
            raise DataError(
                f"more than {limits.MAX_BLANK_LINES:,} lines in a row are blank, from line "
                f"{self.count - self._blanks + 1:,}",
                "remove them",
            )


class Records(NamedTuple):
    """Records with the same number of cells, and the line that each starts on."""

    lines: np.ndarray
    cells: pa.Table


def blocks(text: str, more: Lines, separator: str, spaced_width: int, doubts: list[int]) -> Iterator[list[Records]]:
    """Yield the records of `text` and of the lines after it. `doubts` gets the lines whose quotes may be stray."""
    width = 1
    while text:
        first, count = more.count + 1 - text.count("\n"), text.count("\n")
        # Blank cells, from the extra line, end the block unless a quote is still open there.
        text = _without_padding(text, separator, spaced_width) + "\n"
        groups = _parse(text, separator, width)
        heights = np.ones(sum(len(positions) for positions, _ in groups), int)
        tall = len(heights) <= count
        for positions, cells in groups if tall else ():
            heights[positions] += sum(pc.count_substring(column, "\n").to_numpy() for column in cells.columns)
        starts = np.cumsum(heights) - heights
        lines = text.split("\n") if tall else []
        for at in np.flatnonzero(heights[:-1] > 1):
            doubts += _check_quotes(lines[starts[at] : starts[at + 1]], first + starts[at], separator)
        unfinished = "\n".join(lines[starts[-1] : -1])
        text = more.read(BLOCK_CHARACTERS)
        if unfinished and (not text or len(unfinished) > limits.MAX_LINE_LENGTH):
            raise _open_quote(first + starts[-1])
        text = unfinished + text
        width = max(groups, key=lambda group: len(group[0]))[1].num_columns
        finished = [(positions[positions < len(heights) - 1], cells) for positions, cells in groups]
        yield [Records(first + starts[kept], cells[: len(kept)]) for kept, cells in finished if len(kept)]


def _parse(text: str, separator: str, width: int) -> list[tuple[np.ndarray, pa.Table]]:
    """Return the records' positions and cells, in a group for each width, since Arrow reads one width at a time."""
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: Any) -> str:
        others[row.actual_columns][row.number - 1] = row.text + "\n"
        return "skip"

    def read(text: str, width: int) -> pa.Table:
        limits.check_width(width)
        data, keys = text.encode(), [str(at) for at in range(width)]
        # Arrow numbers the rows only when it works on one thread.
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string()), check_utf8=False),
        )

    usual = read(text, width)
    aside = [position for rows in others.values() for position in rows]
    groups = [(np.array(list(rows)), read("".join(rows.values()), cells)) for cells, rows in others.items()]
    return [(np.delete(np.arange(len(usual) + len(aside)), aside), usual), *groups]


def _without_padding(text: str, separator: str, spaced_width: int) -> str:
    """Remove the spaces that Arrow would misread: those before a quoted cell, and those that align columns."""
    inside = f"[^{re.escape(separator)}\n]"
    if separator != " ":
        padded = '"' in text and re.search(rf' (?<!{inside} ) *"', text)
        return re.sub(rf"(?<!{inside}) *({QUOTED}?)", r"\1", text) if padded else text
    quoted = rf"(?<!{inside}){QUOTED}?"

    def squeeze(record: re.Match[str]) -> str:
        # Several spaces count as one separator, unless reading them as empty cells is what completes the row.
        complete = re.sub(quoted, "", record[0]).count(" ") + 1 == spaced_width
        return record[0] if complete else " ".join(re.findall(rf"{quoted}[^ ]*|[^ ]+", record[0]))

    return re.sub(rf"(?:{quoted}|.)++", squeeze, text) if "  " in f" {text}".replace("\n", " ") else text


def _check_quotes(lines: list[str], first: int, separator: str) -> list[int]:
    """Refuse a record that a stray quote has run on. Two such quotes are valid CSV, so return its line as a doubt."""
    mark = re.escape(separator)
    cell = rf'{QUOTED}[ \t]*?|(?!")[^{mark}\n]*+'
    if not re.fullmatch(rf"(?>(?:{cell}){mark})*+(?:{cell})", "\n".join(lines)):
        raise _open_quote(first)
    marks = {line.count(separator) for line in lines}
    return [first] if len(marks) == 1 and min(marks) > 1 else []


def _open_quote(line: int) -> DataError:
    hint = 'close the quote; a quote inside a quoted cell is written twice, as in "5"" disk"'
    return DataError(f"line {line:,} has a quote that is not closed", hint)
