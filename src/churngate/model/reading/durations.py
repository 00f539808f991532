"""Read a column of durations, or of times of day, as a number of days."""

import re

import numpy as np
import pandas as pd

from .cells import Dialect, Flags, Floats, canonical_text, distinct

# As Python and pandas write them: "3 days, 4:30:00" and "-1 days +23:00:00". The first sign is that of the days alone.
_WITH_CLOCK = re.compile(r"(?:(-?\d+) days?(?:,? |$))?(?:([-+]?)(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?))?", re.ASCII)
# ISO 8601, as in JSON. Without its T it could be a product code.
_ISO = re.compile(r"(-?)P(?:(-?\d+)D)?T(?=\d)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?", re.ASCII)
_DAY = 86_400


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
    codes, values = distinct(cells)
    texts = [canonical_text(value) for value in values]
    missing = np.array([text in dialect.marks for text in texts], dtype=bool)
    days = np.where(missing, np.nan, [duration_in_days(text) for text in texts])
    return days[codes], (np.isnan(days) & ~missing)[codes]
