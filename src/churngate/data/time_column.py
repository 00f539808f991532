"""The time column: how long a label takes, which rows are too young for one, and whether ids come back."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from churngate.data.placeholders import usual_range
from churngate.errors import DataError, SettingsError, listing, shorten
from churngate.model.reading.cells import Floats
from churngate.model.reading.columns import Column, Rows, examples, parse_column
from churngate.model.reading.dates import today

_DAYS = {"h": 1 / 24, "d": 1.0, "w": 7.0}


def parse_delay(text: str | None, time: Column | None, key: str = "label_delay") -> float:
    """Return the setting `key`, a length of time, in the time column's own unit, which for dates is days.

    >>> parse_delay("2w", Column("day", "date"))
    14.0
    """
    if text is None:
        return 0.0
    if time is None:
        raise SettingsError(f"{key} needs a time column", "add --time COL")
    amount, unit = re.findall(r"([\d.]+)\s*(\w?)", text)[0]
    if time.kind == "date" and not unit:
        raise SettingsError(f'{key} needs a unit, since "{shorten(time.name)}" holds dates', f"write {amount}d")
    if time.kind != "date" and unit:
        raise SettingsError(
            f'{key} cannot have a unit, since "{shorten(time.name)}" holds numbers',
            "give it as a number on that column's own scale",
        )
    return float(amount) * _DAYS.get(unit, 1.0)


def time_text(value: float, time: Column) -> str:
    """Return a time as a person would write it."""
    if time.kind != "date":
        return f"{value:.10g}"
    return str(np.datetime64(round(value * 86_400), "s")).removesuffix("T00:00:00").replace("T", " ")


def without_young(cells: pd.Series, time: Column, labels: Floats, delay: float, notes: list[str]) -> Floats:
    """Return the labels without those of the rows that are within `delay` of the table's newest time."""
    times = parse_column(cells, time)[0]
    last = np.nanmax(times, initial=-np.inf) - delay
    kept = np.where(times > last, np.nan, labels)
    if np.isnan(kept).all():
        raise DataError("no labelled row is older than --label-delay", "check the delay, or add older rows")
    if young := int((np.isnan(kept) & ~np.isnan(labels)).sum()):
        notes.append(f"{young:,} rows after {time_text(last, time)} are too young to have an outcome, and are left out")
    return kept


def repeated_id_notes(
    frame: pd.DataFrame, id_name: str | None, rows: Rows, time: Column | None, features: Sequence[Column]
) -> list[str]:
    """Say so where the same ids come back at other times, as in monthly snapshots."""
    when = time or next((column for column in features if column.kind == "date"), None)
    if not (id_name and when):
        return []
    spans = pd.Series(rows.numbers(when)).groupby(pd.factorize(frame[id_name])[0]).agg(["min", "max"])
    if not (repeated := int((spans["max"] > spans["min"]).sum())):
        return []
    found = f'{repeated:,} of {len(spans):,} ids have rows at several times of "{shorten(when.name)}"'
    if time:
        return [f"{found}, so the gate judges later rows of ids that were learnt from, not ids never seen"]
    return [f'{found}. If the rows arrive in that order, add --time "{shorten(when.name)}"']


def check_times(cells: pd.Series, time: Column, rows: Rows) -> None:
    """Stop unless every row has a time that could be real."""
    if time.kind == "category":
        raise DataError(f'the time column "{shorten(time.name)}" holds neither dates nor numbers: {listing(cells[:3])}')
    if (missing := rows.is_missing(time)).any():
        raise DataError(
            f'the time column "{shorten(time.name)}" is missing in {missing.sum():,} rows: {examples(cells, missing)}',
            "fill them in or leave those rows out",
        )
    times = rows.numbers(time)
    # Such rows would be the newest for good, so that no later row ever counted as new.
    if time.kind == "date" and (usual := usual_range(times)) and (far := times > max(usual[1], today())).any():
        raise DataError(
            f'the time column "{shorten(time.name)}" is far in the future in {far.sum():,} rows: '
            + examples(cells, far),
            "give them their real times or leave those rows out",
        )
