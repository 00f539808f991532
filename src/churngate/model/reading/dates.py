"""Read dates and times as days since 1970 in UTC, and durations or times of day as numbers of days."""

import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .cells import Dialect, Flags, Floats, canonical_text, distinct

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)\.?"
)
_TIME = r"((?:[T ,:]+\d{1,2}:\d{2}.*)?)"
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d{{1,2}})[-/.](\d{{1,2}}){_TIME}|\d{{4}}-\d{{2}}")
_YEAR_LAST = re.compile(rf"(\d{{1,2}})([-/.])(\d{{1,2}})\2(\d{{4}}|\d{{2}}){_TIME}")
_IN_WORDS = re.compile(
    rf"(?:(\d{{1,2}})[- /]?({MONTH})[- /]?|({MONTH}) (\d{{1,2}}),? )(\d{{4}}|\d{{2}}){_TIME}", re.IGNORECASE
)
# People write UTC+2 for two hours ahead. The slow parser follows POSIX, in which it is two hours behind.
_NAMED_OFFSET = re.compile(r" ?\(?(?:UTC|GMT|Z) ?([-+])(\d{1,2}):?(\d{2})?\)?(?: \(.*\))?$", re.IGNORECASE)
# With nanoseconds in one cell, pandas would hold no cell of the column beyond 2262.
_NANOSECONDS = re.compile(r"(?<=\.\d{6})\d+")
# As Python and pandas write them: "3 days, 4:30:00" and "-1 days +23:00:00". The first sign is that of the days alone.
_WITH_CLOCK = re.compile(r"(?:(-?\d+) days?(?:,? |$))?(?:([-+]?)(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?))?", re.ASCII)
# ISO 8601, as in JSON. Without its T it could be a product code.
_ISO = re.compile(r"(-?)P(?:(-?\d+)D)?T(?=\d)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?", re.ASCII)
_DAY = 86_400


class OrderShown(NamedTuple):
    """The order of day and month that a column's cells prove, and their separator where an order is needed."""

    order: str | None = None
    separator: str | None = None


def looks_like_date(text: str) -> bool:
    """Tell whether a text has the shape of a date."""
    return any(pattern.fullmatch(text) for pattern in (_YEAR_FIRST, _YEAR_LAST, _IN_WORDS))


def has_short_year(text: str) -> bool:
    """Tell whether a date leaves out its century."""
    match = _YEAR_LAST.fullmatch(text) or _IN_WORDS.fullmatch(text)
    return bool(match and len(match.groups()[-2]) == 2)


def possible_orders(text: str) -> set[str]:
    """Return the orders of day and month that a date allows; none where the order makes no difference."""
    match = _YEAR_LAST.fullmatch(text)
    if not match or int(match[1]) == int(match[3]):
        return set()
    return {order for order, month in [("dmy", match[3]), ("mdy", match[1])] if int(month) <= 12}


def order_shown(cells: pd.Series) -> OrderShown:
    """Look for a day past the 12th."""
    separator = None
    for text in map(canonical_text, [] if cells.dtype.kind == "M" else distinct(cells)[1]):
        if orders := possible_orders(text):
            separator = text.lstrip("0123456789")[0]
            if len(orders) == 1:
                return OrderShown(orders.pop(), separator)
    return OrderShown(None, separator)


def read_dates(cells: pd.Series, dialect: Dialect) -> tuple[Floats, Flags]:
    """Return the days, NaN where missing, and which cells are neither a date nor missing."""
    if cells.dtype.kind == "M":
        days, unreadable = _days(pd.to_datetime(cells, utc=True)), np.zeros(len(cells), dtype=bool)
    else:
        days, unreadable = _read(
            cells, dialect, lambda texts: _from_text(texts, dialect.date_order or _proven_order(texts))
        )
    # A mark such as 9999-12-31 must also match where the column is typed, or spells it with a time of day.
    if marks := [mark for mark in dialect.missing if looks_like_date(mark)]:
        days = np.where(np.isin(days, _from_text(marks, dialect.date_order)), np.nan, days)
    return days, unreadable


def _proven_order(texts: list[str]) -> str | None:
    """Return the order that a day past the 12th proves, unless another cell proves the opposite."""
    proven = {min(orders) for orders in map(possible_orders, texts) if len(orders) == 1}
    return proven.pop() if len(proven) == 1 else None


