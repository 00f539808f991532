"""Excel output, a row at a time."""

import math
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.worksheet import Worksheet

from churngate.errors import SettingsError

EXCEL_ROWS = 1_048_575
EXCEL_CELL_LENGTH = 32_767
EXCEL_DIGITS = 15
HINT = "end --output in .csv or .parquet instead"


class _RoundTripFloat(float):
    """XlsxWriter formats numbers to 16 digits, and a float can need 17 to come back the same."""

    def __format__(self, spec: str) -> str:
        return repr(float(self))


def _write(sheet: Worksheet, row: int, column: int, value: Any) -> None:
    if pd.isna(value) is True:
        return
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, int) and abs(value) < 10**EXCEL_DIGITS:
        sheet.write_number(row, column, value)
    elif isinstance(value, float) and math.isfinite(value):
        sheet.write_number(row, column, _RoundTripFloat(value))
    elif isinstance(value, datetime) and value.tzinfo is None and value.year > 1900:
        sheet.write_datetime(row, column, value)
    elif len(text := str(value)) > EXCEL_CELL_LENGTH:
        raise SettingsError(f"row {row:,} has a text over Excel's {EXCEL_CELL_LENGTH:,} characters", HINT)
    elif text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would copy such a text into the sheet as markup.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def _within_a_sheet(frames: Iterable[pd.DataFrame]) -> list[pd.DataFrame]:
    taken: list[pd.DataFrame] = []
    for frame in frames:
        taken.append(frame)
        if sum(map(len, taken)) > EXCEL_ROWS:
            raise SettingsError(f"the table has more than the {EXCEL_ROWS:,} rows that a sheet holds", HINT)
    return taken


def write_xlsx(frames: Iterable[pd.DataFrame], path: Path) -> None:
    options = {"constant_memory": True, "tmpdir": path.parent, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    # Writing takes far longer than scoring, so the rows are counted first.
    frames, rows = _within_a_sheet(frames), 0
    try:
        with Workbook(path, options | {"use_zip64": True}) as workbook:
            sheet = workbook.add_worksheet()
            for frame in frames:
                for column, name in enumerate(frame if rows == 0 else ()):
                    _write(sheet, 0, column, str(name))
                for values in zip(*(column.tolist() for _, column in frame.items()), strict=True):
                    rows += 1
                    for column, value in enumerate(values):
                        _write(sheet, rows, column, value)
    except FileCreateError as error:
        raise error.args[0] from None
