"""From a probability to an action, and to money.

This policy has a threshold; `lists.py` and `bands.py` have the others. No other file makes a decision.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ..reading.cells import Dialect, Flags, Floats
from ..reading.columns import Column, Rows

# What is done with each row: yes or no, or the number of its band.
Actions = NDArray[Any]

# How far past the threshold a pinned probability is put: enough to survive a spreadsheet's 15 digits.
_STEP = 1e-6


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
    """One threshold for all rows or, with a cost, the probability at which each row's offer pays.

    The methods take the rows for the sake of their amounts, so a policy without a cost needs none. With `pin`, a row
    whose decision is held is also served a probability that agrees with it.
    """

    kind: ClassVar[str] = "threshold"
    threshold: float = 0.5
    value: Amount | None = None
    cost: Amount | None = None
    success: float = 1.0
    pin: bool = False

    @property
    def columns(self) -> list[Column]:
        """The columns that the amounts come from."""
        return [amount.column for amount in (self.value, self.cost) if amount and amount.column]

    @property
    def levels(self) -> int:
        """The number of different actions."""
        return 2

    @property
    def widest(self) -> float:
        """The width at which `hold` holds every decision that can be."""
        return 1.0

    @property
    def rule(self) -> "Policy":
        """Only what shapes its actions, so that two policies that act alike are equal."""
        return replace(self.in_no_dialect(), pin=False) if self.cost else Policy(self.threshold)

    def is_like(self, other: "Policy") -> bool:
        """Tell whether two policies have the same kind of actions, which can be compared and held."""
        return (self.kind, self.levels) == (other.kind, other.levels)

    def thresholds(self, rows: Rows | None = None) -> Floats:
        """Return the threshold, or each row's. It is infinite where nothing is at stake or an amount is missing."""
        if not (self.value and self.cost):
            return np.array(self.threshold)
        assert rows is not None
        saved, cost = self.value.of(rows) * self.success, self.cost.of(rows)
        return np.divide(cost, saved, out=np.full(len(rows), np.inf), where=(saved > 0) & ~np.isnan(cost))

    def margin(self, probability: Floats, rows: Rows | None = None) -> Floats:
        """Return how far each probability is above its threshold."""
        return probability - self.thresholds(rows)

    def decide(self, probability: Floats, rows: Rows | None = None) -> Actions:
        """Return yes for each probability that reaches its threshold."""
        return self.margin(probability, rows) >= 0

    def is_yes(self, actions: Actions) -> Flags:
        """Return the yes or no of each action."""
        return actions

    def ranking(self, probability: Floats, rows: Rows | None) -> Floats:
        """Return the score by which the rows would be put in order."""
        return probability

    def outputs(self, probability: Floats, rows: Rows | None, actions: Actions) -> dict[str, Any]:
        """Return any columns that this kind of policy adds to the results."""
        return {}

    def may_hold(self, probability: Floats, rows: Rows | None, width: float) -> Flags:
        """Tell for which rows `hold` needs the champion's actions."""
        return np.abs(self.margin(probability, rows)) < width

    def widths(self, probability: Floats, rows: Rows | None, champion: Actions) -> Floats:
        """Return, for each flip, the least width at which `hold` prevents it."""
        return np.nextafter(np.abs(self.margin(probability, rows))[self.decide(probability, rows) != champion], np.inf)

    def hold(self, probability: Floats, rows: Rows | None, width: float, champion: Actions) -> Actions:
        """Return the champion's action for the probabilities within `width` of the threshold, and else their own."""
        target = self._just_past(rows, champion)
        # No probability reaches a threshold outside (0, 1), so such a row's decision cannot be held.
        inside = self.may_hold(probability, rows, width) & (target > 0) & (target < 1)
        return np.where(inside, champion, self.decide(probability, rows))

    def lean(self, probability: Floats, rows: Rows | None, lean: float) -> Actions:
        """Say yes also to the probabilities less than `lean` below the threshold; if it is negative, the reverse."""
        return self.hold(probability, rows, abs(lean), np.array(lean > 0)) if lean else self.decide(probability, rows)

    def served(self, probability: Floats, rows: Rows | None, decision: Flags, held: Flags) -> Floats:
        """Return the probabilities that go out with these decisions."""
        return np.where(held, self._just_past(rows, decision), probability) if self.pin and held.any() else probability

    def _just_past(self, rows: Rows | None, decision: Flags) -> Floats:
        return self.thresholds(rows) + np.where(decision, _STEP, -_STEP)

    def money(self, rows: Rows, probability: Floats) -> dict[str, Floats]:
        """Return the value at risk and the expected gain of an offer, as far as the policy has amounts."""
        if not self.value:
            return {}
        at_risk = probability * self.value.of(rows)
        cost = self.cost.of(rows) if self.cost else 0.0
        return {"value_at_risk": at_risk, "expected_gain": at_risk * self.success - cost}

    def profit(self, rows: Rows, labels: Floats, decision: Flags) -> Floats:
        """Return what each row's decision earns: an offer always costs, and saves a share of a positive's value."""
        saved = labels * self.value.of(rows) * self.success if self.value else 0.0
        cost = self.cost.of(rows) if self.cost else 0.0
        return np.where(decision, np.nan_to_num(saved - cost), 0.0)

    def in_no_dialect(self) -> Self:
        """Return the policy without the way in which its table is written."""
        return self.with_columns(lambda column: column.read_by(Dialect()))

    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        """Return the policy with each of its columns changed."""

        def amount(old: Amount | None) -> Amount | None:
            return Amount(old.factor, change(old.column)) if old and old.column else old

        return replace(self, value=amount(self.value), cost=amount(self.cost))