def _from_text(texts: list[str], order: str | None) -> Floats:
    plain = pd.Series([_unambiguous(text, order) for text in texts], dtype=object)
    days = _days(pd.to_datetime(plain, format="ISO8601", utc=True, errors="coerce"))
    # AM, PM and UTC need the slow parser. It would swap a 13th month with its day, so it gets no such date.
    slow = np.isnan(days) & np.array([bool(text and re.search("[a-zA-Z]{2}", text)) for text in plain], dtype=bool)
    if slow.any():
        days[slow] = _days(pd.to_datetime(plain[slow], format="mixed", utc=True, errors="coerce"))
    return days


def _unambiguous(text: str, order: str | None) -> str | None:
    """Rewrite a date with its year first; None where it is no date, or could be either of two."""
    if match := _YEAR_FIRST.fullmatch(text):
        if match[1] is None:
            return text
        year, month, day, clock = match.groups()
    elif match := _YEAR_LAST.fullmatch(text):
        allowed = possible_orders(text)
        if order is None and len(allowed) == 2:
            return None
        day, _, month, year, clock = match.groups()
        if order == "mdy" or (order is None and allowed == {"mdy"}):
            day, month = month, day
    elif match := _IN_WORDS.fullmatch(text):
        day, year, clock = match[1] or match[4], match[5], match[6]
        month = str(_MONTHS.index((match[2] or match[3])[:3].lower()) + 1)
    else:
        return None
    if len(year) == 2:
        year = ("19" if int(year) >= 69 else "20") + year
    if clock:
        clock = _NAMED_OFFSET.sub(lambda zone: f"{zone[1]}{zone[2]:0>2}:{zone[3] or '00'}", clock.lstrip("T ,:"))
        clock = _NANOSECONDS.sub("", clock)
    return f"{year}-{int(month):02}-{int(day):02} {clock}".strip() if int(month) <= 12 else None


def _days(times: pd.Series) -> Floats:
    microseconds = times.dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
    return np.where(np.isnat(microseconds), np.nan, microseconds.astype(np.int64) / 86_400e6)


def today() -> float:
    """Return the present, in days."""
    return time.time() / _DAY


def as_times(days: Floats) -> Any:
    """Return days as pandas times, to the millisecond and no later than Python's last one, in 9999."""
    milliseconds = np.minimum(np.round(days * 86_400e3), 253_402_300_799_999)
    return pd.array(milliseconds.astype("datetime64[ms]").astype("datetime64[us]"))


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


def duration_in_days(text: str) -> float:
    """Return the days that a text spans, or NaN. A bare number is no duration, since its unit is not known.

    >>> [duration_in_days(text) for text in ("1 day, 12:00:00", "-1 days +18:00:00", "P2DT6H", "90")]
    [1.5, -0.25, 2.25, nan]
    """
    if text and (match := _WITH_CLOCK.fullmatch(text)):
        days, sign, *clock = match.groups("0")
        return float(days) + (-1 if sign == "-" else 1) * _part_of_day(*clock)
    if match := _ISO.fullmatch(text):
        sign, days, *clock = match.groups("0")
        return (-1 if sign == "-" else 1) * (float(days) + _part_of_day(*clock))
    return np.nan


def _part_of_day(hours: str, minutes: str, seconds: str) -> float:
    return (3600 * float(hours) + 60 * float(minutes) + float(seconds)) / _DAY


def read_durations(cells: pd.Series, dialect: Dialect) -> tuple[Floats, Flags]:
    """Return the days, NaN where missing, and which cells are neither a duration nor missing."""
    return _read(cells, dialect, lambda texts: np.array([duration_in_days(text) for text in texts]))


def _read(cells: pd.Series, dialect: Dialect, parse: Callable[[list[str]], Floats]) -> tuple[Floats, Flags]:
    """Parse each distinct cell once."""
    codes, values = distinct(cells)
    texts = [canonical_text(value) for value in values]
    missing = np.array([text in dialect.marks for text in texts], dtype=bool)
    days = np.where(missing, np.nan, parse(texts))
    return days[codes], (np.isnan(days) & ~missing)[codes]
