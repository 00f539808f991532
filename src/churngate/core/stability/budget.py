"""Where to aim, below the budget, so that the gate's bound clears it on rows that the search never saw."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import betabinom

from churngate.core.gate import segments
from churngate.core.gate.checks import ALPHA, round_up, upper_share
from churngate.core.gate.limits import Limits
from churngate.core.splitting.splits import Part, Splits
from churngate.model.cells import Flags, Floats
from churngate.model.columns import Column
from churngate.model.policy import Policy
from churngate.model.predictor import Predictions

# The chance with which a challenger that just meets its aim goes on to pass the check.
CONFIDENCE = 0.975
# An aim that even no flip at all does not meet: the rows are too few to be sure of anything.
UNREACHABLE = -1.0


def aim_for_gate(budget: float, tuning: float, gate: float, alpha: float = ALPHA) -> float:
    """Return the largest share of flips among `tuning` rows that should pass a check on `gate` rows.

    After k flips in n rows, the flips in m new rows are beta-binomial with parameters k + 1 and n - k.
    """
    n, m = max(1, round(tuning)), max(1, round(gate))
    passing = bisect_left(range(m + 1), True, key=lambda k: upper_share(k / m, m, alpha) > budget) - 1
    if passing == m:
        return 1.0
    flips = bisect_left(range(n), True, key=lambda k: betabinom.cdf(passing, m, k + 1, n - k) < CONFIDENCE) - 1
    return flips / n if flips >= 0 else UNREACHABLE


def rows_for_budget(budget: float) -> int | None:
    """Return the rows that a split needs before a challenger may spend a quarter of the budget."""
    if budget <= 0:
        return None
    sizes = [round_up(flips / budget) for flips in range(3, 60)]
    return next(size for size in sizes if aim_for_gate(budget, size, size) >= budget / 4)


@dataclass(frozen=True, repr=False)
class Aim:
    """A limit on a weighted share of the flips in one of the tuning parts."""

    part: int
    weights: Floats
    share: float


@dataclass(frozen=True, repr=False)
class Budget:
    """All that a challenger must meet on the tuning rows. The first part and aim are the calibration split's churn."""

    parts: tuple[Part, ...]
    aims: tuple[Aim, ...]
    policy: Policy

    @property
    def champion(self) -> Predictions:
        """The champion on the calibration split."""
        assert self.parts[0].champion is not None
        return self.parts[0].champion

    @property
    def is_reachable(self) -> bool:
        """Whether there are rows enough for any challenger to meet the aims."""
        return all(aim.share != UNREACHABLE for aim in self.aims)

    def decide(self, probabilities: Sequence[Floats]) -> list[Flags]:
        """Return the decisions of each part."""
        return [self.policy.decide(p, part.rows) for p, part in zip(probabilities, self.parts, strict=True)]

    def flips(self, decisions: Sequence[Flags]) -> list[Flags]:
        """Return which rows of each part flip."""
        return [
            decided != part.champion.decision
            for part, decided in zip(self.parts, decisions, strict=True)
            if part.champion
        ]

    def is_met(self, decisions: Sequence[Flags]) -> bool:
        """Tell whether these decisions, an array for each part, meet every aim."""
        flips = self.flips(decisions)
        return all(aim.weights[flips[aim.part]].sum() <= aim.share + 1e-12 for aim in self.aims)


def build_budget(splits: Splits, segment_columns: Sequence[Column], policy: Policy, limits: Limits) -> Budget:
    """Set an aim for each check on flips. Of the gate split, only its size is used."""
    tuning, gate = splits.calibration, splits.gate
    assert tuning.champion is not None
    weights = tuning.weights.values
    # Weighting for a prior depends on labels, so the gate's loss of size to it is taken from the tuning rows.
    scale = len(gate.labels) / len(tuning.labels)

    def aim(limit: float, size: float, alpha: float = ALPHA) -> float:
        return aim_for_gate(limit, size, size * scale, alpha)

    parts, aims = [tuning], [Aim(0, weights, aim(limits.max_churn, tuning.weights.effective_size))]
    if limits.max_negative_flips is not None:
        was_right = tuning.champion.decision == tuning.labels
        aims.append(Aim(0, weights * was_right, aim(limits.max_negative_flips, tuning.weights.effective_size)))
    if limits.gate_segments:
        alpha = segments.shared_alpha(tuning, segment_columns)
        for _, _, chosen in segments.members(tuning, segment_columns):
            if (size := tuning.weights.where(chosen).effective_size) >= segments.TINY:
                within = np.where(chosen, weights, 0) / weights[chosen].sum()
                aims.append(Aim(0, within, aim(limits.segment_churn, size, alpha)))
    if splits.population:
        tune, certify = splits.population
        parts.append(tune)
        aims.append(
            Aim(
                1,
                tune.weights.values,
                aim_for_gate(limits.max_churn, tune.weights.effective_size, certify.weights.effective_size),
            )
        )
    return Budget(tuple(parts), tuple(aims), policy)
