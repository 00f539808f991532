"""A threshold: a yes for each row whose probability reaches it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..reading.cells import Flags, Floats
from ..reading.columns import Rows
from .policy import Actions, Policy

# How far past the threshold a pinned probability is put: enough to survive a spreadsheet's 15 digits.
_STEP = 1e-6


@dataclass(frozen=True)
class ThresholdPolicy(Policy):
    """One threshold for all rows or, with costs, the probability at which a yes pays for each row."""

    kind = "threshold"
    settings = ("threshold", "pin")

    threshold: float = 0.5
    pin: bool = False

    @classmethod
    def from_settings(cls, settings: Any) -> Self:
        return cls(settings.threshold or cls.threshold, settings.pin)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["threshold"], stored["pin"])

    def to_json(self) -> dict[str, Any]:
        return {"threshold": self.threshold, "pin": self.pin}

    @property
    def flags(self) -> str:
        if self.mistakes:
            return "--false-positive-cost"
        return "--offer-cost" if self.cost else f"--threshold {self.threshold:g}"

    def meaning(self, outcome: str) -> str:
        if self.cost:
            return "A yes is a row that is worth an offer."
        if self.mistakes:
            return f"A yes is a row so likely to show that {outcome} that a no is expected to cost more."
        return f"A yes is a row for which the model expects that {outcome}."

    @property
    def rule(self) -> Self:
        return replace(self.in_no_dialect() if self.cost or self.mistakes else super().rule, pin=False)

    def decide(self, probability: Floats, rows: Rows | None = None) -> Actions:
        return self._margin(probability, rows) >= 0

    def undecidable(self, rows: Rows) -> int:
        return int(np.isinf(self.thresholds(rows)).sum())

    def may_hold(self, probability: Floats, rows: Rows | None, width: float) -> Flags:
        return np.abs(self._margin(probability, rows)) < width

    def hold(self, probability: Floats, rows: Rows | None, width: float, previous: Actions) -> Actions:
        target = self._just_past(rows, previous)
        # No probability reaches a threshold outside (0, 1), so such a row's decision cannot be held.
        inside = self.may_hold(probability, rows, width) & (target > 0) & (target < 1)
        return np.where(inside, previous, self.decide(probability, rows))

    def widths(self, probability: Floats, rows: Rows | None, previous: Actions) -> Floats:
        return np.nextafter(np.abs(self._margin(probability, rows))[self.decide(probability, rows) != previous], np.inf)

    def matching_lean(self, probability: Floats, rows: Rows | None, champion: Flags, weights: Floats | None) -> float:
        margin = np.clip(self._margin(probability, rows), -1, 1)
        share, method = np.average(champion, weights=weights), "linear" if weights is None else "inverted_cdf"
        return float(-np.quantile(margin, 1 - share, method=method, weights=weights))  # type: ignore[call-overload]

    @property
    def pins(self) -> bool:
        return self.pin

    def served(self, probability: Floats, rows: Rows | None, decision: Flags, held: Flags) -> Floats:
        return np.where(held, self._just_past(rows, decision), probability) if self.pin and held.any() else probability

    def thresholds(self, rows: Rows | None = None) -> Floats:
        """Return the threshold, or each row's. It is infinite where nothing is at stake or an amount is missing."""
        if rows is not None and self.mistakes:
            # A yes costs (1 - p) a and a no costs p b, which are equal at p = a / (a + b).
            cost, wrong_no = (np.maximum(amount.of(rows), 0) for amount in self.mistakes)
            saved = np.where(wrong_no > 0, cost + wrong_no, 0.0)
        elif rows is not None and self.value and self.cost:
            saved, cost = self.value.of(rows) * self.success, self.cost.of(rows)
        else:
            assert not (self.mistakes or self.cost), "a threshold from amounts needs the rows"
            return np.array(self.threshold)
        return np.divide(cost, saved, out=np.full(len(rows), np.inf), where=(saved > 0) & ~np.isnan(cost))

    def _margin(self, probability: Floats, rows: Rows | None) -> Floats:
        return probability - self.thresholds(rows)

    def _just_past(self, rows: Rows | None, decision: Flags) -> Floats:
        return self.thresholds(rows) + np.where(decision, _STEP, -_STEP)
