import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from churngate.metrics.gain import decision_gain
from churngate.metrics.weights import RowWeights
from churngate.model.policies.lists import ListPolicy
from churngate.model.policies.policy import Amount
from churngate.model.policies.threshold import ThresholdPolicy
from churngate.model.predictor import Predictions
from churngate.model.reading.columns import read_rows

# Each policy, and what its decisions are worth, given each row's outcome or its true chance.
CASES = {
    "error": (ThresholdPolicy(), lambda yes, outcome: -np.where(yes, 1 - outcome, outcome).mean()),
    "precision": (ListPolicy(share=0.1), lambda yes, outcome: outcome[yes].mean()),
    "profit": (
        ThresholdPolicy(value=Amount(100), cost=Amount(10)),
        lambda yes, outcome: (100 * outcome[yes] - 10).sum() / len(yes),
    ),
}


@pytest.mark.parametrize("noise", [0.03, 0.7], ids=["few flips", "many flips"])
@pytest.mark.parametrize("measure", CASES)
def test_the_gain_is_the_measures_difference_and_its_interval_covers_the_truth(measure, noise):
    (policy, worth), random, size = CASES[measure], np.random.default_rng(0), 1000
    rows, covered, widths = read_rows(pd.DataFrame(index=range(size)), []), [], []
    for _ in range(200):
        logit = random.normal(-1, 1.3, size)
        labels = (random.random(size) < expit(logit)).astype(float)
        old, new = (Predictions.of(policy, expit(logit + random.normal(0, off, size)), rows) for off in (noise, 0.01))
        gain = decision_gain(policy, rows, labels, RowWeights.uniform(size), old=old, new=new)
        assert gain.measure == measure
        assert gain.estimate == pytest.approx(worth(new.decision, labels) - worth(old.decision, labels))
        truth = worth(new.decision, expit(logit)) - worth(old.decision, expit(logit))
        covered.append(gain.low <= truth <= gain.high)
        widths.append((gain.standard_error, gain.estimate - truth))
    assert np.mean(covered) >= 0.93
    errors, misses = np.transpose(widths)
    assert errors.mean() < 1.3 * misses.std()
