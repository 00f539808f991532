"""Check and mend a sheet's XML before calamine opens it. Searching it takes a fraction of the time of parsing it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from churngate.errors import DataError
from churngate.model.tabular import limits

SAVE_AGAIN = "open it in a spreadsheet program and save it again, as .xlsx or CSV"
SAVE_AS_CSV = "save the table as CSV or Parquet, which are read in batches"
# A cell is <c r="B7" t="type">, round its formula <f> and its value <v>. One that closes at once holds only a style.
_FILLED = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]+)(\d+)["'][^<>]*+(?<!/)>(?!</)""")
_WHOLE_CELL = re.compile(_FILLED.pattern + rb"(?s:.*?)</(?:\w+:)?c>")
_MARKUP = re.compile(rb"<(?:\w+:)?f\b[^<>]*+(?<!/)>[^<]*|<[^<>]*>")
# Most text is kept once, in a list of <si> items, and a cell of type "s" holds its number there.
_SHARED_ITEM = re.compile(rb"<(?:\w+:)?si\b[^<>]*+(?:(?<=/)>|>(?s:.*?)</(?:\w+:)?si>)")
_SHARED_CELL = re.compile(rb"""t=(?<=\st=)["']s["'][^<>]*>\s*<(?:\w+:)?v\b[^<>]*>\s*(\d+)""")
_ERROR_TYPE = re.compile(rb"""t=(?<=\st=)["']e["'](?=[^<>]*>\s*<(?:\w+:)?[fv]\b)""")
_UNCALCULATED = re.compile(
    rb"""<(?:\w+:)?c\s(?![^<>]*\bt=["']str["'])[^<>]*>\s*<(?:\w+:)?f\b[^<>]*+(?:(?<=/)>|>[^<]*</[^<>]*>)"""
    rb"\s*(?:<v\s*/>|<v></v>)?\s*</(?:\w+:)?c>"
)


def _column_number(letters: bytes) -> int:
    return sum(letter % 32 * 26**at for at, letter in enumerate(letters[::-1]))


@dataclass(frozen=True)
class _Extent:
    """How far some cells reach from A1, and how many of those rows and columns hold any."""

    rows: int
    columns: int
    filled_rows: int
    # The last row of each filled column, by its letters.
    last_rows: dict[bytes, bytes]

    @classmethod
    def of(cls, cells: Iterable[re.Match[bytes]]) -> "_Extent":
        last_rows, rows = dict[bytes, bytes](), set[bytes]()
        for letters, row in map(re.Match.groups, cells):
            last_rows[letters] = row
            rows.add(row)
        columns = max(map(_column_number, last_rows), default=0)
        return cls(max(map(int, last_rows.values()), default=0), columns, len(rows), last_rows)

    def holds(self, cell: re.Match[bytes]) -> bool:
        return int(cell[2]) <= self.rows and _column_number(cell[1]) <= self.columns

    @property
    def stray(self) -> str | None:
        """The address of a cell so far out that most of the sheet is empty rows or columns, if there is one."""
        cells, filled = self.rows * self.columns, self.filled_rows * len(self.last_rows)
        if cells - filled <= max(limits.MAX_STRAY_CELLS, filled):
            return None
        if self.rows / self.filled_rows > self.columns / len(self.last_rows):
            letters = max(self.last_rows, key=lambda letters: int(self.last_rows[letters]))
        else:
            letters = max(self.last_rows, key=_column_number)
        return (letters + self.last_rows[letters]).decode()


def prepared_sheet(xml: bytes, shared_xml: bytes) -> bytes:
    """Return a sheet without stray spaces, and with its error cells, which calamine would give as blanks, as text."""
    shared: list[bytes] = _SHARED_ITEM.findall(shared_xml)
    _check_text(xml, shared)
    if b"f>" in xml and (found := _UNCALCULATED.search(xml)):
        place = f"cell {(cell[1] + cell[2]).decode()}" if (cell := _FILLED.match(found[0])) else "a cell"
        raise DataError(f"{place} has a formula but no result", SAVE_AGAIN)
    extent = _Extent.of(_FILLED.finditer(xml))
    is_stretched = extent.stray or extent.rows * extent.columns > limits.MAX_SHEET_CELLS
    if is_stretched:
        extent = _Extent.of(cell for cell in _WHOLE_CELL.finditer(xml) if not _is_blank(cell[0], shared))
    _check_extent(extent)
    if is_stretched:
        xml = _WHOLE_CELL.sub(lambda cell: cell[0] if extent.holds(cell) else b"", xml)
    return _ERROR_TYPE.sub(b't="str"', xml)


def _is_blank(cell: bytes, shared: Sequence[bytes]) -> bool:
    """Tell whether a cell's value is no more than spaces, as that of a formula which gives "" is."""
    number = _SHARED_CELL.search(cell)
    return not _MARKUP.sub(b"", shared[int(number[1])] if number else cell).decode(errors="replace").strip()


def _check_text(xml: bytes, shared: Sequence[bytes]) -> None:
    """calamine makes a copy of a shared text for each cell that has it."""
    if (size := sum(len(shared[int(cell[1])]) for cell in _SHARED_CELL.finditer(xml))) > limits.MAX_SHEET_TEXT_BYTES:
        message = (
            f"the sheet's text unpacks to {size / 1e9:.1f} GB; the limit is {limits.MAX_SHEET_TEXT_BYTES / 1e9:g} GB"
        )
        raise DataError(message, f"delete its columns of long text, or {SAVE_AS_CSV}")


def _check_extent(extent: _Extent) -> None:
    reach = f"row {extent.rows:,} and column {extent.columns:,}"
    if stray := extent.stray:
        raise DataError(
            f"cell {stray} is so far out that the sheet reaches {reach}, and most of those cells are empty",
            "delete that cell (Ctrl+End finds the sheet's last), or move the table to A1",
        )
    if extent.rows * extent.columns > limits.MAX_SHEET_CELLS:
        message = f"the sheet reaches {reach}; the limit is {limits.MAX_SHEET_CELLS:,} cells, empty ones included"
        raise DataError(message, SAVE_AS_CSV)
