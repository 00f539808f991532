"""One sheet of an Excel workbook."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, PasswordError

from churngate.config import Reading
from churngate.errors import DataError, SettingsError, listing, shorten
from churngate.model.reading.cells import normalize_name
from churngate.tables.excel.scan import has_values, scan_sheet, sheet_members
from churngate.tables.layout.body import data_rows
from churngate.tables.layout.header import find_header
from churngate.tables.layout.preview import PREVIEW_ROWS, Row
from churngate.tables.sources import ZIP_MAGIC
from churngate.tables.table import Table
from churngate.tables.values import EXACT_IN_FLOAT, column_from_values, frame_from_columns, split_batches

Cells = list[list[Any]]


def read_excel(path: Path, reading: Reading, expected: Sequence[str]) -> Iterator[Table]:
    with path.open("rb") as file:
        is_xlsx = file.read(4) == ZIP_MAGIC
    try:
        cells = (_xlsx_cells if is_xlsx else _xls_cells)(path, reading.sheet)
    except PasswordError:
        raise DataError(f"{path} is protected by a password", "save a copy without one") from None
    except (
        CalamineError,
        BadZipFile,
        ParseError,
        zlib.error,
        EOFError,
        KeyError,
        ValueError,
        RuntimeError,
    ) as error:
        raise DataError(
            f"{path} cannot be read as an Excel workbook: {shorten(str(error), 200)}",
            "open it in a spreadsheet program and save it again, as .xlsx or CSV",
        ) from None
    # A table need not start in column A.
    margin = next((at for at, column in enumerate(zip(*cells, strict=True)) if set(column) != {""}), 0)
    numbered = islice(enumerate(cells, 1), reading.skip_rows, None)
    texts = (Row(number, [_text(cell) for cell in row[margin:]]) for number, row in numbered)
    preview = list(islice((row for row in texts if row.filled), PREVIEW_ROWS))
    header = find_header(preview, reading, expected, "row")
    above = preview[header.start - 1].number if header.start else reading.skip_rows or 0
    end = margin + len(header.names)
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
        frame = frame_from_columns(header.names, typed, table.frame.index)
        for at, batch in enumerate(split_batches(frame)):
            yield Table(batch, () if at else table.notes + notes)


def _value(cell: Any) -> Any:
    # Excel stores every number as a float.
    if type(cell) is float and cell.is_integer() and abs(cell) <= EXACT_IN_FLOAT:
        return int(cell)
    return None if cell == "" else cell


def _text(cell: Any) -> str:
    return "" if cell == "" else str(_value(cell))


def _choose(path: Path, filled: dict[str, bool], sheet: str | None) -> str:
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


def _xlsx_cells(path: Path, sheet: str | None) -> Cells:
    with ZipFile(path) as archive:
        members = sheet_members(archive)
        name = _choose(path, {name: has_values(archive, member) for name, member in members.items()}, sheet)
        scan = scan_sheet(archive, members[name])
    # Given a path, calamine would choose the format by the suffix, which may be wrong.
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        cells: Cells = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
    for (row, column), text in scan.errors.items():
        cells[row][column] = text
    return cells


def _xls_cells(path: Path, sheet: str | None) -> Cells:
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        filled = {name: workbook.get_sheet_by_name(name).height > 0 for name in workbook.sheet_names}
        return workbook.get_sheet_by_name(_choose(path, filled, sheet)).to_python(skip_empty_area=False)
