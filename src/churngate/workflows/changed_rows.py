"""`flips --changes`: the ids that joined or left at a recorded scoring, and why. It needs no table, only the ledger."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.rescoring import check_rescorable
from churngate.data.time_column import time_text
from churngate.errors import ChurngateError, DataError, pluralize
from churngate.explaining.changes import Cause
from churngate.explaining.flips import REASONS, explain_change_of_data, explain_change_of_model
from churngate.ledger import Layout, Ledger
from churngate.ledger.entries import as_scored
from churngate.ledger.returning import departed, time_of_last_scoring
from churngate.ledger.stamps import parse_time
from churngate.model.predictor import Predictor
from churngate.model.reading.columns import Column
from churngate.progress import say
from churngate.workflows.predict import earlier_versions

_REASON_COLUMNS = ("reason", "old_value", "value", "effect")


def changed_rows(settings: Settings, at: str | None) -> pd.DataFrame:
    """Return a line for each id that joined or left at the time `at`, by default at the newest scoring."""
    return changes_table(Ledger.of(settings), at, earlier_versions(settings))


def changes_table(ledger: Ledger, at: str | None, load: Callable[[int], Predictor]) -> pd.DataFrame:
    """Return those who joined and then those who left, each by cause."""
    layout, entries = _scoring(ledger, at)
    keys, time = entries["key"].to_numpy(), entries["time"].iloc[0]
    last = ledger.last_before(keys, time, yes_within=0)
    changed = entries["cause"].notna()
    lines = entries[["id", "cause"]].assign(
        old_probability=last["probability"],
        new_probability=entries["probability"],
        change=np.where(entries["decision"], "joined", "left"),
    )[changed]
    reasons = []
    for (cause, number), own in lines.groupby(["cause", last["version"]]).groups.items():
        if cause in (Cause.data.name, Cause.model.name):
            try:
                reasons.append(_reasons(ledger, layout, entries, last.loc[own], cause, load).set_axis(own))
            except ChurngateError as error:
                say(f"note: changes since version {number:.0f} have no reasons: {error.message}")
    lines = lines.join(pd.concat(reasons)) if reasons else lines
    gone = departed(ledger, time_of_last_scoring(last["time"].to_numpy()), keys, "id", "probability")
    gone = gone[["id"]].assign(cause=Cause.new_or_departed.name, old_probability=gone["probability"], change="left")
    names = ["id", "change", "cause", "old_probability", "new_probability"]
    names += [f"{name}_{number}" for number in range(1, REASONS + 1) for name in _REASON_COLUMNS]
    table = pd.concat([lines, gone]).reindex(columns=names).sort_values(["change", "cause", "id"], ignore_index=True)
    joined = int((table["change"] == "joined").sum())
    say(f"at {_text(time, layout)}, {pluralize(joined, 'id')} joined the yeses and {len(table) - joined:,} left")
    return table.rename(columns={"id": f"{layout.id}_id" if layout.id in names[1:] else layout.id})


def _scoring(ledger: Ledger, at: str | None) -> tuple[Layout, pd.DataFrame]:
    if not (layout := ledger.layout()) or (newest := ledger.last_scoring(np.inf, ["time"])).empty:
        raise DataError(f"the ledger at {ledger.place} holds no scoring", "score a table with `predict --record`")
    time = newest["time"].iloc[0] if at is None else parse_time(at, "at")[0]
    if (entries := ledger.read(start=time, end=time, cells=True)).empty:
        hint = f"the newest is at {_text(newest['time'].iloc[0], layout)}"
        raise DataError(f"the ledger holds no scoring at {_text(time, layout)}", hint)
    return layout, entries


def _reasons(
    ledger: Ledger,
    layout: Layout,
    entries: pd.DataFrame,
    last: pd.DataFrame,
    cause: str,
    load: Callable[[int], Predictor],
) -> pd.DataFrame:
    """Explain some of a scoring's entries, which have one cause and whose `last` entries have one version."""
    own, old = entries.loc[last.index], load(int(last["version"].iloc[0]))
    check_rescorable(old, as_scored(own, layout))
    rose = own["decision"].to_numpy()
    if cause == Cause.model.name:
        new = load(int(own["version"].iloc[0]))
        return explain_change_of_model(old, new, as_scored(entries, layout), last.index.to_numpy(), rose)
    earlier = ledger.read(["id", "key", "time"], last["time"].min(), last["time"].max(), True, own["key"].to_numpy())
    earlier = own[["key"]].assign(time=last["time"]).merge(earlier, how="left")
    return explain_change_of_data(old, as_scored(earlier, layout), as_scored(own, layout), rose)


def _text(time: float, layout: Layout) -> str:
    return time_text(time, Column("time", layout.kind))
