"""Serve one period's rows with a release, and measure how that turns out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from churngate.backtesting.intervals import Decided
from churngate.backtesting.strategies import Result
from churngate.data.dataset import Dataset
from churngate.data.release import Release
from churngate.data.splitting.keys import row_keys
from churngate.errors import DataError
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
    predictions, weights = predictions or release.predictor.score(rows.frame, *rows.stands_for), _weights(rows, prior)
    judging = _label_weights(rows, prior)
    known = judging.values > 0
    metrics = summarise(
        rows.labels[known],
        predictions.probability[known],
        predictions.decision[known],
        judging if known.all() else judging.where(known),
    )
    metrics["held"] = weights.mean(predictions.held)
    if rows.policy.value:
        profits = rows.policy.profit(rows.rows, rows.labels, predictions.decision)
        metrics["profit"] = _total(rows) * judging.mean(profits)
    if rows.policy.mistakes:
        costs = rows.policy.cost_of_mistakes(rows.rows, rows.labels, predictions.decision)
        metrics["cost"] = _total(rows) * judging.mean(costs)
    if before:
        old = predictions if before.release is release else before.release.predictor.score(rows.frame, *rows.stands_for)
        metrics["churn"] = weights.mean(predictions.differs_from(old))
        metrics["turnover"] = turnover(old.decision, predictions.decision, weights)
    return Served(release, predictions, replace(result, metrics=metrics))


def decided(rows: Dataset, served: Sequence[Served], prior: float | None) -> Decided:
    """Return what is needed to compare a period's strategies later, which leaves out their models."""
    predictions = [one.predictions for one in served]
    return Decided(rows.rows, rows.labels, _label_weights(rows, prior), row_keys(rows).unit, _total(rows), predictions)


def _weights(rows: Dataset, prior: float | None) -> RowWeights:
    return RowWeights.of(rows.labels, prior, None, rows.counts)


def _label_weights(rows: Dataset, prior: float | None) -> RowWeights:
    if rows.treatment and not rows.treatment.weights.any():
        raise DataError("every row of the next period was treated, so nothing can judge it", "use fewer --periods")
    return rows.treatment.applied_to(_weights(rows, prior)) if rows.treatment else _weights(rows, prior)


def _total(rows: Dataset) -> float:
    """Return how many rows a profit is for, which are not those that were always treated."""
    counts = np.ones(len(rows.labels)) if rows.counts is None else rows.counts
    return float(counts[~rows.treatment.unknown].sum() if rows.treatment else counts.sum())
