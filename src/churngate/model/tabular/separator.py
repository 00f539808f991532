"""Which character separates the cells of a text file."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from ..reading.cells import normalize_name
from .preview import MAX_TITLE_ROWS, NUMBER_OR_DATE, PREVIEW_ROWS

# The first wins a tie. ";" comes before "," because in "1,5;2,5" the commas are decimal marks.
SEPARATORS = "\t;,|"


def _rows(text: str, separator: str, *, padded: bool = True) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        for cells in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=padded):
            if any(map(str.strip, cells)):
                rows.append(cells[:-1] if padded and separator == " " and not cells[-1] else cells)
            if len(rows) == PREVIEW_ROWS:
                break
    return rows


def single_spaced_width(text: str) -> int:
    """Return the width of a table in which every space ends a cell, or 0 if runs of spaces align it."""
    widths = Counter(map(len, _rows(text, " ", padded=False)))
    width = max(widths, key=lambda width: widths[width], default=0)
    return width if any(len(row) == width for row in _rows(text, " ")) else 0


def find_separator(text: str, expected: Sequence[str], columns: Sequence[str]) -> str:
    """Return the separator that shows an expected name, or else gives the most rows of one width."""
    wanted = {normalize_name(name) for name in (*expected, *columns)} - {""}
    scores: dict[str, tuple[bool, bool, int]] = {}
    has_header = False
    for separator in SEPARATORS + " ":
        rows = _rows(text, separator)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        split = [row for row in rows if len(row) > 1]
        named = any(normalize_name(cell) in wanted for row in split[:MAX_TITLE_ROWS] for cell in row)
        if not split or (2 * len(split) < len(rows) and not named and len(rows[-1]) == 1):
            continue
        width, count = widths.most_common(1)[0]
        first = next(row for row in split if len(row) == width)
        if separator == " ":
            # Titles and cells often contain spaces, so a space is the separator only if no other one fits.
            named = any(normalize_name(cell) in wanted for cell in first)
            whole_name = any(normalize_name(" ".join(row)) in wanted for row in split[:1])
            if has_header or (whole_name and not scores) or len(columns) == 1:
                continue
        has_header |= count > 0.8 * len(rows) and not any(
            NUMBER_OR_DATE.fullmatch(normalize_name(cell)) for cell in first
        )
        scores[separator] = (named, width == len(columns), count)
    return max(scores, key=lambda separator: scores[separator], default=",")
