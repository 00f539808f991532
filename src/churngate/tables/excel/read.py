"""One sheet of an Excel workbook."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
from openpyxl import load_workbook
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape
from python_calamine import CalamineWorkbook, PasswordError

from churngate.config import Reading
from churngate.errors import ChurngateError, DataError, SettingsError, cause_of, listing, shorten
from churngate.model.reading.cells import normalize_name
from churngate.tables import limits
from churngate.tables.layout.body import data_rows
from churngate.tables.layout.header import find_header
from churngate.tables.layout.preview import PREVIEW_ROWS, Row
from churngate.tables.table import Table
from churngate.tables.values import EXACT_IN_FLOAT, column_from_values, frame_from_columns

Cells = list[list[Any]]
SAVE_AGAIN = "open it in a spreadsheet program and save it again, as an ordinary .xlsx workbook or as CSV"


def read_excel(path: Path, reading: Reading, expected: Sequence[str], *, is_xlsx: bool) -> Iterator[Table]:
    try:
        # openpyxl warns of each style and extension that it could not write back.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            cells = (_xlsx_cells if is_xlsx else _xls_cells)(file, reading.sheet)
    except ChurngateError:
        raise
    except PasswordError:
        raise DataError(f"{path} is protected by a password", "save a copy without one") from None
    except Exception as error:  # openpyxl has no error class of its own for a damaged file.
        raise DataError(f"{path} cannot be read as an Excel workbook: {cause_of(error)}", SAVE_AGAIN) from None
    # A table need not start in column A.
    margin = next((at for at, column in enumerate(zip(*cells, strict=True)) if set(column) != {""}), 0)
    numbered = islice(enumerate(cells, 1), reading.skip_rows, None)
    texts = (Row(number, [_text(cell) for cell in row[margin:]]) for number, row in numbered)
    preview = list(islice((row for row in texts if row.filled), PREVIEW_ROWS))
    header = find_header(preview, reading, expected, "row")
    above, end = header.above, margin + len(header.names)
    for number, row in enumerate(cells[above:], above + 1):
        if any(_text(cell).strip() for cell in row[end:]):
            raise DataError(f"row {number:,} has a value beyond the last of --columns", "name every column")
    rows = cells[above:]
    index = pd.RangeIndex(above + 1, len(cells) + 1, name="row")
    columns = [pd.Series([_value(row[at]) for row in rows], dtype=object) for at in range(margin, end)]
    notes = () if is_xlsx else ("in an .xls file, error cells such as #REF! are read as blank; .xlsx shows them",)
    for table in data_rows([frame_from_columns(header.names, columns, index)], header, reading):
        # Types are inferred once the footer is gone, or its word "Total" would make a column of numbers mixed.
        typed = [column_from_values(column.tolist()) for _, column in table.frame.items()]
        yield Table(frame_from_columns(header.names, typed, table.frame.index), table.notes + notes)


def _value(cell: Any) -> Any:
    # Excel stores every number as a float.
    if type(cell) is float and cell.is_integer() and abs(cell) <= EXACT_IN_FLOAT:
        return int(cell)
    # Excel stores a control character as its code, such as _x000D_.
    return (unescape(cell) or None) if isinstance(cell, str) else cell


def _text(cell: Any) -> str:
    return "" if cell == "" else str(_value(cell))


def _choose(path: str, filled: dict[str, bool], sheet: str | None) -> str:
    if sheet is not None:
        if match := next((name for name in filled if normalize_name(name) == normalize_name(sheet)), None):
            return match
        raise SettingsError(f'{path} has no sheet "{shorten(sheet)}"', f"--sheet takes {listing(filled, 30)}")
    names = [name for name in filled if filled[name]]
    if len(names) > 1:
        raise SettingsError(f"{path} has {len(names)} sheets: {listing(names, 30)}", "choose one with --sheet")
    if not names:
        raise DataError(f"{path} is empty", "export the table again")
    return names[0]


def _sheets(file: BinaryIO, *, formulas: bool = False) -> dict[str, Any]:
    sheets = load_workbook(file, read_only=True, data_only=not formulas, keep_links=False).worksheets
    if not sheets:
        raise ValueError("no sheet was found, as happens in the Strict Open XML format")
    for sheet in sheets:
        # Some programs state a wrong size, at which the rows would be cut off.
        sheet.reset_dimensions()
    return {sheet.title: sheet for sheet in sheets}


def _xlsx_cells(file: BinaryIO, sheet: str | None) -> Cells:
    """Read with openpyxl. calamine is quicker, but gives an error cell such as #REF! as a blank."""
    sheets = _sheets(file)
    filled = {name: any(set(row) - {None} for row in found.values) for name, found in sheets.items()}
    name = _choose(file.name, filled, sheet)
    rows, blanks, width = {}, set(), 0
    for number, row in enumerate(sheets[name].rows, 1):
        blanks |= {c.coordinate for c in row if c.value is None and c is not EMPTY_CELL and c.data_type == "n"}
        if values := {cell.column: cell.value for cell in row if cell.value is not None}:
            rows[number], width = values, max(width, *values)
            if number * width > limits.MAX_SHEET_CELLS:
                raise DataError(
                    f"the sheet reaches row {number:,} and column {width:,}; "
                    f"the limit is {limits.MAX_SHEET_CELLS:,} cells, empty ones included",
                    "delete any stray cell far from the table (Ctrl+End finds it), or save the table as CSV",
                )
    # A cell that is stored without a value holds either a style or a formula that was never calculated.
    for row in _sheets(file, formulas=True)[name].rows if blanks else ():
        for cell in row:
            if cell.data_type == "f" and cell.coordinate in blanks:
                raise DataError(f"cell {cell.coordinate} has a formula but no result", SAVE_AGAIN)
    found = (rows.pop(number, {}) for number in range(1, max(rows, default=0) + 1))
    return [[values.get(column, "") for column in range(1, width + 1)] for values in found]


def _xls_cells(file: BinaryIO, sheet: str | None) -> Cells:
    with CalamineWorkbook.from_filelike(file) as workbook:
        filled = {name: workbook.get_sheet_by_name(name).height > 0 for name in workbook.sheet_names}
        return workbook.get_sheet_by_name(_choose(file.name, filled, sheet)).to_python(skip_empty_area=False)
