"""A version against the one before it, by Brier score on the same rows, and whether that calls for a rollback."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from churngate.backtesting.intervals import variance_by_period
from churngate.gating.checks.quality import QUALITY_MARGIN
from churngate.metrics.bounds import ALPHA
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Floats, Indices

Result = Literal["worse", "better", "alike", "unclear"]

# The interval is at its narrowest, for its standard error, at about eight times this many ids.
_TUNED_IDS = 500
# With fewer ids or periods, their spread says too little.
_FEWEST_IDS, _FEWEST_PERIODS = 50, 4


@dataclass(frozen=True)
class Comparison:
    """Two versions' Brier scores and errors on `rows` that neither learnt from.

    `loss` is the share by which the Brier score is above the `previous` version's. It lies from `low` to `high`.
    """

    version: int
    previous: int
    rows: int
    ids: int
    brier: float
    previous_brier: float
    error: float
    previous_error: float
    loss: float
    low: float
    high: float
    result: Result


def compare(rows: pd.DataFrame, version: int, previous: int) -> Comparison:
    """Compare the probabilities `new` and `old`, and the decisions `new_yes` and `old_yes`, by each row's `label`.

    Each row also has its `weight`, its id's `key` and its `period`. A version is `worse` where luck is ruled out and it
    loses more than the gate would have let through.
    """
    labels, new, old = (rows[name].to_numpy(np.float64) for name in ("label", "new", "old"))
    ids, periods = pd.factorize(rows["key"])[0], pd.factorize(rows["period"], sort=True)[0]
    weights = RowWeights.of(labels, None, ids, rows["weight"].to_numpy(np.float64))
    losses, base = (labels - new) ** 2 - (labels - old) ** 2, weights.mean((labels - old) ** 2)
    # Few positives can hide the spread, so it is at least what the two models themselves expect.
    expected = 4 * (new - old) ** 2 * (new * (1 - new) + old * (1 - old)) / 2
    variance = max(_clustered_variance(losses, weights, periods), float(weights.values**2 @ expected))
    count = int(ids.max()) + 1
    reach = standard_errors(count) * variance**0.5 if count >= _FEWEST_IDS else np.inf
    loss, low, high = ((weights.mean(losses) + shift) / (base or np.nan) for shift in (0, -reach, reach))
    error, previous_error = (weights.mean(rows[name].to_numpy() != labels) for name in ("new_yes", "old_yes"))
    brier, result = base + weights.mean(losses), _result(loss, low, high)
    return Comparison(version, previous, len(rows), count, brier, base, error, previous_error, loss, low, high, result)


def standard_errors(ids: int) -> float:
    """Return the reach of a 95% interval that holds at every audit at once, however often the rows are looked at.

    It is Robbins' normal mixture, as Waudby-Smith and others (2024) apply it to a mean with an estimated variance.

    >>> [round(standard_errors(ids), 1) for ids in (100, 4_000, 1_000_000)]
    [6.1, 3.0, 3.7]
    """
    ratio = ids / _TUNED_IDS
    return float(np.sqrt((1 + 1 / ratio) * (np.log1p(ratio) - 2 * np.log(ALPHA))))


def _clustered_variance(values: Floats, weights: RowWeights, periods: Indices) -> float:
    """Return the variance of a mean where an id's rows share their luck, and so do a period's, as in a backtest."""
    assert weights.groups is not None
    by_id, count = weights.standard_error(values) ** 2, int(periods.max()) + 1
    if count < _FEWEST_PERIODS:
        return by_id
    shares = np.bincount(periods, weights.values)
    by_period = variance_by_period(np.bincount(periods, weights.values * values) / shares, shares)
    by_both = RowWeights(weights.values, pd.factorize(weights.groups * count + periods)[0]).standard_error(values) ** 2
    return max(by_id, by_period + max(by_id - by_both, 0))


def _result(loss: float, low: float, high: float) -> Result:
    if low > 0 and loss > QUALITY_MARGIN:
        return "worse"
    return "better" if high < 0 else "alike" if high <= QUALITY_MARGIN else "unclear"
