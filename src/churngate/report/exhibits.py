"""The figures and tables of a run, as files."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from churngate.data.dataset import Dataset
from churngate.data.splitting.splits import Part, Splits
from churngate.explaining.release import concentrations, reliance_table
from churngate.gating.assessment import Assessment
from churngate.metrics.bounds import lower_share, upper_share
from churngate.metrics.probabilities import list_metrics, probability_bins
from churngate.metrics.weights import RowWeights
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Floats
from churngate.report.figures import calibration_figure, roc_figure, threshold_figure, trade_off_figure
from churngate.training.stability.challenger import Candidate
from churngate.training.stability.search import Trial

_LIST_SHARES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)


def exhibits(assessment: Assessment, candidate: Candidate, budget: float) -> dict[str, bytes]:
    """Return each file's name and content."""
    gate = assessment.gate
    scores = {"raw": assessment.judged.raw, "calibrated": assessment.judged.probability}
    curves = {name: reliability(gate.labels, values, gate.weights) for name, values in scores.items()}
    files = {
        "calibration.png": calibration_figure(curves, scores),
        "calibration.csv": pd.concat(curves, names=["scores"]).droplevel(1).to_csv().encode(),
    }
    if gate.labels.min() < gate.labels.max():
        ranked = {"challenger": assessment.judged.probability} | (
            {"champion": gate.champion.probability} if gate.champion else {}
        )
        files["roc.png"] = roc_figure(gate.labels, gate.weights.values, ranked)
        table = by_threshold(gate, assessment.judged, assessment.policy)
        files |= {
            "thresholds.png": threshold_figure(table, assessment.policy.ranking_name),
            "thresholds.csv": table.to_csv(index=False).encode(),
        }
    if candidate.chosen:
        metrics = assessment.metrics["champion"]
        champion = Trial("champion", 0.0, 0.0, metrics["error"], metrics["brier"], within_budget=True)
        table = trade_off([champion, *candidate.trials], candidate.chosen)
        files["trade-off.png"] = trade_off_figure(table, budget)
        files["trade-off.csv"] = table.to_csv(index=False).encode()
    return files


def explanation(dataset: Dataset, splits: Splits, candidate: Candidate, assessment: Assessment) -> dict[str, Any]:
    """Return the columns that the challenger and the champion rely on, and the groups in which the flips are."""
    scorer, rows, at_hand = candidate.model.scorer, splits.churn_rows, splits.churn_rows.in_memory
    flips = assessment.served.differs_from(rows.champion) if rows.champion else None
    return {
        "reliance": reliance_table(scorer, dataset.champion.scorer if dataset.champion else None, splits.gate.rows),
        "concentrations": [] if flips is None else concentrations(at_hand, scorer.columns, flips[: len(at_hand)]),
    }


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
