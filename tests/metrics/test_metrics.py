import itertools

import numpy as np
import pytest
from sklearn import metrics

from churngate import calibration_error, churn_breakdown, churn_rate, negative_flip_rate
from churngate.metrics.probabilities import auc_with_error, summarise
from churngate.metrics.weights import RowWeights


def scored(rows, seed=0):
    rng = np.random.default_rng(seed)
    probability = rng.uniform(0.05, 0.95, rows).round(1 if rows < 500 else 3).clip(0.05, 0.95)
    return (rng.random(rows) < probability**2).astype(float), probability


def test_k_is_the_worst_gap_over_every_interval_of_probabilities():
    y, p = scored(200)
    gaps = [abs((y - p)[(p >= low) & (p <= high)].sum()) for low, high in itertools.product(np.unique(p), repeat=2)]
    assert calibration_error(y, p) == pytest.approx(max(gaps) / 200)


def test_k_does_not_depend_on_the_order_of_tied_rows():
    assert calibration_error([1, 1, 0, 0], [0.5] * 4) == calibration_error([1, 0, 1, 0], [0.5] * 4) == 0


def test_weights_count_as_repeated_rows():
    y, p = scored(100)
    times = np.arange(100) % 3 + 1
    assert calibration_error(y, p, sample_weight=times) == pytest.approx(
        calibration_error(y.repeat(times), p.repeat(times))
    )


def test_the_metrics_agree_with_scikit_learn_under_a_prior():
    y, p = scored(2000)
    weights = RowWeights.of(y, prior=0.1)
    assert weights.mean(y) == pytest.approx(0.1)
    found, weights = summarise(y, p, p >= 0.5, weights), {"sample_weight": weights.values}
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, p, **weights))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, p, **weights))
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(y, p, **weights))
    assert found["error"] == pytest.approx(metrics.zero_one_loss(y, p >= 0.5, **weights))


def test_the_standard_error_of_the_auc_matches_its_spread_over_samples():
    aucs, errors = zip(
        *(auc_with_error(*scored(600, seed), RowWeights.uniform(600)) for seed in range(300)), strict=True
    )
    assert np.mean(errors) == pytest.approx(np.std(aucs), rel=0.12)


def test_churn_is_the_sum_of_its_parts_for_any_two_labels():
    y, old, new = np.random.default_rng(0).choice(["no", "yes"], (3, 500))
    parts = churn_breakdown(y, champion=old, challenger=new)
    assert parts["churn"] == churn_rate(champion=old, challenger=new) == pytest.approx(metrics.hamming_loss(old, new))
    assert parts["to_positive"] - parts["to_negative"] == pytest.approx(np.mean(new == "yes") - np.mean(old == "yes"))
    assert parts["positive_flips"] - parts["negative_flips"] == pytest.approx(np.mean(new == y) - np.mean(old == y))
    assert parts["negative_flips"] == negative_flip_rate(y, champion=old, challenger=new)


@pytest.mark.parametrize(("challenger", "message"), [([0.2, 0.9], "not probabilities"), ([1], "shapes")])
def test_churn_refuses_what_is_not_a_decision_a_row(challenger, message):
    with pytest.raises(ValueError, match=message):
        churn_rate(champion=[0, 1], challenger=challenger)


@pytest.mark.parametrize("scores", [[10, 90, 80, 20], [-3, 5, 2, -1], [0.1, np.inf, 0.8, 0.2], [0.1, np.nan, 0.8, 0.2]])
def test_what_is_not_a_probability_has_no_calibration_error(scores):
    with pytest.raises(ValueError, match=r"must lie in \[0, 1\]"):
        calibration_error([0, 1, 1, 0], scores)
