"""Serve one period's rows with a release, and measure how that turns out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from churngate.backtesting.intervals import Decided
from churngate.backtesting.strategies import Result
from churngate.data.dataset import Dataset
from churngate.data.release import Release
from churngate.data.splitting.keys import row_keys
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


def serve(
    release: Release,
    result: Result,
    before: Served | None,
    rows: Dataset,
    prior: float | None,
    predictions: Predictions | None = None,
) -> Served:
    """Add the period's metrics to a retrain's `result`. `before` is what the same strategy served a period earlier.

    `predictions` are given where the release did not serve the whole period.
    """
    predictions, weights = predictions or release.predictor.score(rows.frame), _weights(rows, prior)
    metrics = summarise(rows.labels, predictions.probability, predictions.decision, weights)
    metrics["held"] = weights.mean(predictions.held)
    if rows.policy.value:
        profits = rows.policy.profit(rows.rows, rows.labels, predictions.decision)
        metrics["profit"] = _total(rows) * weights.mean(profits)
    if before:
        old = predictions if before.release is release else before.release.predictor.score(rows.frame)
        metrics["churn"] = weights.mean(predictions.differs_from(old))
        metrics["turnover"] = turnover(old.decision, predictions.decision, weights)
    return Served(release, predictions, replace(result, metrics=metrics))


def decided(rows: Dataset, served: Sequence[Served], prior: float | None) -> Decided:
    """Return what is needed to compare a period's strategies later, which leaves out their models."""
    predictions = [one.predictions for one in served]
    return Decided(rows.rows, rows.labels, _weights(rows, prior), row_keys(rows).unit, _total(rows), predictions)


def _weights(rows: Dataset, prior: float | None) -> RowWeights:
    return RowWeights.of(rows.labels, prior, None, rows.counts)


def _total(rows: Dataset) -> float:
    return len(rows.labels) if rows.counts is None else float(rows.counts.sum())
