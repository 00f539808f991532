import numpy as np
import pytest
from scipy.stats import binom, binomtest

from benchmarks.simulation import World, band_trials, pass_rates
from churngate.gating.checks.auc import auc_check
from churngate.gating.checks.calibration import calibration_check, default_calibration_limit
from churngate.gating.checks.ece import ece_check
from churngate.gating.checks.quality import quality_check
from churngate.gating.result import exact_check, share_check
from churngate.gating.verdict import outcome_of
from churngate.metrics.bounds import upper_share
from churngate.metrics.weights import RowWeights
from churngate.training.stability.budget import CONFIDENCE, UNREACHABLE, aim_for_gate


def churn(flips, rows, limit=0.025, groups=None):
    return share_check("churn", np.arange(rows) < flips, RowWeights.uniform(rows, groups), limit)


@pytest.mark.parametrize(
    ("flips", "status"),
    [(0, "pass"), (16, "pass"), (17, "inconclusive"), (33, "inconclusive"), (34, "fail"), (1000, "fail")],
)
def test_churn_has_three_results_and_scipys_exact_bound(flips, status):
    check = churn(flips, 1000)
    assert check.status == status
    assert check.bound == pytest.approx(binomtest(flips, 1000, alternative="less").proportion_ci(0.95).high)


def test_the_rows_that_an_inconclusive_check_asks_for_do_settle_it():
    rows = churn(20, 1000).rows_needed
    assert churn(int(0.02 * rows), rows).status == "pass"
    assert churn(int(0.02 * rows * 0.8), int(rows * 0.8)).status == "inconclusive"


def test_a_budget_of_zero_never_passes():
    assert (churn(0, 100_000, 0).status, churn(0, 100_000, 0).rows_needed) == ("inconclusive", None)
    assert churn(1, 100_000, 0).status == "fail"


def test_bounds_count_ids_not_rows():
    assert churn(50, 5000, groups=np.arange(5000) // 5).bound == pytest.approx(churn(10, 1000).bound)


def test_nan_never_passes():
    y, weights = np.tile([0.0, 1.0], 2000), RowWeights.uniform(4000)
    good = np.where(y == 1, 0.99, 0.01)
    for p, passes in [(good, True), (np.append(good[:-1], np.nan), False)]:
        results = [
            calibration_check(y, p, weights),
            quality_check(y, p, np.full(4000, 0.5), weights),
            ece_check(y, p, weights, 0.05),
            auc_check(y, p, weights, 0.6),
            exact_check("serving", np.max(np.abs(good - p)), 1e-9),
        ]
        assert [check.status == "pass" for check in results] == [passes] * 5
        assert (outcome_of(tuple(results)) == "promoted") == passes


@pytest.mark.parametrize(
    ("rows", "rarer", "limit"), [(10_000, 0.3, 0.05), (900, 0.3, 2 / 30), (100, 0.3, 0.1), (10_000, 0.02, 0.01)]
)
def test_the_default_calibration_limit_follows_the_table(rows, rarer, limit):
    assert default_calibration_limit(rows, rarer) == pytest.approx(limit)


def test_a_limit_that_the_user_sets_is_never_changed():
    assert calibration_check(np.tile([0.0, 1.0], 20), np.full(40, 0.5), RowWeights.uniform(40), 0.03).limit == 0.03


def test_a_stated_loss_lets_a_worse_model_pass_quality():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.2, 0.8, 20_000)
    arguments = ((rng.random(20_000) < truth).astype(float), truth + 0.1, truth, RowWeights.uniform(20_000))
    assert quality_check(*arguments).status == "fail"
    assert quality_check(*arguments, loss=0.015).status == "pass"


@pytest.mark.parametrize("rows", [200, 1400, 10_000])
def test_churn_at_its_limit_passes_at_most_one_time_in_twenty(rows):
    passing = [flips for flips in range(rows // 30) if churn(flips, rows).status == "pass"]
    assert 0.03 < binom.pmf(passing, rows, 0.025).sum() <= 0.05


@pytest.mark.parametrize(
    "world",
    [
        (1400, 0.25, 1),
        *(pytest.param(world, marks=pytest.mark.exhaustive) for world in [(200, 0.25, 1), (1400, 0.25, 5)]),
    ],
    ids=str,
)
def test_a_model_just_outside_a_limit_passes_at_most_one_time_in_twenty_and_a_perfect_one_usually_does(world):
    rates = pass_rates(World(*world), 1500)
    perfect = rates.pop("perfect")
    assert max(rates.values()) <= 0.05, rates
    assert perfect >= 0.95 or world[:2] != (1400, 0.25)


def test_a_band_tuned_to_the_aim_passes_the_gate_as_often_as_stated():
    rng, rows = np.random.default_rng(0), 1400
    allowed = round(aim_for_gate(0.025, rows, rows) * rows)
    # Margins are uniform here, so a band that leaves `allowed` tuning rows outside it flips this share of new ones.
    true_churn = np.sort(rng.random((1000, rows)))[:, allowed]
    passed = np.mean([upper_share(flips / rows, rows) <= 0.025 for flips in rng.binomial(rows, true_churn)])
    assert CONFIDENCE - 0.015 <= passed < 0.999
    assert aim_for_gate(0.025, 100, 100) == UNREACHABLE


def test_a_band_set_on_the_gate_rows_breaks_the_budget_at_most_one_time_in_a_hundred():
    # A band that leaves k flips truly flips more than the budget just when the budget's own band would leave k or
    # fewer, and that count is binomial. So the rule's error rate is exact, where a simulation's would be noisy.
    bands = band_trials(World(1400, 0.25), 100)
    (flips,) = bands["flips"].unique()
    assert binom.cdf(flips, 1400, 0.025) <= 0.01 < binom.cdf(flips + 1, 1400, 0.025)
    assert bands["true churn"].mean() == pytest.approx((flips + 1) / 1401, rel=0.06)
