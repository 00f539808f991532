"""Read a column of dates or times, as days since 1970 in UTC."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .cells import Dialect, Flags, Floats, canonical_text, distinct

_TIME = r"((?:[T ,]+\d{1,2}:\d{2}.*)?)"
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d{{1,2}})[-/.](\d{{1,2}}){_TIME}|\d{{4}}-\d{{2}}")
_YEAR_LAST = re.compile(rf"(\d{{1,2}})([-/.])(\d{{1,2}})\2(\d{{4}}|\d{{2}}){_TIME}")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_IN_WORDS = re.compile(rf"(?:\d{{1,2}}[- ]{_MONTH}[- ]|{_MONTH} \d{{1,2}},? )(?:\d{{4}}|\d{{2}}){_TIME}", re.IGNORECASE)


def looks_like_date(text: str) -> bool:
    """Tell whether a text has the shape of a date."""
    return any(pattern.fullmatch(text) for pattern in (_YEAR_FIRST, _YEAR_LAST, _IN_WORDS))


def possible_orders(text: str) -> set[str]:
    """Return the orders of day and month that a date allows; none where the order makes no difference."""
    match = _YEAR_LAST.fullmatch(text)
    if not match or int(match[1]) == int(match[3]):
        return set()
    return {order for order, month in [("dmy", match[3]), ("mdy", match[1])] if int(month) <= 12}


def read_dates(cells: pd.Series, dialect: Dialect) -> tuple[Floats, Flags]:
    """Return the days, NaN where missing, and which cells are neither a date nor missing."""
    if cells.dtype.kind == "M":
        return _days(pd.to_datetime(cells, utc=True)), np.zeros(len(cells), dtype=bool)
    codes, values = distinct(cells)
    texts = [canonical_text(value) for value in values]
    missing = np.array([text in dialect.marks for text in texts], dtype=bool)
    plain = pd.Series([_unambiguous(text, dialect.date_order) for text in texts], dtype=object)
    days = _days(pd.to_datetime(plain, format="ISO8601", utc=True, errors="coerce"))
    # Month names and AM/PM need the slow parser. It would swap a 13th month with its day, so it gets no such date.
    slow = np.isnan(days) & np.array([bool(text and re.search("[a-zA-Z]{2}", text)) for text in plain], dtype=bool)
    if slow.any():
        days[slow] = _days(pd.to_datetime(plain[slow], format="mixed", utc=True, errors="coerce"))
    days[missing] = np.nan
    return days[codes], (np.isnan(days) & ~missing)[codes]


def _unambiguous(text: str, order: str | None) -> str | None:
    """Rewrite a date with its year first; None where it is no date, or could be either of two."""
    if match := _YEAR_FIRST.fullmatch(text):
        if match[1] is None:
            return text
        year, month, day, time = match.groups()
    elif match := _YEAR_LAST.fullmatch(text):
        allowed = possible_orders(text)
        if order is None and len(allowed) == 2:
            return None
        day, _, month, year, time = match.groups()
        if order == "mdy" or (order is None and allowed == {"mdy"}):
            day, month = month, day
        if len(year) == 2:
            year = ("19" if int(year) >= 69 else "20") + year
    else:
        return text if _IN_WORDS.fullmatch(text) else None
    return f"{year}-{int(month):02}-{int(day):02} {time.lstrip('T ,')}".strip() if int(month) <= 12 else None


def _days(times: pd.Series) -> Floats:
    microseconds = times.dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
    return np.where(np.isnat(microseconds), np.nan, microseconds.astype(np.int64) / 86_400e6)


def as_times(days: Floats) -> Any:
    """Return days as pandas times."""
    return pd.to_datetime(days * 86_400, unit="s").round("ms").array


def date_parts(days: Floats) -> list[Floats]:
    """Return the features of a date: its day number, month, weekday, weekend, hour and season."""
    whole = np.floor(days)
    months = np.nan_to_num(whole).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
    month = np.where(np.isnan(days), np.nan, months)
    weekday = (whole + 3) % 7
    season = month * (np.pi / 6)
    return [
        days,
        month,
        weekday,
        np.floor(weekday / 5),
        np.round((days - whole) * 24, 4),
        np.sin(season),
        np.cos(season),
    ]
