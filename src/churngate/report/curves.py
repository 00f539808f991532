"""The tables behind the figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from churngate.data.splitting.splits import Part
from churngate.metrics.bounds import lower_share, upper_share
from churngate.metrics.probabilities import list_metrics, probability_bins
from churngate.metrics.weights import RowWeights
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Floats
from churngate.training.stability.search import Trial

_LIST_SHARES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)


def reliability(labels: Floats, probability: Floats, weights: RowWeights) -> pd.DataFrame:
    """Return, for each tenth of the scale, the mean prediction, the observed rate and its 95% interval."""
    bins, points = probability_bins(probability), []
    for number in np.unique(bins):
        inside = bins == number
        some = weights.where(inside)
        observed = min(some.mean(labels[inside]), 1.0)
        low, high = lower_share(observed, some.effective_size, 0.025), upper_share(observed, some.effective_size, 0.025)
        points.append((int(inside.sum()), some.mean(probability[inside]), observed, low, high))
    return pd.DataFrame(points, columns=["rows", "predicted", "observed", "low", "high"])


def trade_off(trials: Sequence[Trial], chosen: Trial | None) -> pd.DataFrame:
    """Return each trial's churn, error and Brier score."""
    columns = ["method", "strength", "churn", "error", "brier", "within_budget"]
    table = pd.DataFrame([[getattr(trial, name) for name in columns] for trial in trials], columns=columns)
    return table.assign(chosen=[trial == chosen for trial in trials])


def by_threshold(gate: Part, judged: Predictions, policy: Policy) -> pd.DataFrame:
    """Return what lists of several sizes would give on the gate rows: each is the rows from some score up."""
    scores, points = policy.ranking(judged.calibrated, gate.rows), []
    cuts = np.quantile(scores, 1 - np.array(_LIST_SHARES), weights=gate.weights.values, method="inverted_cdf")
    for threshold in dict.fromkeys(cuts.tolist()):
        listed = scores >= threshold
        point = {"threshold": threshold} | list_metrics(gate.labels, listed, gate.weights)
        if policy.value:
            point["profit"] = gate.total * gate.weights.mean(policy.profit(gate.rows, gate.labels, listed))
        points.append(point)
    return pd.DataFrame(points)
