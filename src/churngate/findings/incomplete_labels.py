"""Notice rows in which the label decides whether there is a label yet.

That is so where an outcome such as leaving is recorded at once, and its absence only when the period has closed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit
from scipy.stats import binom

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.data.time_column import time_text
from churngate.errors import shorten
from churngate.findings.finding import CHANCE, Finding
from churngate.model.reading.cells import Flags, Floats, Indices, canonical_text, distinct
from churngate.model.reading.columns import Column, cells_of, parse_column

_MOST_VALUES, _MOST_STARTS = 60, 600
_FEWEST_ROWS = 20
_SAMPLE = 200_000
# By how many times the odds of a positive must differ. A column that is not a time may have honest reasons.
_ODDS_IN_TIME, _ODDS_OTHERWISE = 3.0, 20.0
# Under this share of the table, a period may be one odd day, such as a storm that both delays and cancels flights.
# It counts only if the missing labels explain it: filled in, they could bring its odds within so many times the rest's.
_SHORT_PERIOD, _ODDS_EXPLAINED = 0.05, 1.5


@dataclass(frozen=True)
class _Sets:
    """The sets of rows that one column marks out.

    `counts` has a row each for those with no label, the negatives and the positives. `ids` counts the labelled ids.
    """

    counts: Floats
    ids: Floats
    total: Floats


def find_incomplete_labels(dataset: Dataset, _: Settings) -> Iterator[Finding]:
    """Yield a finding for each column that marks out such rows."""
    if len(dataset.unlabelled) < _FEWEST_ROWS:
        return
    frame, time, features = pd.concat([dataset.frame, dataset.unlabelled]), dataset.time, dataset.features
    labels = np.append(dataset.labels, np.full(len(dataset.unlabelled), np.nan))
    at = np.arange(0, len(frame), max(1, len(frame) // _SAMPLE))
    dates = [*filter(None, [time]), *(column for column in features if column.kind == "date")]
    all_times = {column: parse_column(cells_of(frame, column.name), column)[0] for column in dates}
    # Periods with no label at all are plainly still to come, and so are the rows within the label delay.
    for times in all_times.values():
        at = at[~(times[at] > np.nanmax(times, initial=-np.inf, where=~np.isnan(labels)))]
    labels, id_name = labels[at], dataset.contract.id
    ids = pd.factorize(frame[id_name].iloc[at], use_na_sentinel=False)[0] if id_name else at
    chance = CHANCE / len({*dates, *features})
    for column, times in all_times.items():
        if not (known := ~np.isnan(times[at])).any():
            continue
        when = times[at][known]
        starts = np.unique(np.quantile(when, np.linspace(0, 1, _MOST_STARTS), method="lower"))
        sets = _from_each_start(starts.searchsorted(when, side="right") - 1, labels[known], ids[known])
        is_short = sets.counts.sum(axis=0) < _SHORT_PERIOD * len(when)
        if found := _biased(sets, _ODDS_IN_TIME, chance, is_short):
            start = starts[found[0]]
            delay = math.ceil(np.nanmax(times) - times[times < start].max())
            flags = "" if column == time else f'--time "{shorten(column.name)}" '
            unit = "d" if column.kind == "date" else ""
            message = f'from {time_text(start, column)} on, by column "{shorten(column.name)}", {found[1]}'
            yield _finding(column, message, f"add {flags}--label-delay {delay}{unit}, or as long as an outcome takes")
    for column in (column for column in features if column not in dates):
        codes, values = distinct(cells_of(frame, column.name).iloc[at])
        if len(values) <= _MOST_VALUES and (found := _biased(_by_bin(codes, labels, ids), _ODDS_OTHERWISE, chance)):
            value = shorten(canonical_text(values[found[0]]))
            message = f'where column "{shorten(column.name)}" is "{value}", {found[1]}'
            yield _finding(column, message, "empty all of those rows' labels until they are complete")


def _finding(column: Column, message: str, remedy: str) -> Finding:
    problem = "the labels look incomplete"
    return Finding("incomplete", (column.name,), message, "critical", problem=problem, remedy=remedy)


def _by_bin(bins: Indices, labels: Floats, ids: Indices) -> _Sets:
    counts = np.array([np.bincount(bins, members) for members in (np.isnan(labels), labels == 0, labels == 1)], float)
    width = counts.shape[1]
    pairs = np.unique((ids.astype(np.int64) * width + bins)[~np.isnan(labels)])
    return _Sets(counts, np.bincount(pairs % width, minlength=width).astype(np.float64), counts.sum(axis=1))


def _from_each_start(bins: Indices, labels: Floats, ids: Indices) -> _Sets:
    """Return, for each period, the rows from it on. An id is among them if its last labelled row is."""
    periods, labelled = _by_bin(bins, labels, ids), ~np.isnan(labels)
    last = pd.Series(bins[labelled]).groupby(ids[labelled]).max().to_numpy(np.int64)
    counts = np.vstack([periods.counts, np.bincount(last, minlength=len(periods.ids))])
    later = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1]
    return _Sets(later[:3], later[3], periods.total)


def _biased(sets: _Sets, odds: float, chance: float, is_short: Flags | bool = False) -> tuple[int, str] | None:
    """Find the set that lacks far more labels than the rest, and whose labels most surely differ.

    An id's rows count as one observation, and `chance` is shared among all the sets.
    """
    sides = np.stack([sets.counts, sets.total[:, None] - sets.counts])
    lacking, labelled = sides[:, 0] / np.maximum(sides.sum(axis=1), 1), sides[:, 1] + sides[:, 2]
    rate = (sides[:, 2] + 0.5) / (labelled + 1)
    # The share of the class that the set has too much of, there and in the rest.
    inside, rest = np.where(rate[0] > rate[1], rate, 1 - rate)
    size = np.ceil(1 / (1 / np.maximum(sets.ids, 1) + 1 / np.maximum(labelled[1], 1)))
    tail = binom.sf(np.round(inside * size) - 1, size, rest)
    suspect = (lacking[0] > lacking[1] + 0.2) & (labelled.min(axis=0) >= _FEWEST_ROWS) & (tail < chance / len(tail))
    suspect &= logit(inside) - logit(rest) > np.log(np.where(is_short, _ODDS_OTHERWISE, odds))
    suspect &= ~(is_short & (logit(inside * (1 - lacking[0])) - logit(rest) > np.log(_ODDS_EXPLAINED)))
    if not suspect.any():
        return None
    at = int(np.argmax(np.where(suspect, (inside - rest) * np.sqrt(size / (rest * (1 - rest))), 0)))
    return at, (
        f"{lacking[0, at]:.0%} of the rows have no label, and {rate[0, at]:.0%} of the others are positive, "
        f"against {rate[1, at]:.0%} in the rest of the table"
    )
