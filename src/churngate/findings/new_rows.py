"""The rows that the champion never saw, which are examined by themselves.

Broken data makes the champion look bad and a model trained on it look good, so the gate's checks cannot catch it. Among
the old rows it is diluted, so neither can the suite.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from churngate.data.dataset import Dataset
from churngate.data.profile.growth import Growth, growing_columns
from churngate.data.profile.memory import Memory, row_hashes
from churngate.data.profile.profile import Profile
from churngate.data.splitting.keys import Keys, RowKeys
from churngate.data.splitting.splits import Part
from churngate.data.splitting.timeline import newest_rows
from churngate.errors import shorten
from churngate.findings.finding import Finding
from churngate.model.reading.cells import Flags, Indices
from churngate.model.reading.columns import Column

if TYPE_CHECKING:
    from churngate.expectations.rule import Rule

_MOST_ROWS = 20_000


@dataclass(frozen=True, repr=False)
class RowSet:
    """Some rows, the word for them, and the number of independent observations that they amount to."""

    name: str
    part: Part
    size: float

    def damage(self, column: str, sign: str, words: str) -> Finding:
        """Return the finding that a column is damaged in these rows."""
        message = f'in {len(self.part):,} {self.name}, column "{shorten(column)}" {words}'
        return Finding("damage", (column,), message, "critical", sign)


@dataclass(frozen=True, repr=False)
class NewRows:
    """The sets of rows in which to look for damage, what the champion stored of its own, and the user's rules.

    The columns that are `growing` have moved with time since the champion's table.
    """

    dataset: Dataset
    sets: list[RowSet]
    profile: Profile | None
    memory: Memory | None
    users_rules: "list[Rule]"
    growing: dict[Column, Growth]

    @classmethod
    def of(cls, dataset: Dataset, keys: RowKeys, stored: dict[str, Any] | None, rules: "list[Rule]") -> "NewRows":
        """Find the rows that are new to the champion with this `stored` profile."""
        columns, all_ids, sets = dataset.champion_features, len(pd.unique(keys.unit)), []
        profile = Profile.from_dict(stored, columns) if stored and columns else None
        memory = Memory.from_dict(stored["memory"]) if stored and "memory" in stored else None
        sampling = dataset.sampling_weights
        for name, at in _positions(dataset, keys, memory).items():
            part = replace(Part.of(dataset, keys, at), counts=None if sampling is None else sampling[at])
            sets.append(RowSet(name, part, _independent_rows(keys.unit[at], all_ids)))
        growing = growing_columns(dataset, keys, profile.features if profile else ())
        return cls(dataset, sets, profile, memory, rules, growing)


def _positions(dataset: Dataset, keys: RowKeys, memory: Memory | None) -> dict[str, Indices]:
    """Return each set under the words for it, and at most 20,000 rows of each."""
    everything = np.ones(len(dataset.labels), dtype=bool)
    sets: dict[str, Flags] = {}
    if dataset.time:
        times = dataset.rows.numbers(dataset.time)
        sets["newest rows"] = newest_rows(times, dataset.cutoff)
        if dataset.cutoff is not None:
            sets = {"new rows": times > dataset.cutoff} | (sets if times.max() > dataset.cutoff else {})
    columns = dataset.champion_features
    if memory and columns and all(column in dataset.rows.values for column in columns):
        sets["new or changed rows"] = memory.is_new(row_hashes(dataset, keys, columns))
    order, found = np.argsort(keys.identity, kind="stable"), dict[str, Indices]()
    for name, chosen in (sets | {"rows": everything}).items():
        at = order[chosen[order]][:_MOST_ROWS]
        if len(at) and not any(np.array_equal(at, other) for other in found.values()):
            found["rows" if chosen.all() else name] = at
    return found


def _independent_rows(ids: Keys, all_ids: int) -> float:
    """Return how many independent rows some rows are worth.

    An id's rows may be all alike, so a few ids are a small sample. But the more of the table's ids they are, the less
    luck there is in which ones they are.

    >>> _independent_rows(np.arange(5).repeat(100), 1000), _independent_rows(np.arange(5).repeat(100), 5)
    (5.0, 500.0)
    """
    counts = np.unique(ids, return_counts=True)[1]
    variance = (1 - len(counts) / all_ids) * np.sum((counts / len(ids)) ** 2)
    return round(float(1 / max(variance, 1 / len(ids))), 1)
