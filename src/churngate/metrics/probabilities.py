"""How good probabilities are. Each function takes 0/1 labels, probabilities and the rows' weights."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from churngate.metrics.weights import RowWeights, checked_weights
from churngate.model.reading.cells import Flags, Floats, Indices

ECE_BINS = 10
# A mean of probabilities in single precision can land this far outside [0, 1].
_ROUNDING = 1e-6


class Ties(NamedTuple):
    """The `order` that sorts some probabilities, and where in it each run of equal ones `starts`."""

    order: Indices
    starts: Indices

    @classmethod
    def of(cls, probability: Floats) -> "Ties":
        """Sort them."""
        ordered = probability[order := np.argsort(probability)]
        return cls(order, np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])))

    def sums(self, values: Floats) -> Floats:
        """Add up the rows' values for each different probability, in rising order."""
        ordered = values[self.order]
        return ordered if len(self.starts) == len(ordered) else np.add.reduceat(ordered, self.starts)


def calibration_error(y_true: ArrayLike, probability: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Return K, the largest gap between predicted and actual positives over any range of probabilities.

    K is the range of `cumsum(y - p) / n` in order of p, with tied probabilities summed first. It needs no bins.

    >>> calibration_error([0, 1, 1, 1], [0.5, 0.5, 0.5, 0.5])
    0.25
    """
    labels, p = np.asarray(y_true, dtype=float), np.asarray(probability, dtype=float)
    if labels.shape != p.shape or labels.ndim != 1 or not len(p) or not np.isin(labels, (0, 1)).all():
        raise ValueError(f"need as many 0/1 labels as probabilities; got shapes {labels.shape} and {p.shape}")
    if (outside := ~(np.abs(p - 0.5) <= 0.5 + _ROUNDING)).any():
        raise ValueError(f"probabilities must lie in [0, 1]; got {p[outside][0]}")
    weights = checked_weights(sample_weight, len(p))
    return largest_gap(labels, p, np.ones(len(p)) if weights is None else weights)


def largest_gap(labels: Floats, probability: Floats, weights: Floats) -> float:
    """Return K of any numbers. It is NaN where one of them is, which no check passes."""
    return _range_of_path(Ties.of(probability).sums(weights * (labels - probability))) / float(weights.sum())


def _range_of_path(steps: Floats) -> float:
    return float(np.ptp(np.append(np.cumsum(steps), 0.0)))


def probability_bins(probability: Floats) -> Indices:
    """Return each probability's bin, of ten equal ones."""
    return np.clip(np.nan_to_num(probability) * ECE_BINS, 0, ECE_BINS - 1).astype(np.int64)


def ece(labels: Floats, probability: Floats, weights: RowWeights) -> float:
    """Return the expected calibration error: the sum over bins of `|sum(y - p)| / n`.

    >>> ece(np.array([0.0, 1.0]), np.array([0.25, 0.75]), RowWeights.uniform(2))
    0.25
    """
    gaps = np.bincount(probability_bins(probability), weights=weights.values * (labels - probability))
    return float(np.abs(gaps).sum())


def brier(labels: Floats, probability: Floats, weights: RowWeights) -> float:
    """Return the mean of `(y - p) ** 2`.

    >>> brier(np.array([0.0, 1.0]), np.array([0.5, 0.5]), RowWeights.uniform(2))
    0.25
    """
    return weights.mean((labels - probability) ** 2)


def log_loss(labels: Floats, probability: Floats, weights: RowWeights) -> float:
    """Return the mean of `-log p` for the true class, with p kept off 0 and 1."""
    p = np.clip(probability, 1e-15, 1 - 1e-15)
    return -weights.mean(np.log(np.where(labels == 1, p, 1 - p)))


def auc_with_error(labels: Floats, probability: Floats, weights: RowWeights) -> tuple[float, float]:
    """Return the area under the ROC curve and DeLong's standard error; NaN with one class."""
    rate = weights.mean(labels)
    if labels.min() == labels.max() or np.isnan(probability).any():
        return np.nan, np.nan
    ranks = np.unique(probability, return_inverse=True)[1]

    def share_below(members: Floats) -> Floats:
        mass = np.bincount(ranks, weights=weights.values * members)
        return ((np.cumsum(mass) - mass / 2) / mass.sum())[ranks]

    # The share of the other class that each row is ranked rightly against.
    placement = np.where(labels == 1, share_below(1 - labels), 1 - share_below(labels))
    auc = weights.mean(labels * placement) / rate
    return auc, weights.standard_error((placement - auc) / np.where(labels == 1, rate, 1 - rate))


def list_metrics(labels: Floats, listed: Flags, weights: RowWeights) -> dict[str, float]:
    """Return the share of rows with a yes, and their precision, recall and lift. Any of the three may be NaN."""
    flagged, rate, hits = weights.mean(listed), weights.mean(labels), weights.mean(labels * listed)
    precision, recall = hits / (flagged or np.nan), hits / (rate or np.nan)
    return {"flagged": flagged, "precision": precision, "recall": recall, "lift": precision / (rate or np.nan)}


def summarise(labels: Floats, probability: Floats, decision: Flags, weights: RowWeights) -> dict[str, float]:
    """Return the metrics that are logged for every model."""
    # One sort serves both the AUC and K.
    ties = Ties.of(probability)
    positives = ties.sums(weights.values * labels)
    mass = ties.sums(weights.values)
    pairs = positives.sum() * (negatives := mass - positives).sum()
    is_ranked = labels.min() < labels.max() and not np.isnan(probability).any()
    return list_metrics(labels, decision, weights) | {
        "error": weights.mean(decision != labels),
        "auc": float(np.sum(positives * (np.cumsum(negatives) - negatives / 2)) / pairs) if is_ranked else np.nan,
        "log_loss": log_loss(labels, probability, weights),
        "brier": brier(labels, probability, weights),
        "ece": ece(labels, probability, weights),
        "k": _range_of_path(positives - mass * probability[ties.order[ties.starts]]),
    }
