"""What a challenger's decisions must meet, and how many flips some rows can certify."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri
from scipy.stats import betabinom

from churngate.data.splitting.splits import Part, Splits
from churngate.gating.checks import ALPHA, round_up, upper_share
from churngate.gating.flips import churn_checks
from churngate.gating.limits import Limits
from churngate.gating.segments import Segments
from churngate.model.policies.policy import Actions, Policy
from churngate.model.reading.cells import Floats

# The chance with which a model that just meets its aim goes on to pass a check on new rows.
CONFIDENCE = 0.975
# An aim that even no flip at all does not meet: the rows are too few to be sure of anything.
UNREACHABLE = -1.0
# In time order, and for a list or bands, the budget is meant for the next table, whose own luck comes on top.
_ALPHA_FOR_NEXT_TABLE = 0.01


@dataclass(frozen=True, repr=False)
class Budget:
    """The gate's own checks on flips, as a test of any decisions. It reads no label, since those are to judge them.

    `floor` is the weakest band or multiplier allowed. `risk` stands in for the gate rows' labels: it is the chance
    that each is positive.
    """

    splits: Splits
    segments: Segments
    limits: Limits
    alpha: float = ALPHA
    floor: float = 0.0
    policy: Policy = field(default_factory=Policy)
    risk: Floats | None = None

    @property
    def parts(self) -> list[Part]:
        """The rows that decisions are needed for: the gate's, and then any population."""
        return [part for part in (self.splits.gate, self.splits.population) if part]

    def is_met(self, decisions: Sequence[Actions]) -> bool:
        """Tell whether these decisions, an array for each part, pass every check."""
        alpha = self.alpha
        if self.splits.in_time or self.policy.kind != "threshold":
            alpha = min(alpha, _ALPHA_FOR_NEXT_TABLE)
        results = churn_checks(self.splits, decisions, self.segments, self.limits, alpha)
        return all(check.status == "pass" for check in results) and self._expects_few_negative_flips(decisions[0])

    def _expects_few_negative_flips(self, actions: Actions) -> bool:
        """Tell whether the check on negative flips would pass, even if the labels turned out rather unlucky."""
        if (limit := self.limits.max_negative_flips) is None:
            return True
        gate, champion = self.splits.gate, self.splits.gate.champion
        assert champion is not None and self.risk is not None
        champion_is_right = np.where(champion.decision, self.risk, 1 - self.risk)
        chances = champion_is_right * (self.policy.is_yes(actions) != champion.decision)
        luck = float(ndtri(CONFIDENCE)) * gate.weights.worst_error(chances * (1 - chances))
        return (
            upper_share(min(gate.weights.mean(chances) + luck, 1.0), gate.weights.effective_size, self.alpha) <= limit
        )


def passing_flips(budget: float, rows: int) -> int:
    """Return the most flips among some rows whose 95% bound is within the budget; -1 where even none is not.

    >>> passing_flips(0.025, 1000)
    16
    """
    return bisect_left(range(rows + 1), True, key=lambda flips: upper_share(flips / rows, rows) > budget) - 1


def rows_for_budget(budget: float) -> int | None:
    """Return the gate rows that it takes before a challenger may spend a third of the budget."""
    if budget <= 0:
        return None
    sizes = (round_up(flips / budget) for flips in range(3, 60))
    return next(size for size in sizes if passing_flips(budget, size) >= size * budget / 3)


def aim_for_gate(budget: float, tuning: int, gate: int) -> float:
    """Return the largest share of flips among `tuning` rows that should pass a check on `gate` other rows.

    After k flips in n rows, the flips in m new rows are beta-binomial with parameters k + 1 and n - k.
    """
    if (passing := passing_flips(budget, gate)) == gate:
        return 1.0
    flips = bisect_left(range(tuning), True, key=lambda k: betabinom.cdf(passing, gate, k + 1, tuning - k) < CONFIDENCE)
    return (flips - 1) / tuning if flips else UNREACHABLE
