"""From each period's results to the strategies, each with its gains, and the recommendation."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from churngate.backtesting.intervals import Decided, pooled_gain
from churngate.backtesting.recommendation import NEVER, PLAIN, Recommendation, recommend
from churngate.backtesting.strategies import Result, Strategy
from churngate.metrics.gain import IN_MONEY, measure_of
from churngate.model.policies.policy import Policy


def rank(
    policy: Policy, budgets: Sequence[float], periods: Sequence[Decided], results: Sequence[Sequence[Result]]
) -> tuple[tuple[Strategy, ...], Recommendation]:
    """Compare the strategies. `results` has, for each period, one for each strategy."""
    gain = cache(partial(pooled_gain, policy, periods))
    strategies = tuple(
        Strategy(
            "never" if at == NEVER else "plain" if at == PLAIN else "churngate",
            budget,
            tuple(period[at] for period in results),
            gain(NEVER, at),
            gain(PLAIN, at),
        )
        for at, budget in enumerate([None, None, *budgets])
    )
    figures = strategies[NEVER].series(measure := measure_of(policy))
    return strategies, recommend(budgets, gain, float(np.sum(figures) if measure in IN_MONEY else np.mean(figures)))
