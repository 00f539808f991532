"""Join outcomes to scorings. Each outcome goes to one scoring at most, and never to one made after it was known.

A row of outcomes means what a row of the training table does: what became of this id, in the `delay` after its time.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from churngate.auditing.periods import Periods
from churngate.data.time_column import time_text
from churngate.errors import DataError, listing, pluralize
from churngate.model.reading.cells import Floats, id_keys

# A row may be this share of the delay away from a scoring. Further off, its outcome is that of another stretch of time.
_NEAR = 0.25
# Where more of the ids than this are scored in several periods, the ledger is a panel.
_RECURRING = 0.05
_COLUMNS = ["key", "time", "label", "count", "outcome_time", "line", "treated"]


@dataclass(frozen=True, repr=False)
class Timing:
    """How long an outcome takes, and the `latest` time at which the table can have been written."""

    periods: Periods
    delay: float
    latest: float

    def text(self, time: float) -> str:
        """Write a time to the day."""
        clock = self.periods.clock
        return time_text(np.floor(time) if clock.kind == "date" else time, clock)

    def span(self, times: pd.Series) -> str:
        """Write the first and the last of some times."""
        return " to ".join(dict.fromkeys(map(self.text, (times.min(), times.max()))))


def join(scorings: pd.DataFrame, outcomes: pd.DataFrame, timing: Timing, notes: list[str]) -> pd.DataFrame:
    """Return the `key` and `time` of each scoring that has an outcome, with the columns of that outcome."""
    joined = (_by_time if "time" in outcomes else _by_id)(scorings, outcomes, timing, notes)
    return joined.dropna(subset="label").filter(_COLUMNS)


def check_ids(keys: pd.Series, outcomes: pd.DataFrame, read: Callable[[], pd.DataFrame], notes: list[str]) -> None:
    """Stop where no id matches, and say where some are written another way. `read` gets each `key` and `id`."""
    is_matched, is_scored = keys.isin(outcomes["key"]), outcomes["key"].isin(keys)
    if is_matched.all() or is_scored.all():
        return
    entries = read().dropna().drop_duplicates("key")
    ours, theirs = entries["id"][~entries["key"].isin(outcomes["key"])], outcomes["id"][~is_scored].drop_duplicates()
    pairs = pd.merge(*(pd.DataFrame({"loose": _loose(one), "id": one}) for one in (ours, theirs)), on="loose")
    hint = "export the ids as they were scored: a spreadsheet drops leading zeros, and rounds long numbers"
    if len(pairs):
        fault = (
            f"the outcomes seem to write {pluralize(len(pairs), 'id')} another way than the ledger, "
            f"as {listing(pairs['id_y'][:1])} for {listing(pairs['id_x'][:1])}"
        )
        if len(pairs) > outcomes["key"][is_scored].nunique():
            raise DataError(fault, hint)
        notes.append(f"{fault}, so those are not joined; {hint}")
    elif not is_matched.any():
        raise DataError(
            f"no id of the outcomes is in the ledger: they have {listing(theirs, 3)}, "
            f"and it has {listing(ours, 3) or 'only rows that were served with no id'}",
            f"name a table with the outcomes of the rows that were scored, and {hint}",
        )


def _loose(ids: pd.Series) -> pd.Series:
    """Return ids without what a spreadsheet or another export changes."""
    return id_keys(ids.astype("str")).str.upper().str.replace(r"[\s,.'_-]", "", regex=True).str.lstrip("0")


def _by_time(scorings: pd.DataFrame, outcomes: pd.DataFrame, timing: Timing, notes: list[str]) -> pd.DataFrame:
    """Pair a scoring and a row of its id where each is the other's nearest, and they are near enough."""
    rows = outcomes.rename(columns={"time": "outcome_time"}).sort_values("outcome_time", kind="stable")
    # A table of plain dates cannot say more than the day, so an id's last scoring of a day stands for that day.
    is_daily = timing.periods.clock.kind == "date" and bool((rows["outcome_time"] % 1 == 0).all())
    scored = scorings.sort_values("time", kind="stable")
    scored = scored.assign(at=np.floor(scored["time"]) if is_daily else scored["time"])
    scored = scored.drop_duplicates(["key", "at"], keep="last")
    pairs = pd.merge_asof(
        scored, rows.drop(columns="id"), left_on="at", right_on="outcome_time", by="key", direction="nearest"
    ).dropna(subset="outcome_time")
    pairs = pairs.assign(gap=(pairs["outcome_time"] - pairs["at"]).abs())
    pairs = pairs.sort_values("gap", kind="stable").drop_duplicates(["key", "outcome_time"])
    spacing = _spacing(rows, "outcome_time") or _spacing(scored, "at") or np.inf
    # With no delay an outcome is known at its row's time, so only a later row will do.
    is_near = pairs["gap"] <= _NEAR * timing.delay if timing.delay else pairs["outcome_time"] >= pairs["at"]
    is_own = pairs["gap"] < spacing / 2
    if not len(near := pairs[is_near & is_own]):
        _explain_no_time(scored["at"], rows["outcome_time"], spacing, timing, notes)
    elif far := int(pairs["label"][is_own & ~is_near].count()):
        why = "too far in time from the scoring" if timing.delay else "known before the scoring, with no --label-delay"
        notes.append(f"left out {pluralize(far, 'outcome')} as {why}")
    if inexact := int((near["gap"] > 0).sum()):
        notes.append(
            f"{inexact:,} of the {len(near):,} rows that were joined have another time than their scoring, "
            f"by {near['gap'].max():.3g}{' days' if timing.periods.clock.kind == 'date' else ''} at most"
        )
    return _without_young(near, rows["outcome_time"].to_numpy(), timing, notes)


