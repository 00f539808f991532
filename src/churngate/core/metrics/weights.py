"""The weights of rows, and how many independent observations they amount to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churngate.model.cells import Flags, Floats, Indices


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
    def of(cls, labels: Floats, prior: float | None = None, groups: Indices | None = None) -> "RowWeights":
        """Return rows weighted so that the positive rate is `prior`, where one is stated."""
        rate = labels.mean()
        if prior is None or rate in (0, 1):
            return cls.uniform(len(labels), groups)
        return cls(np.where(labels == 1, prior / rate, (1 - prior) / (1 - rate)) / len(labels), groups)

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

    def worst_error(self, variances: Floats) -> float:
        """Return the standard error of a mean of rows with these variances, if a group's rows all err together."""
        return float(np.sqrt(np.sum(self._by_group(self.values) * self._by_group(self.values * variances))))

    def _by_group(self, values: Floats) -> Floats:
        return values if self.groups is None else np.bincount(self.groups, weights=values).astype(np.float64)
