"""From a probability to a decision, and to money."""

from dataclasses import dataclass

import numpy as np

from .cells import Floats
from .columns import Column, Rows


@dataclass(frozen=True)
class Amount:
    """A sum of money for each row: `factor` times a column, or `factor` alone."""

    factor: float
    column: Column | None = None

    def of(self, rows: Rows) -> Floats:
        """Return the amount for each row."""
        return self.factor * (rows.numbers(self.column) if self.column else np.ones(len(rows)))


@dataclass(frozen=True)
class Policy:
    """One threshold for all rows or, with a cost, the probability at which each row's offer pays."""

    threshold: float = 0.5
    value: Amount | None = None
    cost: Amount | None = None
    success: float = 1.0

    @property
    def columns(self) -> list[Column]:
        """The columns that the amounts come from."""
        return [amount.column for amount in (self.value, self.cost) if amount and amount.column]

    def thresholds(self, rows: Rows) -> Floats:
        """Return each row's threshold. It is infinite where nothing is at stake or an amount is missing."""
        if not (self.value and self.cost):
            return np.full(len(rows), self.threshold)
        saved, cost = self.value.of(rows) * self.success, self.cost.of(rows)
        return np.divide(cost, saved, out=np.full(len(rows), np.inf), where=(saved > 0) & ~np.isnan(cost))

    def money(self, rows: Rows, probability: Floats) -> dict[str, Floats]:
        """Return the value at risk and the expected gain of an offer, as far as the policy has amounts."""
        if not self.value:
            return {}
        at_risk = probability * self.value.of(rows)
        cost = self.cost.of(rows) if self.cost else 0.0
        return {"value_at_risk": at_risk, "expected_gain": at_risk * self.success - cost}
