"""The check of rates finds a moved rate and a faded relation, and lets luck and small gaps pass."""

import numpy as np
import pytest
from scipy.special import expit, logit

from churngate.metrics.weights import RowWeights
from churngate.model.policies.kinds import DEFAULT_POLICY
from churngate.model.predictor import Predictions
from churngate.model.reading.columns import Rows
from churngate.monitoring.performance import outcomes
from churngate.monitoring.rates import check_rates


def judged(count, truth, limit=None):
    """Judge probabilities with a mean of 4.4%, on labels that are drawn from the `truth` of them."""
    rng = np.random.default_rng(0)
    probability = rng.beta(1.5, 32.6, count)
    labels, served = (rng.random(count) < truth(probability)).astype(float), Predictions.of(DEFAULT_POLICY, probability)
    return outcomes(DEFAULT_POLICY, Rows({}, count), served, labels, RowWeights.uniform(count), count, limit)


@pytest.mark.parametrize("truth", [lambda p: 1.5 * p, lambda p: 0.68 * p, lambda p: (p + p.mean()) / 2])
def test_a_moved_rate_or_a_faded_relation_fails_though_k_is_inside_its_limit(truth):
    check = judged(20_000, truth).calibration
    assert (check.status, check.rule) == ("fail", "rates")


def test_half_as_many_again_is_no_pass_on_few_rows_or_under_a_wide_limit():
    assert judged(600, lambda p: 1.6 * p).rates[0].status == "inconclusive"
    assert judged(20_000, lambda p: 1.5 * p, limit=0.1).calibration.status == "inconclusive"


@pytest.mark.parametrize("truth", [lambda p: 1.15 * p, lambda p: expit(0.9 * logit(p) - 0.3)])
def test_a_small_gap_passes_however_many_rows_prove_it(truth):
    assert judged(200_000, truth).calibration.status == "pass"


@pytest.mark.parametrize("copies", [1, 20])
def test_luck_seldom_fails_even_where_an_ids_rows_are_all_alike(copies):
    rng, failed = np.random.default_rng(1), 0
    for count in (5, 30, 200) * 40:
        ids, probability = np.arange(count).repeat(copies), rng.beta(0.5, 3, count)
        labels = (rng.random(count) < probability).astype(float)
        rates = check_rates(labels[ids], probability[ids], RowWeights.uniform(len(ids), ids))
        failed += any(rate.status == "fail" for rate in rates)
    assert failed <= 1
