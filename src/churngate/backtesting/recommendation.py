"""What to conclude from a backtest. A conclusion needs an interval that rules the opposite out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from churngate.backtesting.intervals import Interval

# The strategies' places. The budgets follow, smallest first.
NEVER, PLAIN, FIRST_BUDGET = 0, 1, 2
# A gain is not worth retraining for if it is under this share of never retraining's own profit, precision or error.
_NEGLIGIBLE = 0.02
# A smaller budget is preferred to the best one if it keeps this share of its gain.
_NEARLY_ALL = 0.9

Outcome = Literal["use_budget", "holding_does_not_pay", "retraining_does_not_pay", "cannot_tell"]


@dataclass(frozen=True)
class Recommendation:
    """The conclusion, and the budgets from best to worst.

    `max_churn` is the budget to use, if there is one. `indistinct` are the others that the history cannot tell from it.
    """

    outcome: Outcome
    ranking: tuple[float, ...]
    max_churn: float | None = None
    indistinct: tuple[float, ...] = ()


def recommend(budgets: Sequence[float], gain: Callable[[int, int], Interval], level: float) -> Recommendation:
    """Conclude from what one strategy gains over another. `level` is never retraining's own figure."""
    budget_at = dict(enumerate(budgets, FIRST_BUDGET))
    gains = {at: gain(NEVER, at) for at in (PLAIN, *budget_at)}
    order = sorted(budget_at, key=lambda at: -gains[at].estimate)
    ranking = tuple(budget_at[at] for at in order)
    if paying := [at for at in order if gains[at].low > 0]:
        chosen = min(at for at in paying if gains[at].estimate >= _NEARLY_ALL * gains[paying[0]].estimate)
        gaps = {budget: gain(at, chosen) for at, budget in budget_at.items() if at != chosen}
        indistinct = tuple(budget for budget, gap in gaps.items() if gap.low <= 0 <= gap.high)
        return Recommendation("use_budget", ranking, budget_at[chosen], indistinct)
    if all(one.high <= _NEGLIGIBLE * abs(level) for one in gains.values()):
        return Recommendation("retraining_does_not_pay", ranking)
    # That one gain is clear and another is not does not show that they differ, so that is tested too.
    if gains[PLAIN].low > 0 and gain(order[0], PLAIN).low > 0:
        return Recommendation("holding_does_not_pay", ranking)
    return Recommendation("cannot_tell", ranking)
