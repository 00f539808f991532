"""Find each id's last entry. Files are read from the newest back, and only for the ids that they can still tell of."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from churngate.data.splitting.keys import Keys
from churngate.ledger.entries import HELD, from_arrow, no_entries, numbers_of
from churngate.ledger.files import File, Folder
from churngate.ledger.rewriting import standing_last
from churngate.model.reading.cells import Floats, Indices

LAST = (
    "time", "version", "probability", "decision", "action", "unheld", "held", "levels", "chance", "control", "intended",
    "recorded",
)  # fmt: skip


def latest_before(ids: Indices, times: Floats, entry_ids: Indices, entry_times: Floats) -> Indices:
    """Return, for each row, the position of its id's latest earlier entry, or -1. Of equal entries, the last wins.

    Ids are numbered from 0.

    >>> latest_before(np.array([0, 0, 1]), np.array([5.0, 2, 5]), np.array([0, 0, 0]), np.array([2.0, 5, 2]))
    array([ 2, -1, -1])
    """
    if not len(entry_ids):
        return np.full(len(ids), -1)
    ranks, distinct = pd.factorize(np.concatenate([times, entry_times]), sort=True)
    # One number that sorts by id, and then by time.
    places = np.concatenate([ids, entry_ids]).astype(np.int64) * len(distinct) + ranks
    order = np.argsort(places[len(ids) :], kind="stable")
    before = np.searchsorted(places[len(ids) :][order], places[: len(ids)]) - 1
    return np.where((before >= 0) & (entry_ids[order[before]] == ids), order[before], -1)


def last_entries(folder: Folder, files: list[File], keys: Keys, times: Floats, yes_within: float) -> pd.DataFrame:
    """Do the work of `Ledger.last_before`."""
    ids, distinct = pd.factorize(keys)
    index, earliest = pd.Index(distinct), np.full(len(distinct), np.inf)
    np.minimum.at(earliest, ids, times)
    files = [file for file in files if file.start < times.max(initial=-np.inf)]
    entries = _gather(folder, files, index, earliest, np.full(len(index), -np.inf), LAST)
    at = latest_before(ids, times, entries["id"].to_numpy(), entries["time"].to_numpy())
    last: dict[str, Any] = {name: _taken(entries[name], at) for name in LAST if name != "held"}
    held = np.append(pd.Categorical(entries["held"], pd.Index(HELD)).codes, -1)[at]
    last["held"] = pd.Categorical.from_codes(held, pd.Index(HELD))
    del entries
    recent = files if yes_within > 0 else []
    yeses = _gather(folder, recent, index, earliest, earliest - yes_within, ("time", "recorded"), only_yes=True)
    last_yes = _taken(yeses["time"], latest_before(ids, times, yeses["id"].to_numpy(), yeses["time"].to_numpy()))
    return pd.DataFrame(last | {"last_yes": np.where(last_yes >= times - yes_within, last_yes, np.nan)}, copy=False)


def _taken(column: pd.Series, at: Indices) -> Floats:
    return np.append(column.to_numpy(np.float64), np.nan)[at]


def _gather(
    folder: Folder,
    files: list[File],
    index: pd.Index,
    earliest: Floats,
    floor: Floats,
    columns: Iterable[str],
    *,
    only_yes: bool = False,
) -> pd.DataFrame:
    """Return the entries that can be the last before one of an id's times, with those that stand last.

    An id's `floor` rises to its latest entry before its `earliest` time, since no older entry can matter.
    """
    columns = [*columns, "source"]
    found = [from_arrow(no_entries().select(columns)).assign(id=np.empty(0, np.int64))]
    sought, lookup = np.arange(len(index)), index
    for file in files:
        if not len(open_ids := sought[floor[sought] < file.end]):
            break
        # A smaller index is quicker to look in, but takes time to build.
        if len(open_ids) < len(sought) / 2:
            sought, lookup = open_ids, index[open_ids]
        table = folder.read(file, ["key", "time", "decision"] if only_yes else ["key", "time"])
        rows: Any = np.flatnonzero(table["decision"].to_numpy()) if only_yes else np.arange(len(table))
        at = lookup.get_indexer(pd.Index(table["key"].to_numpy()[rows]))
        rows, ids = rows[at >= 0], sought[at[at >= 0]]
        times = numbers_of(table["time"].take(rows))
        np.maximum.at(floor, ids, np.where(times < earliest[ids], times, -np.inf))
        if (matters := times >= floor[ids]).any():
            found.append(from_arrow(folder.read(file, columns).take(rows[matters])).assign(id=ids[matters]))
    entries = pd.concat(found)
    return entries.iloc[standing_last(entries)]
