"""Labels take time: leave out the rows that are too young to have one, and notice a period that is partly labelled."""

import math
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import logit

from churngate.errors import SettingsError, shorten
from churngate.model.reading.cells import Floats, Indices, canonical_text, distinct
from churngate.model.reading.columns import Column, cells_of, parse_column

_DAYS = {"h": 1 / 24, "d": 1.0, "w": 7.0}
_MOST_PERIODS = 60
_FEWEST_ROWS = 20
_SAMPLE = 200_000
# By how many times the odds of a positive must differ. A column that is not a time may have honest reasons.
_ODDS_IN_TIME, _ODDS_OTHERWISE = 3.0, 20.0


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


def partly_labelled(
    frame: pd.DataFrame, labels: Floats, time: Column | None, features: Iterable[Column]
) -> tuple[str, str] | None:
    """Return a message and a hint if, in some period, whether a row has a label depends on the label.

    That is so where an outcome such as leaving is recorded at once, and its absence only when the period has closed.
    """
    if np.isnan(labels).sum() < _FEWEST_ROWS:
        return None
    every = max(1, len(frame) // _SAMPLE)
    frame, labels = frame.iloc[::every], labels[::every]
    in_time = [*filter(None, [time]), *(column for column in features if column.kind == "date")]
    for column in in_time:
        times = parse_column(cells_of(frame, column.name), column)[0]
        # Periods with no label at all are plainly still to come.
        if not (usable := times <= np.nanmax(times, initial=-np.inf, where=~np.isnan(labels))).any():
            continue
        starts = np.unique(np.quantile(times[usable], np.linspace(0, 1, 10 * _MOST_PERIODS), method="lower"))
        counts = _counts(starts.searchsorted(times[usable], side="right") - 1, labels[usable])
        if found := _biased(np.cumsum(counts[:, ::-1], axis=1)[:, ::-1], counts.sum(axis=1), _ODDS_IN_TIME):
            start = starts[found[0]]
            delay = math.ceil(np.nanmax(times) - times[times < start].max())
            flags = "" if column == time else f'--time "{shorten(column.name)}" '
            return (
                f'from {time_text(start, column)} on, by column "{shorten(column.name)}", {found[1]}',
                f"add {flags}--label-delay {delay}{'d' * (column.kind == 'date')}, or as long as an outcome takes",
            )
    for column in (column for column in features if column not in in_time):
        codes, values = distinct(cells_of(frame, column.name))
        if len(values) <= _MOST_PERIODS:
            counts = _counts(codes, labels)
            if found := _biased(counts, counts.sum(axis=1), _ODDS_OTHERWISE):
                value = shorten(canonical_text(values[found[0]]))
                return (
                    f'where column "{shorten(column.name)}" is "{value}", {found[1]}',
                    "empty all of those rows' labels until they are complete; if they are, add --redraft",
                )
    return None


def _counts(bins: Indices, labels: Floats) -> Floats:
    """Return each bin's rows with no label, negative rows and positive rows."""
    return np.array([np.bincount(bins, members) for members in (np.isnan(labels), labels == 0, labels == 1)])


def _biased(inside: Floats, total: Floats, odds: float) -> tuple[int, str] | None:
    """Find the set of rows that lacks far more labels than the rest, and whose labels most surely differ."""
    sets = np.stack([inside, total[:, None] - inside])
    lacking, labelled = sets[:, 0] / np.maximum(sets.sum(axis=1), 1), sets[:, 1] + sets[:, 2]
    rate = (sets[:, 2] + 0.5) / (labelled + 1)
    overall = total[2] / (total[1] + total[2])
    z = np.abs(rate[0] - rate[1]) / np.sqrt(overall * (1 - overall) * (1 / np.maximum(labelled, 1)).sum(axis=0) + 1e-12)
    suspect = (lacking[0] > lacking[1] + 0.2) & (labelled.min(axis=0) >= _FEWEST_ROWS) & (z > 5)
    suspect &= np.abs(logit(rate[0]) - logit(rate[1])) > np.log(odds)
    if not suspect.any():
        return None
    at = int(np.argmax(np.where(suspect, z, 0)))
    return at, (
        f"{lacking[0, at]:.0%} of the rows have no label, and {rate[0, at]:.0%} of the others are positive, "
        f"against {rate[1, at]:.0%} in the rest of the table"
    )
