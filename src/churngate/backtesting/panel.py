"""Ids that come back: how often their decisions change, with `max_changes` and `cooldown` applied as `predict` does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from churngate.backtesting.serving import Served, serve
from churngate.data.dataset import Dataset
from churngate.data.splitting.keys import Keys, keys_of_ids
from churngate.metrics.gain import measure_of
from churngate.model.policies.policy import Actions, Policy
from churngate.model.policies.ties import tie_order
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Floats, Indices, read_ids
from churngate.model.reading.columns import Rows, cells_of
from churngate.model.steadiness import LastServed, Steadiness

# With fewer rows at each time, a table holds events and not snapshots.
_FEWEST_ROWS = 20


@dataclass(frozen=True, repr=False)
class Recurrence:
    """The different ids of a table in which some come back. In a panel, most of them are scored together each time."""

    ids: Keys
    is_panel: bool

    @classmethod
    def of(cls, table: Dataset) -> "Recurrence | None":
        """Return None where no id has rows at two times."""
        if not table.contract.id:
            return None
        keys, times = _keys(table), _times(table)
        returning = times > pd.Series(times).groupby(keys).transform("min").to_numpy()
        is_panel = bool(returning.mean() >= 0.5) and len(times) >= _FEWEST_ROWS * len(np.unique(times))
        return cls(np.unique(keys), is_panel) if returning.any() else None


class _Memory:
    """What a ledger would know of each id."""

    def __init__(self, ids: int, steadiness: Steadiness) -> None:
        self.steadiness, self.last_time = steadiness, -np.inf
        self.action, self.rested = np.zeros(ids, dtype=np.int64), np.zeros(ids, dtype=bool)
        self.time, self.last_yes = np.full(ids, np.nan), np.full(ids, np.nan)

    def serve(
        self, policy: Policy, version: Predictions, rows: Rows, ids: Indices, times: Floats
    ) -> tuple[Predictions, list[int]]:
        """Serve one scoring. Count the changes and the returning ids, then a list's new names and its places."""
        known, is_current = self.time[ids] < times, self.time[ids] == self.last_time
        last = LastServed(known, self.action[ids], times - self.last_yes[ids], self.rested[ids], is_current)
        served = version
        if self.steadiness.is_on:
            steadied = self.steadiness.apply(policy, version, rows, last)
            served, self.rested[ids] = steadied.predictions, steadied.by_cooldown
        counts = [(known & (served.action != last.action)).sum(), known.sum(), 0, 0]
        if known.any():
            counts[2:] = (served.decision & ~(is_current & (last.action > 0))).sum(), served.decision.sum()
        self.action[ids], self.time[ids], self.last_time = served.action, times, times.max()
        self.last_yes[ids[served.decision]] = times[served.decision]
        return served, counts


class Scorings:
    """Serves one strategy's periods a scoring at a time, and adds the changes to their metrics."""

    def __init__(self, recurrence: Recurrence, steadiness: Steadiness, prior: float | None) -> None:
        self.recurrence, self.prior = recurrence, prior
        self.unsteadied = _Memory(len(recurrence.ids), Steadiness())
        self.steadied = _Memory(len(recurrence.ids), steadiness) if steadiness.is_on else None

    def serve(self, served: Served, rows: Dataset) -> Served:
        """Return a period as it is served. The flips stay those between the two versions."""
        scorings = self._scorings(rows)
        if rows.policy.ranks_rows and self.recurrence.is_panel:
            # A list is drawn from each snapshot, and not from all of a period's together.
            predictor = served.release.predictor.with_policy(rows.policy)
            versions = [predictor.score(one.frame, *one.stands_for) for one in map(rows.take, scorings)]
        else:
            versions = [served.predictions.take(at) for at in scorings]
        found = self._measured(self.unsteadied, served, rows, scorings, versions)
        if self.steadied is None:
            return found
        names = {"changes", "replaced", measure_of(rows.policy)}
        without = {f"unsteadied_{name}": value for name, value in found.result.metrics.items() if name in names}
        return _with_metrics(self._measured(self.steadied, served, rows, scorings, versions), without)

    def _scorings(self, rows: Dataset) -> list[Indices]:
        """Divide a period's rows by time or, outside a panel, into each id's first, second and further rows."""
        order = tie_order(rows.frame, rows.contract.id)
        turn = pd.Series(_times(rows)[order])
        if not self.recurrence.is_panel:
            turn = turn.groupby(_keys(rows)[order]).rank(method="dense")
        return [order[at] for _, at in sorted(turn.groupby(turn).indices.items())]

    def _measured(
        self, memory: _Memory, served: Served, rows: Dataset, scorings: list[Indices], versions: Sequence[Predictions]
    ) -> Served:
        ids, times = np.searchsorted(self.recurrence.ids, _keys(rows)), _times(rows)
        parts, counts = zip(
            *(
                memory.serve(rows.policy, version, rows.rows.take(at), ids[at], times[at])
                for at, version in zip(scorings, versions, strict=True)
            ),
            strict=True,
        )
        back = np.argsort(np.concatenate(scorings))

        def joined(name: str) -> Actions:
            return np.concatenate([getattr(part, name) for part in parts])[back]

        arrays = {name: joined(name) for name in ("probability", "decision", "held", "action")}
        predictions = replace(served.predictions, **arrays)  # type: ignore[arg-type]
        metrics = serve(served.release, served.result, None, rows, self.prior, predictions).result.metrics
        changed, returning, new_names, places = np.sum(counts, axis=0)
        metrics["changes"] = float(changed / returning) if returning else np.nan
        if rows.policy.ranks_rows and self.recurrence.is_panel:
            metrics["replaced"] = float(new_names / places) if places else np.nan
        return _with_metrics(replace(served, predictions=predictions), metrics)


def _with_metrics(served: Served, metrics: dict[str, float]) -> Served:
    return replace(served, result=replace(served.result, metrics=served.result.metrics | metrics))


def _keys(table: Dataset) -> Keys:
    assert table.contract.id
    return keys_of_ids(read_ids(cells_of(table.frame, table.contract.id)))


def _times(table: Dataset) -> Floats:
    assert table.time
    return table.rows.numbers(table.time)
