"""Steady decisions: a version's actions for one table, held to what each id was last served. It stores nothing."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .policies.policy import Actions, Policy
from .predictor import Predictions
from .reading.cells import Flags, Floats
from .reading.columns import Rows

# Times are days with a fraction, so a cooldown that has just run out may seem a rounding error short of it.
_ROUNDING = 1e-9


@dataclass(frozen=True, repr=False)
class LastServed:
    """What each row's id was last served. The other arrays mean nothing for an id that is not `known`.

    `since_yes` is the time since its last yes, or NaN. `rested` marks those whose last action was set by a cooldown.
    `is_current` marks those that were in the last scoring, and have not been away.
    """

    known: Flags
    action: Actions
    since_yes: Floats
    rested: Flags
    is_current: Flags


@dataclass(frozen=True, repr=False)
class Steadied:
    """The predictions to serve, and which rows have another action than the version's, for each of the two reasons.

    `resting` rows are in a cooldown, and `after_cooldown` are the decisions before the budget is applied. `allowed` is
    the budget as a count.
    """

    predictions: Predictions
    by_cooldown: Flags
    by_changes: Flags
    resting: Flags
    after_cooldown: Flags
    allowed: int | None = None


@dataclass(frozen=True)
class Steadiness:
    """A budget on changes, as a share, and a cooldown, in the unit of the times."""

    max_changes: float | None = None
    cooldown: float = 0.0

    @classmethod
    def of(cls, max_changes: float | None, cooldown: float) -> Self:
        """A budget of 100% is none."""
        return cls(None if max_changes == 1 else max_changes, cooldown)

    @property
    def is_on(self) -> bool:
        """Whether it can alter a decision."""
        return self.max_changes is not None or self.cooldown > 0

    def apply(self, policy: Policy, version: Predictions, rows: Rows | None, last: LastServed) -> Steadied:
        """Apply the cooldown, and then the budget. Rows that are equally close are held in the order given."""
        probability, resting = version.calibrated, last.known & (last.since_yes < self.cooldown - _ROUNDING)
        action = after_cooldown = policy.without(probability, rows, version.action, resting)
        most = None
        if self.max_changes is not None:
            counted = self._counted(policy, last, resting)
            previous = np.where(counted, last.action.astype(action.dtype), policy.as_newcomers(action))
            # Rounded first, so that 29% of 100 is 29.
            most = math.floor(round(self.max_changes * (policy.size(len(action)) or counted.sum()), 6))
            action = policy.limit_changes(probability, rows, action, previous, most)
        altered = action != version.action
        by_changes = altered & (action != after_cooldown)
        served = with_actions(policy, version, rows, action)
        return Steadied(served, altered & ~by_changes, by_changes, resting, policy.is_yes(after_cooldown), most)

    @staticmethod
    def _counted(policy: Policy, last: LastServed, resting: Flags) -> Flags:
        """Tell which ids have a decision to keep.

        A no that a cooldown imposed is not one: if it were, the budget could keep the likeliest rows at no for ever.
        Nor is a place on a list before the last, which someone else has taken since.
        """
        imposed = last.rested & ~policy.is_yes(last.action).astype(bool)
        return (last.is_current if policy.ranks_rows else last.known) & ~resting & ~imposed


def with_actions(policy: Policy, version: Predictions, rows: Rows | None, action: Actions) -> Predictions:
    """Return predictions with other actions. The rows that get one count as held."""
    altered = action != version.action
    served = Predictions.of(policy, version.calibrated, rows, action)
    # Where an offer can never pay, no probability agrees with a yes, so that row's is not pinned.
    can_agree = (served.probability >= 0) & (served.probability <= 1)
    probability = np.where(altered & can_agree, served.probability, version.probability)
    return replace(served, probability=probability, held=version.held | altered, raw=version.raw, money=version.money)
