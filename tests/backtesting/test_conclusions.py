"""A backtest's intervals allow for periods and ids, and it concludes only what they support."""

from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

from benchmarks.backtest_errors import POLICIES, history, trials
from churngate.backtesting.intervals import Decided, Interval, pooled_gain
from churngate.backtesting.recommendation import recommend
from churngate.metrics.weights import RowWeights
from churngate.model.predictor import Predictions
from churngate.model.reading.columns import Rows

ERROR = POLICIES["error"]


def period(right, wrong, ids):
    """Return 1,000 positive rows, of which the second strategy alone gets some right, and the first alone some."""
    at = np.arange(1000)
    decisions = (at >= right) & (at < right + wrong), at < right
    served = [Predictions.of(ERROR, np.where(decision, 0.6, 0.4)) for decision in decisions]
    return Decided(Rows({}, 1000), np.ones(1000), RowWeights.uniform(1000), (at + ids).astype(np.uint64), 1000, served)


def test_where_periods_differ_the_interval_is_students_about_their_trend():
    gains = [200, -100, 150, -50, 300]
    periods = [period(max(gain, 0), max(-gain, 0), 1000 * at) for at, gain in enumerate([0, *gains])]
    line = stats.linregress(np.arange(-2, 3), gains)
    expected = np.array([line.intercept, *stats.t.interval(0.95, 3, line.intercept, line.intercept_stderr)]) * 5 / 6000
    assert astuple(pooled_gain(ERROR, periods, 0, 1)) == pytest.approx(expected, abs=1e-3)


def test_a_gain_that_begins_halfway_is_not_taken_for_luck():
    periods = [period(50 + 60 * (at > 5), 50, 1000 * at) for at in range(10)]
    assert pooled_gain(ERROR, periods, 0, 1).low > 0


def test_the_same_ids_with_the_same_outcomes_are_no_more_evidence_than_one_period_of_them():
    new, same = ([period(55 * (at > 0), 45 * (at > 0), step * at) for at in range(10)] for step in (1000, 0))
    assert pooled_gain(ERROR, new, 0, 1).low > 0
    assert pooled_gain(ERROR, same, 0, 1).high >= 0.9 * (0.01 + 1.96 * 0.01)
    assert pooled_gain(ERROR, same, 0, 1).low < 0


def test_a_lists_gain_is_in_precision_and_a_profits_is_summed():
    for measure, policy in list(POLICIES.items())[1:]:
        periods = history(policy, "ids", "a gain", np.random.default_rng(0), periods=4)
        if measure == "precision":
            old, new = (np.mean([one.labels[one.served[at].decision].mean() for one in periods]) for at in (0, 1))
        else:
            earned = [one.labels * one.rows.numbers(policy.value.column) - 40 for one in periods]
            pairs = list(zip(earned, periods, strict=True))
            old, new = (sum(amounts[one.served[at].decision].sum() for amounts, one in pairs) for at in (0, 1))
        assert pooled_gain(policy, periods, 0, 1).estimate == pytest.approx(new - old)


def test_with_nothing_to_gain_the_interval_covers_it_and_a_budget_is_seldom_recommended():
    found = trials("error", "ids and periods", "no gain", 100, seed=0, rows=300)
    assert (found["covered"] >= 0.9, found.get("use_budget", 0) <= 0.1) == (True, True)


@pytest.mark.parametrize(
    ("gains", "reach", "expected"),
    [
        ((10, 2, 9), 1, ("use_budget", 0.05, ())),
        ((10, 9.5, 10), 1, ("use_budget", 0.01, (0.05,))),
        ((10, 6, 8), 3, ("use_budget", 0.05, (0.01,))),
        ((10, -1, 0.5), 1, ("holding_does_not_pay", None, ())),
        ((1.1, 0.9, 0.9), 1, ("cannot_tell", None, ())),
        ((0, 0, 0), 5, ("cannot_tell", None, ())),
        ((0, -3, 0), 1, ("retraining_does_not_pay", None, ())),
        ((10, 10, 10), np.inf, ("cannot_tell", None, ())),
    ],
)
def test_the_recommendation(gains, reach, expected):
    def gain(old, new):
        estimate = (0, *gains)[new] - (0, *gains)[old]
        return Interval(estimate, estimate - reach, estimate + reach)

    found = recommend([0.01, 0.05], gain, level=100)
    assert (found.outcome, found.max_churn, found.indistinct) == expected
