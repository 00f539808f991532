"""Find the scoring whose offer bears on each row of a labelled table.

An audit gives an outcome to one scoring at most. Here the question is the other way round, and a miss costs more: a
treated row that is taken for untreated teaches a model the wrong risk. So several rows may share a scoring.
"""

import numpy as np
import pandas as pd

from churngate.model.reading.cells import Indices

# An offer that was made up to this share of the delay before a row's time still bears on its outcome.
_EARLIER = 0.25


def nearest_in_time(rows: pd.DataFrame, scorings: pd.DataFrame, delay: float, *, dated: bool) -> Indices:
    """Return the place of each row's scoring, or -1. Both have a `key` and a `time`, and scorings are in order of time.

    It is the nearest of the row's id, if that is before the outcome was due. With no `delay` to say when that was, it
    must be under half way to the id's next row.

    >>> rows = pd.DataFrame({"key": [7, 7, 7], "time": [0.0, 30.0, 60.0]})
    >>> nearest_in_time(rows, pd.DataFrame({"key": [7], "time": [33.0]}), 30, dated=True).tolist()
    [-1, 0, -1]
    """
    places = np.full(len(rows), -1)
    rows = rows.assign(row=np.arange(len(rows))).dropna(subset="time").sort_values("time", kind="stable")
    # A table of plain dates cannot say more than the day, so an id's last scoring of a day stands for that day.
    is_daily = dated and bool((rows["time"] % 1 == 0).all())
    scored = pd.DataFrame({"key": scorings["key"], "at": np.floor(scorings["time"]) if is_daily else scorings["time"]})
    scored = scored.assign(place=np.arange(len(scored))).drop_duplicates(["key", "at"], keep="last")
    pairs = pd.merge_asof(rows, scored, left_on="time", right_on="at", by="key", direction="nearest")
    later = pairs["at"] - pairs["time"]
    if delay:
        bears = (later >= -_EARLIER * delay) & (later < delay)
    else:
        steps = pairs.groupby("key", sort=False)["time"].diff()
        bears = later.abs() < (steps[steps > 0].median() / 2 if (steps > 0).any() else np.inf)
    places[pairs["row"][bears]] = pairs["place"][bears]
    return places


def by_cells(rows: pd.DataFrame, scorings: pd.DataFrame) -> Indices:
    """For rows with no time: the id's last scoring of the same cells, or else its last of all.

    Both have a `key` and a hash of their `cells`.

    >>> scorings = pd.DataFrame({"key": [7, 7], "cells": [1, 2]})
    >>> by_cells(pd.DataFrame({"key": [7, 7, 8], "cells": [1, 3, 1]}), scorings).tolist()
    [0, 1, -1]
    """
    scorings = scorings.assign(place=np.arange(len(scorings)))
    same, last = (
        rows[on].merge(scorings.drop_duplicates(on, keep="last"), "left", on)["place"]
        for on in (["key", "cells"], ["key"])
    )
    return same.fillna(last).fillna(-1).to_numpy(np.intp)
