"""What a version remembers of its table, so that the next retrain can tell the new rows and what to expect of them."""

from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churngate.data.dataset import Dataset
from churngate.data.splitting.keys import Keys, RowKeys, content_keys, mix
from churngate.data.splitting.splits import Part
from churngate.metrics.probabilities import auc_with_error
from churngate.model.reading.cells import Flags, Floats
from churngate.model.reading.columns import Column

Hashes = NDArray[np.uint32]

_MOST_ROWS = 20_000
_HIGHEST = 2**32 - 1


def row_hashes(dataset: Dataset, keys: RowKeys, columns: Sequence[Column]) -> Hashes:
    """Hash each row's id and values. Not its label, which may honestly change once the outcome is known."""
    return hashes_of(keys.unit, content_keys(dataset, keys, columns))


def hashes_of(units: Keys, content: Keys) -> Hashes:
    """Return that hash from the keys of the rows' ids and of their values."""
    return (mix(mix(units) + content) >> np.uint64(32)).astype(np.uint32)


def sample_limit(hashes: Hashes) -> int:
    """Return the highest hash of a sample that is small enough to store."""
    return int(np.partition(hashes, _MOST_ROWS)[_MOST_ROWS]) if len(hashes) > _MOST_ROWS else _HIGHEST


def new_in_gate(dataset: Dataset, keys: RowKeys, gate: Part, profile: dict[str, Any]) -> Flags | None:
    """Mark the gate rows that the champion with this profile is known not to have had."""
    columns = dataset.champion_features
    if not (profile.get("gate_memory") and all(column in dataset.rows.values for column in columns)):
        return None
    return Memory.from_dict(profile["gate_memory"]).is_new(row_hashes(dataset, keys, columns)[gate.positions])


@dataclass(frozen=True, repr=False)
class Memory:
    """Every row's hash up to `highest`, which is a random sample; and the gate rows' positive rate and AUC."""

    hashes: Hashes
    highest: int
    rate: float
    auc: float

    @classmethod
    def of(cls, hashes: Hashes, gate: Part, probability: Floats, sampling: Floats | None = None) -> "Memory":
        """Remember a table, whose rows may have `sampling` weights.

        The AUC is a standard error below its estimate, since a later one is held to it.
        """
        highest = sample_limit(hashes)
        auc, error = auc_with_error(gate.labels, probability, gate.label_weights)
        weights = np.ones(len(gate)) if sampling is None else sampling[gate.positions]
        rate = np.average(gate.labels, weights=weights * gate.treatment.weights if gate.treatment else weights)
        sure = float(np.nan_to_num(auc - error, nan=0.5))
        return cls(np.unique(hashes[hashes <= highest]), highest, float(rate), sure)

    def is_new(self, hashes: Hashes) -> Flags:
        """Mark the rows that are known not to have been in the table: all of them, or a random sample."""
        return (hashes <= self.highest) & ~np.isin(hashes, self.hashes)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Memory":
        """Rebuild what `as_stored` returned."""
        return cls(np.frombuffer(b64decode(stored["hashes"]), "<u4"), stored["highest"], stored["rate"], stored["auc"])
