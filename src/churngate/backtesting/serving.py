"""Serve one period's rows with a release, and measure how that turns out."""

from dataclasses import dataclass, replace

from churngate.backtesting.strategies import Result
from churngate.data.dataset import Dataset
from churngate.data.release import Release
from churngate.gating.checks.turnover import turnover
from churngate.metrics.probabilities import summarise
from churngate.metrics.weights import RowWeights
from churngate.model.predictor import Predictions


@dataclass(frozen=True, repr=False)
class Served:
    """The release that serves a period, what it predicts there, and how that turns out."""

    release: Release
    predictions: Predictions
    result: Result


def serve(release: Release, result: Result, before: Served | None, rows: Dataset, prior: float | None) -> Served:
    """Add the period's metrics to a retrain's `result`. `before` is what the same strategy served a period earlier."""
    predictions, weights = release.predictor.score(rows.frame), RowWeights.of(rows.labels, prior, None, rows.counts)
    metrics = summarise(rows.labels, predictions.probability, predictions.decision, weights)
    metrics["held"] = weights.mean(predictions.held)
    if rows.policy.value:
        profits = rows.policy.profit(rows.rows, rows.labels, predictions.decision)
        metrics["profit"] = (len(rows.labels) if rows.counts is None else rows.counts.sum()) * weights.mean(profits)
    if before:
        old = predictions if before.release is release else before.release.predictor.score(rows.frame)
        metrics["churn"] = weights.mean(predictions.differs_from(old))
        metrics["turnover"] = turnover(old.decision, predictions.decision, weights)
    return Served(release, predictions, replace(result, metrics=metrics))
