"""Read a column of numbers, however it arrives."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Dialect, Flags, Floats, as_text

CURRENCY = "$€£¥₹"
# Apart from infinity, so that `--missing inf` does not also excuse words.
_UNREADABLE = np.finfo(np.float64).max


def read_numbers(cells: pd.Series, dialect: Dialect) -> tuple[Floats, Flags]:
    """Return the numbers, NaN where missing, and which cells are neither a number nor missing."""
    if (dtype := cells.dtype).kind in "biuf":
        # Only pandas' nullable types need to be told what stands for a gap, and that costs more than reading one row.
        is_plain = isinstance(dtype, np.dtype)
        values = (
            cells.values.astype(np.float64, copy=False) if is_plain else cells.to_numpy(np.float64, na_value=np.nan)
        )
    elif isinstance(dtype, pd.CategoricalDtype):
        values = _from_objects(cells.astype(object), dialect)
    elif dtype == np.object_:
        values = _from_objects(cells, dialect)
    else:
        values = _from_text(as_text(cells), dialect)
    for mark in dialect.missing:
        # A mark such as -999 or inf must also match where the column is typed.
        with suppress(ValueError):
            values = np.where(values == float(mark), np.nan, values)
    unreadable = np.isinf(values) | (values == _UNREADABLE)
    return np.where(unreadable, np.nan, values), unreadable


def _from_objects(cells: pd.Series, dialect: Dialect) -> Floats:
    """Read a mixed column, in which only the text is subject to the dialect."""
    objects = cells.to_numpy()
    is_text = np.array([isinstance(cell, str) for cell in objects], dtype=bool)
    values = np.empty(len(objects))
    values[~is_text] = [_from_object(cell) for cell in objects[~is_text]]
    if is_text.any():
        values[is_text] = _from_text(pa.array(objects[is_text], pa.large_string()), dialect)
    return values


def _from_object(cell: Any) -> float:
    try:
        return np.nan if pd.isna(cell) else float(cell)
    except (TypeError, ValueError, OverflowError):
        return _UNREADABLE


def _cast(text: Any) -> Floats:
    return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)


def _from_text(text: Any, dialect: Dialect) -> Floats:
    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.is_in(text, pa.array(list(dialect.marks), text.type)), None, text)
    decimal = dialect.decimal or ("," if dialect.thousands == "." else ".")
    if decimal == "." and not dialect.thousands:
        with suppress(pa.ArrowInvalid):
            return _cast(text)

    def replace(pattern: str, by: str) -> Any:
        return pc.replace_substring_regex(text, pattern, by)

    text = replace(rf"^([-+(\x{{2212}}]?)[{CURRENCY}]\pZ?|\pZ?[{CURRENCY}]$", r"\1")
    text = replace(r"^\x{2212}(.*)$|^\((.*)\)$", r"-\1\2")
    percent = pc.fill_null(pc.ends_with(text, "%"), False).to_numpy(zero_copy_only=False)
    text = replace(r"\pZ?%$", "")
    whole, point = r"\d+", re.escape(decimal)
    group = {" ": r"\pZ", "'": r"['\x{2019}]", ",": ",", ".": r"\."}.get(dialect.thousands or "")
    if group:
        whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
    valid = pc.match_substring_regex(text, rf"^[-+]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?$|^[-+]?(?i:inf)$")
    text = replace(group, "") if group else text
    values = _cast(pc.if_else(valid, replace(point, "."), None))
    readable = pc.fill_null(valid, True).to_numpy(zero_copy_only=False)
    values = np.where(percent, values / 100, values)
    if (percent := percent & readable).any():
        # Beside 5%, 0.12 is twelve percent. But 12 could be that too, or twelve hundred.
        readable = readable & (percent | ~(np.abs(values) > max(1, 2 * np.abs(values[percent]).max())))
    return np.where(readable, values, _UNREADABLE)


def number_hint(cells: list[str], dialect: Dialect) -> str | None:
    """Name the flag that would make numbers of these cells, where one would."""
    bare = [cell.strip().strip(CURRENCY + "%()+- \u00a0") for cell in cells]
    if not all(re.search(r"\d\D|,\d", cell) for cell in bare):
        return None
    if dialect.decimal == "," and all(re.fullmatch(r"\d*\.\d+", cell) for cell in bare):
        return "they have decimal points, but --decimal , is set; if they separate thousands, add --thousands ."
    for pattern, hint in [
        (
            r"\d{1,3},\d{3}",
            "add --thousands , if 1,234 is over a thousand, or --decimal , if it is under two",
        ),
        (r"\d{1,3}(,\d{2,3})*,\d{3}(\.\d+)?", "they have thousands separators: add --thousands ,"),
        (r"\d*,\d+([eE][-+]?\d+)?", "they have decimal commas: add --decimal ,"),
        (r"\d{1,3}(\.\d{3})*(,\d+)?", "they are written as in 1.234,5: add --decimal , --thousands ."),
        (r"\d{1,3}(\s\d{3})*(\.\d+)?", 'they have spaces between the thousands: add --thousands " "'),
        (r"\d{1,3}(\s\d{3})*(,\d+)?", 'they are written as in 1 234,5: add --decimal , --thousands " "'),
        (
            r"\d{1,3}(['\u2019]\d{3})*(\.\d+)?",
            'they have apostrophes between the thousands: add --thousands "\'"',
        ),
    ]:
        if all(re.fullmatch(pattern, cell) for cell in bare):
            return hint
    return None
