"""One sheet of an Excel workbook, by calamine."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree
from zipfile import ZipFile

import pandas as pd
from python_calamine import CalamineWorkbook, PasswordError

from churngate.config import Reading
from churngate.errors import ChurngateError, DataError, SettingsError, cause_of, listing, shorten
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.typed import EXACT_IN_FLOAT
from churngate.model.tabular import limits
from churngate.model.tabular.body import data_rows
from churngate.model.tabular.header import find_header
from churngate.model.tabular.names import is_blank
from churngate.model.tabular.preview import Row
from churngate.tables.sources import ZIP_MAGIC, row_numbers, table_options
from churngate.tables.values import typed_frame

SAVE_AGAIN = "open it in a spreadsheet program and save it again, as .xlsx or CSV"
# These search a sheet's XML, which takes a fraction of the time of parsing it. A cell is <c r="B7" t="type">, round its
# formula <f> and its value <v>. One that closes at once holds only a style.
FILLED = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]+)(\d+)["'][^<>]*+(?<!/)>(?!</)""")
ERROR_TYPE = re.compile(rb"""t=(?<=\st=)["']e["'](?=[^<>]*>\s*<(?:\w+:)?[fv]\b)""")
UNCALCULATED = re.compile(
    rb"""<(?:\w+:)?c\s(?![^<>]*\bt=["']str["'])[^<>]*>\s*<(?:\w+:)?f\b[^<>]*+(?:(?<=/)>|>[^<]*</[^<>]*>)"""
    rb"\s*(?:<v\s*/>|<v></v>)?\s*</(?:\w+:)?c>"
)


def read_excel(path: Path, reading: Reading, expected: Sequence[str], notes: list[str]) -> Iterator[pd.DataFrame]:
    cells = _cells(path, reading.sheet, notes)
    # A table need not start in column A.
    margin = next((at for at, column in enumerate(zip(*cells, strict=True)) if set(column) != {""}), 0)
    grid = pd.DataFrame([list(map(_value, row[margin:])) for row in cells], row_numbers(1, len(cells)), dtype=object)
    rows = grid.iloc[reading.skip_rows :].itertuples(name=None)
    texts = (Row(number, ["" if cell is None else str(cell) for cell in row]) for number, *row in rows)
    header = find_header(texts, table_options(reading), expected, "row", notes)
    body, width = grid.iloc[header.above :], len(header.names)
    if beyond := [number for at in grid.columns[width:] for number in body.index[~is_blank(body[at])]]:
        raise DataError(f"row {min(beyond):,} has a value beyond the last of --columns", "name every column")
    for frame in data_rows([body.iloc[:, :width].set_axis(header.names, axis=1)], table_options(reading), notes):
        # Types are inferred once the footer is gone, or its word "Total" would make a column of numbers mixed.
        yield typed_frame(header.names, (column for _, column in frame.items()), frame.index)


def _value(cell: Any) -> Any:
    # Excel stores every number as a float.
    if type(cell) is float and cell.is_integer() and abs(cell) <= EXACT_IN_FLOAT:
        return int(cell)
    return None if cell == "" else cell


def _cells(path: Path, sheet: str | None, notes: list[str]) -> list[list[Any]]:
    """Return a sheet's rows, from A1, with "" for an empty cell."""
    try:
        source: BinaryIO = BytesIO(content := path.read_bytes())
        if content.startswith(ZIP_MAGIC):
            source, sheet = _prepared_xlsx(path, sheet)
        else:
            notes.append("in an .xls file, error cells such as #REF! are read as blank; .xlsx shows them")
        book = CalamineWorkbook.from_filelike(source)
        name = _choose(path, book.sheet_names, sheet, lambda name: book.get_sheet_by_name(name).height)
        return book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    except (ChurngateError, MemoryError):
        raise
    except PasswordError:
        raise DataError(f"{path} is protected by a password", "save a copy without one") from None
    except Exception as error:  # The archive, its XML and calamine each have their own errors.
        raise DataError(f"{path} cannot be read as an Excel workbook: {cause_of(error)}", SAVE_AGAIN) from None


def _choose(path: Path, names: Iterable[str], sheet: str | None, is_filled: Callable[[str], object]) -> str:
    if sheet is not None:
        if match := next((name for name in names if normalize_name(name) == normalize_name(sheet)), None):
            return match
        raise SettingsError(f'{path} has no sheet "{shorten(sheet)}"', f"--sheet takes {listing(names, 30)}")
    filled = list(filter(is_filled, names))
    if len(filled) > 1:
        raise SettingsError(f"{path} has {len(filled)} sheets: {listing(filled, 30)}", "choose one with --sheet")
    if not filled:
        raise DataError(f"{path} is empty", "export the table again")
    return filled[0]


def _prepared_xlsx(path: Path, sheet: str | None) -> tuple[BinaryIO, str]:
    """Return a copy whose error cells, which calamine would give as blanks, are text; and the sheet's name."""
    copy = BytesIO()
    with ZipFile(path) as archive, ZipFile(copy, "w") as prepared:
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): re.sub("^/?(xl/)?", "xl/", link.attrib["Target"]) for link in links}
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        parts = {s.attrib["name"]: targets[to] for s in sheets for key, to in s.items() if key.endswith("}id") and to}
        name = _choose(path, parts, sheet, lambda name: re.search(rb"[<:](v|is|f)[\s>]", archive.read(parts[name])))
        xml = archive.read(parts[name])
        _check_sheet(xml)
        prepared.writestr(parts[name], ERROR_TYPE.sub(b't="str"', xml))
        for part in set(archive.namelist()) - set(parts.values()):
            prepared.writestr(part, archive.read(part))
    copy.seek(0)
    return copy, name


def _check_sheet(xml: bytes) -> None:
    """Refuse a sheet so large that calamine would end the process, or a formula that it would give as a blank."""
    last_rows = {cell[1]: cell[2] for cell in FILLED.finditer(xml)}
    rows = max(map(int, last_rows.values()), default=0)
    columns = max((sum(c % 32 * 26**at for at, c in enumerate(letters[::-1])) for letters in last_rows), default=0)
    if rows * columns > limits.MAX_SHEET_CELLS:
        raise DataError(
            f"the sheet reaches row {rows:,} and column {columns:,}; "
            f"the limit is {limits.MAX_SHEET_CELLS:,} cells, empty ones included",
            "delete any stray cell far from the table (Ctrl+End finds it), or save the table as CSV",
        )
    if b"f>" in xml and (found := UNCALCULATED.search(xml)):
        place = f"cell {(cell[1] + cell[2]).decode()}" if (cell := FILLED.match(found[0])) else "a cell"
        raise DataError(f"{place} has a formula but no result", SAVE_AGAIN)
