"""What a version learnt from, so that a run that nobody started can tell whether its table adds anything."""

from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from churngate.data.dataset import Dataset
from churngate.data.profile.memory import Hashes, Memory, row_hashes, sample_limit
from churngate.data.splitting.keys import Keys, RowKeys, content_keys, mix
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.columns import Column

# `older` is a table that differs from the champion's as an earlier export would.
Novelty = Literal["new", "nothing", "older", "unknown"]


@dataclass(frozen=True, repr=False)
class Learnt:
    """A table's size and last time, and its rows' hashes up to `highest`, which are a random sample.

    A case is a row's id, or else its values. The hashes of `contents` add its values, label, weight and time, and
    whether it was treated. `basis` names the columns that were hashed.
    """

    cases: Hashes
    contents: Hashes
    highest: int
    rows: int
    latest: float | None
    basis: list[str]

    @classmethod
    def of(cls, dataset: Dataset, keys: RowKeys, columns: Sequence[Column], highest: int | None = None) -> "Learnt":
        """Describe a table as a model reads it. Two descriptions with the same `highest` sample the same rows."""
        values, contract = content_keys(dataset, keys, columns), dataset.contract
        times = dataset.rows.numbers(dataset.time) if dataset.time else None
        cases = keys.unit if contract.id else values
        contents = mix(mix(cases) + values)
        for marks in (dataset.labels, dataset.counts, times, dataset.treated):
            if marks is not None:
                contents = mix(contents + (marks.astype(np.float64) + 0.0).view(np.uint64))
        drawn, whole = _numbered(cases), _numbered(contents)
        highest = sample_limit(drawn) if highest is None else highest
        names = [contract.id, dataset.time and dataset.time.name, *sorted(column.name for column in columns)]
        basis = [normalize_name(name or "") for name in names]
        latest = None if times is None else float(times.max())
        return cls(drawn[drawn <= highest], whole[whole <= highest], highest, len(cases), latest, basis)

    def compare(self, table: "Learnt") -> Novelty:
        """Say what a table has that this one lacks."""
        if table.basis != self.basis:
            return "unknown"
        later = 0.0 if table.latest is None or self.latest is None else table.latest - self.latest
        if later > 0:
            return "new"
        if table.rows <= self.rows and np.isin(table.contents, self.contents).all():
            return "nothing"
        # Nothing says which of two labels of one case is the later, but a table that has only lost cases is suspect.
        has_shrunk = table.rows < self.rows and np.isin(table.cases, self.cases).all()
        return "older" if later < 0 or has_shrunk else "new"

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Learnt":
        """Rebuild what `as_stored` returned."""
        cases, contents = (np.frombuffer(b64decode(stored[key]), "<u4") for key in ("cases", "contents"))
        return cls(cases, contents, stored["highest"], stored["rows"], stored["latest"], stored["basis"])


def novelty(dataset: Dataset, keys: RowKeys, profile: dict[str, Any]) -> Novelty:
    """Say what a table has that the champion with this profile lacks."""
    columns = dataset.champion_features or dataset.features
    if not all(column in dataset.rows.values for column in columns):
        return "unknown"
    if "learnt" in profile:
        learnt = Learnt.from_dict(profile["learnt"])
        return learnt.compare(Learnt.of(dataset, keys, columns, learnt.highest))
    # Format 2 remembers rows, but not their labels or times. Format 1 and an adopted model remember nothing.
    if "memory" not in profile or not dataset.is_split_as_before:
        return "unknown"
    if dataset.time and dataset.cutoff is not None and dataset.rows.numbers(dataset.time).max() < dataset.cutoff:
        return "older"
    return "new" if Memory.from_dict(profile["memory"]).is_new(row_hashes(dataset, keys, columns)).any() else "unknown"


def _numbered(keys: Keys) -> Hashes:
    """Give each copy of a key its own hash, since one more row like an earlier one is a new row too."""
    copies = pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy(np.uint64)
    return np.sort((mix(mix(keys) + copies) >> np.uint64(32)).astype(np.uint32))
