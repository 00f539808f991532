"""Labels take time: read how long they take, and write times as people do."""

import re

import numpy as np

from churngate.errors import SettingsError, shorten
from churngate.model.reading.columns import Column

_DAYS = {"h": 1 / 24, "d": 1.0, "w": 7.0}


def parse_delay(text: str | None, time: Column | None) -> float:
    """Return `--label-delay` in the time column's own unit, which for dates is days.

    >>> parse_delay("2w", Column("day", "date"))
    14.0
    """
    if text is None:
        return 0.0
    if time is None:
        raise SettingsError("label_delay needs a time column", "add --time COL")
    amount, unit = re.findall(r"([\d.]+)\s*(\w?)", text)[0]
    if time.kind == "date" and not unit:
        raise SettingsError(f'label_delay needs a unit, since "{shorten(time.name)}" holds dates', f"write {amount}d")
    if time.kind != "date" and unit:
        raise SettingsError(
            f'label_delay cannot have a unit, since "{shorten(time.name)}" holds numbers',
            "give it as a number on that column's own scale",
        )
    return float(amount) * _DAYS.get(unit, 1.0)


def time_text(value: float, time: Column) -> str:
    """Return a time as a person would write it."""
    if time.kind != "date":
        return f"{value:.10g}"
    return str(np.datetime64(round(value * 86_400), "s")).removesuffix("T00:00:00").replace("T", " ")
