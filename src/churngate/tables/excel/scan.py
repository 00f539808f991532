"""Scan an .xlsx sheet's XML for what calamine, the Excel reader, omits: its size before loading, and error cells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile

from churngate.errors import DataError, shorten
from churngate.tables import limits

CELL = rb"<(?:\w+:)?c\s"
VALUE = rb"<(?:\w+:)?v>"
# An empty element such as <c r="A1" s="2"/> holds only a style, and does not count towards the sheet's size.
FILLED = re.compile(CELL + rb"""[^<>]*?\br=["']([A-Za-z]+)(\d+)["'][^<>]*+(?<!/)>(?!</)""")
SHARED = re.compile(rb"""\bt=["']s["'][^<>]*>\s*""" + VALUE + rb"(\d+)<")
FORMULA = rb"\s*<(?:\w+:)?f\b[^<>]*+(?:(?<=/)>|>[^<]*</[^<>]*>)\s*"
ERROR = re.compile(CELL + rb"""(?=[^<>]*\bt=["']e["'])[^<>]*>(?:""" + FORMULA + rb")?\s*" + VALUE + rb"([^<]*)<")
UNCALCULATED = re.compile(
    CELL + rb"""(?![^<>]*\bt=["']str["'])[^<>]*>""" + FORMULA + rb"(?:<v\s*/>|<v></v>)?\s*</(?:\w+:)?c>"
)


@dataclass
class Scan:
    """The last row and column with a value, and the text of each error cell by its row and column from 0."""

    rows: int = 0
    columns: int = 0
    errors: dict[tuple[int, int], str] = field(default_factory=dict)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters.upper()[:7])))


def _chunks(archive: ZipFile, member: str, tag: bytes) -> Iterator[bytes]:
    """Yield a file of the archive in chunks that end with a closing `tag`."""
    rest = b""
    with archive.open(member) as file:
        while chunk := file.read(4 * limits.MIB):
            rest += chunk
            end = rest.rfind(tag + b">") + len(tag) + 1
            yield rest[:end]
            rest = rest[end:]
    yield rest


def sheet_members(archive: ZipFile) -> dict[str, str]:
    """Return the member of the archive that holds each sheet."""
    unpacked = sum(member.file_size for member in archive.infolist())
    packed = sum(member.compress_size for member in archive.infolist())
    limits.check_unpacked(unpacked, packed, limit=limits.MAX_WORKBOOK_BYTES)
    if "xl/workbook.xml" not in archive.namelist():
        raise DataError(
            f"{archive.filename} is a zip archive, but not an .xlsx workbook",
            "unpack it, or save the sheet as .xlsx or CSV",
        )
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    members = {}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        for key, link in sheet.attrib.items():
            if key.endswith("}id") and link in targets:
                members[sheet.attrib["name"]] = "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
    return members


def has_values(archive: ZipFile, member: str) -> bool:
    return any(re.search(rb"<(?:\w+:)?(?:v|is|f)[\s>]", chunk) for chunk in _chunks(archive, member, b"row"))


def _shared_lengths(archive: ZipFile) -> list[int]:
    if "xl/sharedStrings.xml" not in archive.namelist():
        return []
    chunks = _chunks(archive, "xl/sharedStrings.xml", b"si")
    return [len(text) for chunk in chunks for text in re.split(rb"</(?:\w+:)?si>", chunk)[:-1]]


def scan_sheet(archive: ZipFile, member: str) -> Scan:
    """Refuse a sheet that would not fit in memory, or whose formulas have no results."""
    scan, text_bytes = Scan(), 0
    lengths = _shared_lengths(archive)
    for chunk in _chunks(archive, member, b"row"):
        if cells := FILLED.findall(chunk):
            scan.columns = max(scan.columns, *map(_column_number, {letters for letters, _ in cells}))
            scan.rows = max(scan.rows, *map(int, {digits for _, digits in cells}))
        if scan.rows * scan.columns > limits.MAX_SHEET_CELLS:
            raise DataError(
                f"the sheet reaches row {scan.rows:,} and column {scan.columns:,}; "
                f"the limit is {limits.MAX_SHEET_CELLS:,} cells, empty ones included",
                "delete any stray cell far from the table (Ctrl+End finds it), or save the table as CSV",
            )
        # The file stores a repeated string once, but each cell that uses it gets its own copy in memory.
        text_bytes += sum(lengths[at] for at in map(int, SHARED.findall(chunk)) if at < len(lengths))
        limits.check_unpacked(text_bytes, text_bytes, limit=limits.MAX_WORKBOOK_BYTES)
        if b"f>" in chunk and (found := UNCALCULATED.search(chunk)):
            cell = FILLED.match(found[0])
            raise DataError(
                f"{f'cell {(cell[1] + cell[2]).decode()}' if cell else 'a cell'} has a formula but no result",
                "open the workbook in a spreadsheet program and save it, so that its formulas are calculated",
            )
        for error in ERROR.finditer(chunk) if b'"e"' in chunk or b"'e'" in chunk else ():
            if cell := FILLED.match(error[0]):
                scan.errors[int(cell[2]) - 1, _column_number(cell[1]) - 1] = shorten(error[1].decode())
    return scan
