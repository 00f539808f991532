"""Compare a scoring with the ledger before it is recorded, since a wrong entry would mislead every later one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from churngate.data.splitting.keys import Keys
from churngate.errors import DataError, listing, pluralize, shorten
from churngate.ledger.entries import Layout, loosely
from churngate.ledger.ledger import Ledger
from churngate.ledger.stamps import NOT_RECORDED
from churngate.model.reading.cells import Flags, Floats
from churngate.model.reading.dates import today
from churngate.progress import warn

# Shorter than a day, so that a daily job whose rows have not changed is still a new scoring each time.
_RERUN_DAYS = 0.5


@dataclass(frozen=True, repr=False)
class Scoring:
    """The rows of one table. `ids` fetches their text, which is seldom needed."""

    keys: Keys
    times: Floats
    layout: Layout
    version: int
    ids: Callable[[], pd.Series]


def time_of_same_scoring(ledger: Ledger, keys: Keys, version: int, probability: Floats, now: float) -> float | None:
    """Return when a version gave the same ids the same probabilities, if that was their last scoring and is recent."""
    recent = ledger.read(["key", "time", "version", "probability", "held", "source"], now - _RERUN_DAYS, now, keys=keys)
    recent = recent[recent["source"] == "predict"]
    last = recent[recent["time"] == recent["time"].max()]
    if len(last) != len(keys) or (last["version"] != version).any():
        return None
    last = last.set_index("key").loc[keys]
    # Where the ledger held a row, its probability may have been moved to agree.
    is_same = np.isclose(last["probability"], probability) | last["held"].isin(["changes", "cooldown"])
    return float(last["time"].iloc[0]) if is_same.all() else None


def check_repeats(scoring: Scoring) -> None:
    """Stop where an id has two rows at one time, of which the ledger could keep only one."""
    if pd.Index(scoring.keys).is_unique:
        return
    if (repeated := pd.DataFrame({"key": scoring.keys, "time": scoring.times}).duplicated().to_numpy()).any():
        ids = scoring.ids()[repeated].unique()
        raise DataError(
            f"the ledger keeps one decision for each id and time, but {pluralize(len(ids), 'id')} in "
            f'"{shorten(scoring.layout.id)}" came more than once: {listing(ids, 3)}',
            f"keep one row for each, name another column with --id, or {NOT_RECORDED}",
        )


def check_spelling(scoring: Scoring, ledger: Ledger, is_new: Flags) -> None:
    """Stop where most new ids are the last scoring's, written another way. A few could be so by chance."""
    if not is_new.any() or (last := ledger.last_scoring(np.inf, ["id", "key"])).empty:
        return
    gone, new = last["id"][~last["key"].isin(scoring.keys)], scoring.ids()[is_new].drop_duplicates()
    loose = loosely(gone)
    # `isin` is many times slower on this much text.
    if not len(alike := new[pd.Index(loose.unique()).get_indexer(pd.Index(loosely(new))) >= 0]):
        return
    recorded = gone[loose == loosely(alike[:1]).iloc[0]].iloc[0]
    found = (
        f"the ledger has {len(alike):,} of {pluralize(len(new), 'new id')} with other leading zeros or letter case, "
        f'such as "{shorten(alike.iloc[0])}" as "{shorten(recorded)}"'
    )
    if len(alike) >= max(2, len(new) / 2):
        raise DataError(found, f"export the ids as text, as they were written before, or {NOT_RECORDED}")
    warn(f"{found}; they are recorded as different ids")


def check_order(scoring: Scoring, ledger: Ledger) -> pd.DataFrame:
    """Stop where a row is older than its id's last scoring, unless the same version is scoring it again.

    Return the `version` and `action` of the entry that each row replaces, or NaN.
    """
    if scoring.layout.dated and (latest := scoring.times.max()) > today() + 366:
        warn(f"{scoring.layout.text(latest)} is over a year ahead; if by mistake, see `churngate erase --since`")
    since = ledger.read(["key", "time", "version", "action", "source"], scoring.times.min(), keys=scoring.keys)
    if (since := since[since["source"] == "predict"]).empty:
        return pd.DataFrame(np.nan, pd.RangeIndex(len(scoring.keys)), ["version", "action"])
    replaced = pd.DataFrame({"key": scoring.keys, "time": scoring.times}).merge(since, "left", ["key", "time"])
    last = since.groupby("key")["time"].max().reindex(scoring.keys).to_numpy()
    if (older := (scoring.times < last) & (replaced["version"] != scoring.version).to_numpy()).any():
        at = int(np.argmax(older))
        own, later = scoring.layout.text(scoring.times[at]), scoring.layout.text(last[at])
        raise DataError(
            f"this scoring is older than the last one in {pluralize(int(older.sum()), 'row')}: "
            f'"{shorten(scoring.ids().iloc[at])}" is at {own}, and the ledger has it at {later}',
            f"leave the older rows out, give a later --at, or {NOT_RECORDED}; "
            f'if the later entries are a mistake, `churngate erase --since "{later}"` removes them',
        )
    return replaced[["version", "action"]]
