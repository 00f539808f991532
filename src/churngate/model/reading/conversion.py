"""Give cells the pandas type that a model takes. A cell that does not fit is an error, never a guess."""

import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, pandas_dtype

from ...errors import DataError, shorten
from .cells import Flags, canonical_text, distinct, match_key, read_verbatim
from .columns import Column, examples, read_column
from .dates import as_times
from .typed import EXACT_IN_FLOAT, without_mask

# The texts that `pandas.read_csv` reads as missing.
PANDAS_MARKS = frozenset([
    "", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN", "<NA>", "N/A", "NA",
    "NULL", "NaN", "None", "n/a", "nan", "null",
])  # fmt: skip
# Text whose gaps are NaN, NA and None.
TEXTS = ("str", "string", "object")
# Besides pandas' own types, `date` and `decimal`: any numbers or booleans; a `category` whose levels the model does not
# remember; and values that text cannot stand for, such as lists.
NUMBER, CODES, OPAQUE = "number", "codes", "opaque"
TYPED_HINT = "give the table as Parquet or a DataFrame; given to `adopt` as --data, it fixes the types for text too"

_ZONED = r"(?i):\d\d(?:\.\d+)? ?(?:[AP]M)? ?\(?(?:Z|UTC|GMT|[-+]\d)"
_NOT_UTC = r":\d\d.*[-+]0*:?[1-9]"
_INFINITE = [f"{sign}{word}" for sign in ("", "+", "-") for word in ("inf", "Inf", "INF", "infinity", "Infinity")]


def is_text(cells: pd.Series) -> bool:
    """Tell whether a column holds only text."""
    return infer_dtype(cells) == "string"


def is_boolean(cells: pd.Series) -> bool:
    """Tell whether a column holds only true and false, as words or as values."""
    present = cells.dropna()
    return len(present) > 0 and all(str(cell).lower() in ("true", "false") for cell in present)


def convert(cells: pd.Series, dtype: str, column: Column, marks: frozenset[str]) -> pd.Series:
    """Return the cells in a type. The `marks` are missing."""
    if dtype in (OPAQUE, CODES):
        if cells.dtype == "category" or (dtype == OPAQUE and not is_text(cells)):
            return cells
        what = "a `category` whose levels it does not remember" if dtype == CODES else "values that text cannot hold"
        raise DataError(f'the model takes column "{shorten(column.name)}" as {what}', TYPED_HINT)
    if cells.dtype == "category":
        cells = cells.astype(object)
    if dtype in TEXTS:
        found = read_verbatim(cells, tuple(marks))
        return pd.Series(np.array([*found.names, None], dtype=object)[found.codes], cells.index, dtype)
    if cells.dtype.kind == "O":
        cells = cells.mask(cells.isin([*marks, *column.dialect.missing]))
    if dtype == "decimal":
        return _each(cells, lambda cell: Decimal(str(cell)), object, column)
    if dtype == "date":
        return _times(cells, np.dtype("datetime64[us]"), column).dt.date
    if dtype == NUMBER and is_boolean(cells):
        flags = convert(cells, "boolean", column, marks)
        return flags.astype(np.float64 if flags.hasnans else bool)
    if dtype == NUMBER:
        dtype = "int64"
    target: Any = pandas_dtype(dtype)
    if target.kind == "b":
        flags = _each(cells, lambda cell: bool(["0", "1"].index(match_key(canonical_text(cell)))), "boolean", column)
        return flags if dtype == "boolean" else without_mask(flags)
    if target.kind in "iuf":
        return _numbers(cells, target, column)
    if target.kind == "M":
        return _times(cells, target, column)
    if target.kind == "m":
        return _each(cells, _duration, target, column)
    if isinstance(target, pd.PeriodDtype):
        return _each(cells, lambda cell: pd.Period(str(cell), target.freq), target, column)
    return _each(cells, _interval, target, column)


