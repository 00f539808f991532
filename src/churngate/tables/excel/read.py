"""One sheet of an Excel workbook, by calamine."""

import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import pandas as pd

from churngate.config import Reading
from churngate.errors import ChurngateError, DataError, SettingsError, cause_of, listing, shorten
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.typed import EXACT_IN_FLOAT
from churngate.model.tabular import limits
from churngate.model.tabular.body import data_rows
from churngate.model.tabular.header import find_header
from churngate.model.tabular.names import is_blank
from churngate.model.tabular.preview import Row
from churngate.tables.excel.sheet_xml import SAVE_AGAIN, SAVE_AS_CSV, prepared_sheet
from churngate.tables.sources import detect_format, row_numbers, table_options
from churngate.tables.values import typed_frame

# The parts of a workbook that its cells need, beside the sheet. Pictures and the caches of pivot tables lie deeper.
_COMMON_PART = re.compile(r"[^/]+(/(_rels/)?(?!calcChain)[^/]+)?")
# What calamine may take, beside 20 bytes for each of the file's. A sheet within the limits needs less.
_CHILD_BYTES = 4_000_000_000
_OLD_FORMAT_CHILD_BYTES = 1_000_000_000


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
        if detect_format(path) == "zip":
            content, name = _prepared_xlsx(path, sheet)
            return _sheets(path, content, _CHILD_BYTES, name)[name]
        notes.append("in an .xls file, error cells such as #REF! are read as blank; .xlsx shows them")
        sheets = _sheets(path, path.read_bytes(), _OLD_FORMAT_CHILD_BYTES)
        return sheets[_choose(path, sheets, sheet, sheets.get)]
    except (ChurngateError, MemoryError):
        raise
    except Exception as error:  # The archive and its XML each have their own errors.
        raise DataError(f"{path} cannot be read as an Excel workbook: {cause_of(error)}", SAVE_AGAIN) from None


def _sheets(path: Path, content: bytes, most_bytes: int, *names: str) -> dict[str, list[list[Any]]]:
    """Return the rows of some sheets, or of all."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("child.py")), str(most_bytes + 20 * len(content))]
    done = subprocess.run([*command, *names], input=content, capture_output=True, check=False)
    if done.returncode == 0:
        return pickle.loads(done.stdout)
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode < 0 or re.search("MemoryError|memory allocation", said):
        raise DataError(f"{path} expands to more than there is memory for", f"delete any stray cell, or {SAVE_AS_CSV}")
    if "PasswordError" in said:
        raise DataError(f"{path} is protected by a password", "save a copy without one")
    cause = shorten(said.rpartition("\n")[2].removeprefix("python_calamine."), 300)
    raise DataError(f"{path} cannot be read as an Excel workbook: {cause}", SAVE_AGAIN)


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


def _prepared_xlsx(path: Path, sheet: str | None) -> tuple[bytes, str]:
    """Return a copy with only the sheet to read, once that is found to be within the limits; and the sheet's name."""
    copy = BytesIO()
    with ZipFile(path) as archive, ZipFile(copy, "w") as prepared:
        common = set(filter(_COMMON_PART.fullmatch, archive.namelist()))

        def read(part: str) -> bytes:
            # No more is unpacked than the sizes that the archive states.
            _check_size(path, sum(archive.getinfo(name).file_size for name in common | {part}))
            return archive.read(part)

        links = ElementTree.fromstring(read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): re.sub("^/?(xl/)?", "xl/", link.attrib["Target"]) for link in links}
        sheets = ElementTree.fromstring(read("xl/workbook.xml")).iterfind(".//{*}sheet")
        parts = {s.attrib["name"]: targets[to] for s in sheets for key, to in s.items() if key.endswith("}id") and to}
        name = _choose(path, parts, sheet, lambda name: re.search(rb"[<:](v|is|f)[\s>]", read(parts[name])))
        others = {part: read(part) for part in common - set(parts.values())}
        shared = next((xml for part, xml in others.items() if part.lower() == "xl/sharedstrings.xml"), b"")
        for part, xml in (others | {parts[name]: prepared_sheet(read(parts[name]), shared)}).items():
            prepared.writestr(part, xml)
    return copy.getvalue(), name


def _check_size(path: Path, size: int) -> None:
    if size > limits.MAX_WORKBOOK_BYTES:
        message = f"{path} unpacks to {size / 1e9:.1f} GB; the limit is {limits.MAX_WORKBOOK_BYTES / 1e9:g} GB"
        raise DataError(message, SAVE_AS_CSV)
    limits.check_expansion(str(path), path.stat().st_size, size)
