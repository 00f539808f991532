"""The weights of rows, and how many independent observations they amount to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from churngate.model.reading.cells import Flags, Floats, Indices


@dataclass(frozen=True, repr=False)
class RowWeights:
    """Weights that sum to 1, and each row's group where some rows depend on each other, as an id's rows do."""

    values: Floats
    groups: Indices | None = None

    @classmethod
    def uniform(cls, count: int, groups: Indices | None = None) -> "RowWeights":
        """Return rows of equal weight."""
        return cls(np.full(count, 1 / count), groups)

    @classmethod
    def of(
        cls, labels: Floats, prior: float | None = None, groups: Indices | None = None, counts: Floats | None = None
    ) -> "RowWeights":
        """Return rows weighted by their own `counts`, and then so that the positive rate is `prior`, if given."""
        own = cls.uniform(len(labels), groups) if counts is None else cls(counts / counts.sum(), groups)
        if prior is None or not np.ptp(labels) > 0:
            return own
        rate = own.mean(labels)
        return cls(own.values * np.where(labels == 1, prior / rate, (1 - prior) / (1 - rate)), groups)

    def where(self, chosen: Flags | Indices) -> "RowWeights":
        """Return some of the rows."""
        weights = self.values[chosen]
        return RowWeights(weights / weights.sum(), None if self.groups is None else self.groups[chosen])

    def mean(self, values: NDArray[Any]) -> float:
        """Return the weighted mean."""
        return float(np.sum(self.values * values))

    @cached_property
    def effective_size(self) -> float:
        """Kish's effective sample size: the number of rows, where weights are equal and each is its own group."""
        return round(float(1 / np.sum(self._by_group(self.values) ** 2)), 6)

    def standard_error(self, values: NDArray[Any]) -> float:
        """Return the standard error of the mean, with each group as one observation."""
        return float(np.sqrt(np.sum(self._by_group(self.values * (values - self.mean(values))) ** 2)))

    def independent_rows(self, events: NDArray[Any]) -> float:
        """Return how many independent rows a share is worth: Kish's count, or fewer if events are on heavy rows."""
        share, error = min(self.mean(events), 1.0), self.standard_error(events)
        return min(self.effective_size, share * (1 - share) / error**2) if error > 1e-12 else self.effective_size

    def worst_error(self, variances: Floats) -> float:
        """Return the standard error of a mean of rows with these variances, if a group's rows all err together."""
        return float(np.sqrt(np.sum(self._by_group(self.values) * self._by_group(self.values * variances))))

    def _by_group(self, values: Floats) -> Floats:
        return values if self.groups is None else np.bincount(self.groups, weights=values).astype(np.float64)


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> Floats | None:
    """Return a caller's `sample_weight` as numbers: one for each row, none negative, and not all zero."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have one number for each of {rows} rows; got shape {weights.shape}")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("sample_weight must be finite and not negative, and the weights must not all be zero")
    return weights