def _numbers(cells: pd.Series, target: Any, column: Column) -> pd.Series:
    """As in pandas, a gap or a fraction turns integers into floats. No integer is rounded for that."""
    infinite = cells.isin([*_INFINITE, np.inf, -np.inf]).to_numpy()
    values = np.array(read_column(cells.mask(infinite), _plain(column, "number")))
    values[infinite] = [float(cell) for cell in cells[infinite]]
    numbers, present = pd.Series(values, cells.index), values[~np.isnan(values)]
    if target.kind == "f" or infinite.any() or (present != np.round(present)).any():
        return numbers.astype(target) if target.kind == "f" else numbers
    low, high = present.min(initial=0), present.max(initial=0)
    if max(-low, high) >= EXACT_IN_FLOAT:
        numbers = _each(cells.mask(np.isnan(values)), lambda cell: int(Decimal(str(cell))), object, column)
        low, high = numbers.dropna().min(), numbers.dropna().max()
    for dtype in (getattr(target, "numpy_dtype", target), np.dtype(np.int64), np.dtype(np.uint64)):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            whole = numbers.astype(dtype.name.capitalize().replace("Ui", "UI"))
            return without_mask(whole) if isinstance(target, np.dtype) else whole
    return numbers


def _times(cells: pd.Series, target: Any, column: Column) -> pd.Series:
    """An offset says which moment a time is, but not in which zone the model reads its hour and its day."""
    zone = getattr(target, "tz", None)
    if cells.dtype.kind == "M":
        times = pd.to_datetime(cells, utc=True)
        zoned = np.full(len(cells), cells.dt.tz is not None)
        shifted = (cells.dt.tz_localize(None) != times.dt.tz_localize(None)).to_numpy()
    else:
        days: Any = read_column(cells, _plain(column, "date"))
        times, texts = pd.Series(as_times(days), cells.index).dt.tz_localize("UTC"), cells.astype("str")
        zoned, shifted = (texts.str.contains(one).to_numpy(bool, na_value=False) for one in (_ZONED, _NOT_UTC))
    if (wrong := (~zoned if zone else shifted) & times.notna().to_numpy()).any():
        if zone:
            raise _unfit(cells, wrong, column, f"as times in {zone}, and these have no offset", "add their offsets")
        hint = f"write the times as the model learnt them, with no offset; or {TYPED_HINT}"
        raise _unfit(cells, wrong, column, "as times in a zone that is not known, and these have an offset", hint)
    return times.dt.tz_convert(zone).astype(target)


def _duration(cell: Any) -> pd.Timedelta:
    if re.fullmatch(r"[-+\d.e ]+", str(cell)):
        raise ValueError("a bare number has no unit")
    return pd.Timedelta(cell)


def _interval(cell: Any) -> Any:
    opening, *ends, closing = re.findall(r"[][()]|[^][(), ]+", str(cell))
    closed: Any = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}[opening + closing]
    left, right = pd.to_numeric(ends).tolist()
    return pd.Interval(left, right, closed)


def _each(cells: pd.Series, parse: Callable[[Any], Any], dtype: Any, column: Column) -> pd.Series:
    """Read each distinct cell by itself."""
    codes, values = distinct(cells)
    parsed = []
    for code, value in enumerate(values):
        try:
            parsed.append(None if pd.isna(value) else parse(value))
        except (ValueError, LookupError, ArithmeticError, TypeError):
            wanted = "numbers" if dtype is object else dtype
            hint = "correct them, or list them as missing with --missing"
            raise _unfit(cells, codes == code, column, f"as {wanted}, and these are not", hint) from None
    return pd.Series(parsed, dtype=dtype).take(codes).set_axis(cells.index)


def _plain(column: Column, kind: Any) -> Column:
    return replace(column, kind=kind, input_type=None)


def _unfit(cells: pd.Series, where: Flags, column: Column, how: str, hint: str) -> DataError:
    return DataError(f'the model takes column "{shorten(column.name)}" {how}: {examples(cells, where)}', hint)
