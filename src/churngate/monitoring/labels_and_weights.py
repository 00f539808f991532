"""What fresh rows say of themselves: their labels, their weights, and which of them belong together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from churngate.data.labels import known_labels
from churngate.data.row_marks import as_counts, read_weights
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Dialect, Flags, Floats, Indices, id_keys, read_ids
from churngate.model.reading.columns import Contract, cells_of, has_columns, parse_column, time_column_in


def is_from_training(frame: pd.DataFrame, contract: Contract, stored: dict[str, Any]) -> Flags:
    """Mark the rows that are no later than the last one which the version with this `stored` profile learnt from."""
    latest = stored.get("learnt", {}).get("latest")
    if latest is None or not (time := time_column_in(frame, contract)):
        return np.zeros(len(frame), dtype=bool)
    return parse_column(cells_of(frame, time.name), time)[0] <= latest


@dataclass(frozen=True, repr=False)
class Marks:
    """Labels, NaN where there is none or the row weighs nothing; any weights, as `counts`; and any ids, as `groups`."""

    labels: Floats
    counts: Floats | None
    groups: Indices | None

    @classmethod
    def read(cls, frame: pd.DataFrame, contract: Contract, missing: tuple[str, ...]) -> "Marks":
        """Read those of the columns that the table has."""
        labels, counts, groups = np.full(len(frame), np.nan), None, None
        if has_columns(frame, [contract.target]):
            dialect = Dialect(missing=contract.dialect.missing + missing)
            labels = known_labels(cells_of(frame, contract.target), dialect, contract)
        if contract.weight and has_columns(frame, [contract.weight]):
            counts = read_weights(frame, contract.weight, contract.dialect)
            counts, labels = counts.astype(float), np.where(counts > 0, labels, np.nan)
            counts[counts > 0] = as_counts(counts[counts > 0])
        if contract.id and has_columns(frame, [contract.id]):
            ids = id_keys(read_ids(cells_of(frame, contract.id)))
            # A row with no id stands alone.
            groups = np.where(ids == "", len(ids) + np.arange(len(ids)), pd.factorize(ids)[0])
        return cls(labels, counts, groups)

    @property
    def known(self) -> Flags:
        """Which rows have a label."""
        return ~np.isnan(self.labels)

    def total(self, chosen: Flags) -> float:
        """Return the number of rows that some of them count as."""
        return float(chosen.sum() if self.counts is None else self.counts[chosen].sum())

    def weights(self, prior: float | None, *, weighted: bool = True) -> RowWeights:
        """Weight the rows by their counts, if `weighted`, and the labelled ones among themselves to the `prior`."""
        own = RowWeights.of(self.labels, None, self.groups, self.counts if weighted else None)
        values, known = own.values.copy(), self.known
        if known.any():
            values[known] = values[known].sum() * RowWeights.of(self.labels[known], prior, None, values[known]).values
        return RowWeights(values, self.groups)

    def is_sampled_like(self, rate: float, prior: float) -> bool:
        """Tell whether the labels have the positive `rate` of a table sampled by class, and clearly not its `prior`."""
        if not self.known.any():
            return False
        weights = self.weights(None).where(self.known)
        found, size = weights.mean(self.labels[self.known]), weights.effective_size
        from_rate, from_prior = (abs(found - p) / np.sqrt(p * (1 - p) / size) for p in (rate, prior))
        return bool(from_rate < 3 < from_prior)
