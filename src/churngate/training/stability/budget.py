"""What a challenger's decisions must meet, and how many flips some rows can certify."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from churngate.data.splitting.splits import Part, Splits
from churngate.metrics.bounds import ALPHA, round_up, upper_share
from churngate.model.policies.policy import Actions
from churngate.model.reading.cells import Floats

# The chance with which a model that just meets its aim goes on to pass a check on new rows.
CONFIDENCE = 0.975
# An aim that even no flip at all does not meet: the rows are too few to be sure of anything.
UNREACHABLE = -1.0


@dataclass(frozen=True, repr=False)
class Budget(ABC):
    """A test of any decisions, which the gate supplies. It reads no label, since those are to judge them.

    `floor` is the weakest band or multiplier allowed. `plain` has the plain retrain's probabilities for each part.
    """

    splits: Splits
    alpha: float = ALPHA
    floor: float = 0.0
    plain: Sequence[Floats] = ()

    @property
    def parts(self) -> list[Part]:
        """The rows that decisions are needed for: the gate's, and then any population."""
        return [part for part in (self.splits.gate, self.splits.population) if part]

    @property
    @abstractmethod
    def max_churn(self) -> float:
        """The share of decisions that may flip. It tells a search where to begin."""

    @abstractmethod
    def is_met(self, decisions: Sequence[Actions]) -> bool:
        """Tell whether these decisions, an array for each part, will pass every limit on flips."""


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
    # The `gate` command imports this module, and scipy.stats would add a quarter to its time.
    from scipy.stats import betabinom

    if (passing := passing_flips(budget, gate)) == gate:
        return 1.0
    flips = bisect_left(range(tuning), True, key=lambda k: betabinom.cdf(passing, gate, k + 1, tuning - k) < CONFIDENCE)
    return (flips - 1) / tuning if flips else UNREACHABLE
