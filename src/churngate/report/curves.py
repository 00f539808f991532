"""The tables behind the figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from churngate.core.gate.checks import lower_share, upper_share
from churngate.core.metrics.probabilities import probability_bins
from churngate.core.metrics.weights import RowWeights
from churngate.core.stability.search import Trial
from churngate.model.cells import Floats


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