def _spacing(rows: pd.DataFrame, time: str) -> float | None:
    """Return the usual time from one of an id's rows to its next. They must be in order."""
    gaps = rows.groupby("key", sort=False)[time].diff().dropna()
    return float(gaps.median()) if len(gaps) else None


def _explain_no_time(scored: pd.Series, rows: pd.Series, spacing: float, timing: Timing, notes: list[str]) -> None:
    """A history that has yet to reach the first scoring is no fault. Any other table that matches nothing is."""
    found = f"the outcomes are for {timing.span(rows)}, and the ledger's scorings for {timing.span(scored)}"
    if scored.min() - rows.max() >= spacing / 2:
        notes.append(f"{found}, so none of them has arrived")
        return
    hint = "give each outcome the time of its scoring, and not the day on which it became known"
    if not timing.delay:
        hint += "; a row from a little before its scoring counts only if --label-delay says that it was still open"
    raise DataError(f"the ids match, but no time does: {found}", hint)


def _without_young(pairs: pd.DataFrame, times: Floats, timing: Timing, notes: list[str]) -> pd.DataFrame:
    """Leave out the rows whose no may mean "not yet".

    As in a retrain, a history ends at its newest time. A table that spans less than the delay is no history, but the
    outcomes of a scoring or two, so it is as old as its file.
    """
    end = times.max() if np.ptp(times) >= timing.delay else timing.latest
    is_young = (pairs["outcome_time"] > end - timing.delay) & pairs["label"].notna()
    if young := int(is_young.sum()):
        notes.append(
            f"left out {pluralize(young, 'outcome')} after {timing.text(end - timing.delay)} as too young to be final; "
            f"if they are, add --label-delay 0{'d' if timing.periods.clock.kind == 'date' else ''}"
        )
    return pairs[~is_young]


def _by_id(scorings: pd.DataFrame, outcomes: pd.DataFrame, timing: Timing, notes: list[str]) -> pd.DataFrame:
    """Give each id's one outcome to its last scoring that was a whole delay old when the table was written."""
    cutoff = timing.latest - timing.delay
    old = scorings[scorings["time"] <= cutoff].sort_values("time", kind="stable")
    old = old.assign(period=timing.periods.places(old["time"].to_numpy()))
    # In a panel, the ids whose last scoring is an earlier one are those that left. They are no sample of its period.
    if len(old) and (old.groupby("key")["period"].nunique() > 1).mean() > _RECURRING:
        old = old[old["period"] == old["period"].max()]
    joined = old.drop_duplicates("key", keep="last").merge(outcomes, on="key").assign(outcome_time=np.nan)
    if len(joined):
        notes.append(
            f"the outcomes have no time, so each is joined to its id's last scoring of {timing.span(old['time'])}"
            + ("" if timing.delay else "; if an outcome takes time, say how long with --label-delay")
        )
    if later := int((scorings["time"] > cutoff).sum()):
        why = "too late for it to have their outcomes" if timing.delay else "after its outcomes were known"
        notes.append(f"the table dates from {timing.text(timing.latest)}, so {pluralize(later, 'row')} came {why}")
    return joined
