"""What one model's decisions gain over another's on the same rows, in the terms that matter to whoever acts on them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from churngate.metrics.bounds import ALPHA
from churngate.metrics.weights import RowWeights
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Flags, Floats
from churngate.model.reading.columns import Rows

Measure = Literal["profit", "precision", "error", "cost"]
LOWER_IS_BETTER = ("error", "cost")
# These are sums over the rows, and the others are rates.
IN_MONEY = ("profit", "cost")


@dataclass(frozen=True)
class Gain:
    """A measure of two models' decisions, and by how much the new one's are better, with a 95% interval.

    Money is for one row. For a measure that is better when lower, the `estimate` is `old` less `new`. `flips` counts
    the rows whose yes or no differs.
    """

    measure: Measure
    old: float
    new: float
    estimate: float
    low: float
    high: float
    standard_error: float
    flips: int


@dataclass(frozen=True, repr=False)
class RowGains:
    """A `Gain` before it has an interval.

    The `estimate` varies as the weighted mean of the rows' `luck` does. Its standard error is at least `least_error`.
    """

    old: float
    new: float
    estimate: float
    luck: Floats
    least_error: float


def measure_of(policy: Policy) -> Measure:
    """Return what decisions are judged by: money if any is set, a list's precision, or else the share wrong."""
    if policy.mistakes:
        return "cost"
    return "profit" if policy.value else "precision" if policy.ranks_rows else "error"


def profit_assumption(policy: Policy) -> str | None:
    """Say what a profit rests on. It is worked out from the risk, and only a control group shows what offers do."""
    if not policy.value:
        return None
    return (
        f"Profit is an estimate. It assumes that an offer saves {policy.success * 100:g}% of the value at risk, and "
        "that no offer changed the outcomes behind it."
    )


def row_gains(
    policy: Policy, rows: Rows, labels: Floats, weights: RowWeights, *, old: Predictions, new: Predictions
) -> RowGains:
    """Compare two models' decisions row by row. Rows on which they agree cancel, so little luck is left."""
    measure = measure_of(policy)

    def worth(decision: Flags, outcome: Floats) -> Floats:
        """Return each row's part in the measure, which is their weighted mean."""
        if measure == "profit":
            return policy.profit(rows, outcome, decision)
        if measure == "cost":
            return policy.cost_of_mistakes(rows, outcome, decision)
        if measure == "precision":
            return outcome * decision / (weights.mean(decision) or np.nan)
        return (decision != outcome).astype(np.float64)

    def gained(outcome: Floats) -> Floats:
        return (worth(new.decision, outcome) - worth(old.decision, outcome)) * (-1 if measure in LOWER_IS_BETTER else 1)

    before, after = (weights.mean(worth(one.decision, labels)) for one in (old, new))
    gains, flips = gained(labels), old.decision != new.decision
    estimate = weights.mean(gains)
    if measure == "precision" and flips.any():
        # A row that joins a list takes another's place, so only what it has over a row at the list's end is luck.
        gains = gained(labels - weights.where(flips).mean(labels[flips]))
    # A few flips may all turn out alike, which hides their spread. So it is at least what the two models expect.
    chance, stake = (old.calibrated + new.calibrated) / 2, gained(np.ones(len(labels))) - gained(np.zeros(len(labels)))
    expected = float(np.sqrt(np.sum((weights.values * stake) ** 2 * chance * (1 - chance))))
    return RowGains(before, after, estimate, gains, expected)


def decision_gain(
    policy: Policy, rows: Rows, labels: Floats, weights: RowWeights, *, old: Predictions, new: Predictions
) -> Gain:
    """Return what the new decisions gain on one set of rows, with its interval."""
    found, flips = row_gains(policy, rows, labels, weights, old=old, new=new), old.decision != new.decision
    error = max(weights.standard_error(found.luck), found.least_error)
    evidence = weights.where(flips).effective_size if flips.any() else 0
    reach = float(stdtrit(max(evidence - 1, 1), 1 - ALPHA / 2)) * error
    low, high = found.estimate - reach, found.estimate + reach
    return Gain(measure_of(policy), found.old, found.new, found.estimate, low, high, error, int(flips.sum()))
