"""What one strategy's decisions gained over another's in all the periods, with a 95% interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from churngate.data.splitting.keys import Keys
from churngate.metrics.bounds import ALPHA
from churngate.metrics.gain import IN_MONEY, RowGains, measure_of, row_gains
from churngate.metrics.weights import RowWeights
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Floats
from churngate.model.reading.columns import Rows


@dataclass(frozen=True)
class Interval:
    """A gain, which is positive where the second strategy is the better. The ends are infinite if nothing bounds it."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True, repr=False)
class Decided:
    """A period's rows, and what each strategy served them. `total` is the number of rows that they count as."""

    rows: Rows
    labels: Floats
    weights: RowWeights
    ids: Keys
    total: float
    served: Sequence[Predictions]


def pooled_gain(policy: Policy, periods: Sequence[Decided], old: int, new: int) -> Interval:
    """Compare two strategies, given by their places in `served`. Money is summed, and a rate is a mean over the rows.

    A period's rows share its luck, and so do an id's rows. The variance is therefore clustered both ways, as by
    Cameron, Gelbach and Miller (2011): that between periods, and what ids carry from one period to another.
    """
    gains = [
        row_gains(policy, one.rows, one.labels, one.weights, old=one.served[old], new=one.served[new])
        for one in periods
    ]
    scales = np.array([one.total for one in periods], dtype=np.float64)
    if measure_of(policy) not in IN_MONEY:
        scales = np.array([len(one.labels) for one in periods]) / sum(len(one.labels) for one in periods)
    estimates = np.array([gain.estimate for gain in gains])
    estimate = float(scales @ estimates)
    # One model serves the first period for every strategy, so it says nothing of how a gain varies.
    if (retrains := len(periods) - 1) < 3:
        return Interval(estimate, -np.inf, np.inf)
    by_id, within_periods = _variances_by_id(periods, gains, scales)
    both_ways = _variance_by_period(estimates[1:], scales[1:]) + max(by_id - within_periods, 0)
    # A few periods may agree by chance, so the interval is at least as wide as the rows alone would make it.
    of_rows = max(by_id, float(np.sum((scales * [gain.least_error for gain in gains]) ** 2)))
    reach = float(max(stdtrit(retrains - 2, 1 - ALPHA / 2) * both_ways**0.5, ndtri(1 - ALPHA / 2) * of_rows**0.5))
    return Interval(estimate, estimate - reach, estimate + reach)


def _variance_by_period(estimates: Floats, scales: Floats) -> float:
    """Return the variance of `scales @ estimates`. Where neighbours are alike, they count as fewer periods.

    A gain grows as the first model goes stale. That is not luck, so the periods are measured from a straight line.
    """
    count, shares = len(scales), scales / scales.sum()
    line = np.polynomial.Polynomial.fit(np.arange(count), estimates, 1, w=np.sqrt(shares))
    # A period draws the line towards itself, and the more so the larger it is.
    gaps = scales * (estimates - line(np.arange(count))) / np.sqrt((1 - shares) * (count - 2) / (count - 1))
    return float(gaps @ gaps + max(gaps[1:] @ gaps[:-1], 0))


def _variances_by_id(periods: Sequence[Decided], gains: Sequence[RowGains], scales: Floats) -> tuple[float, float]:
    """Return the variance with each id as one observation, and with each id in each period as one."""
    luck = [
        scale * one.weights.values * (gain.luck - one.weights.mean(gain.luck))
        for one, gain, scale in zip(periods, gains, scales, strict=True)
    ]
    by_id = _sum_of_squares(np.concatenate(luck), np.concatenate([one.ids for one in periods]))
    return by_id, sum(_sum_of_squares(own, one.ids) for own, one in zip(luck, periods, strict=True))


def _sum_of_squares(luck: Floats, ids: Keys) -> float:
    return float(np.sum(np.bincount(pd.factorize(ids)[0], luck) ** 2))
