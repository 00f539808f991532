"""How far fresh rows are from a reference, and whether sampling alone could have put them there."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, xlogy

from churngate.data.profile.histogram import Histogram
from churngate.data.profile.references import Reference, score_rows
from churngate.errors import shorten
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Floats
from churngate.model.reading.columns import Rows

# The chance, over all columns, that sampling alone raises an alarm.
_FALSE_ALARMS = 0.01
# A column that has stopped varying is a breach where at least this share of its rows used to differ.
_VARIED = 0.01


class Bin(NamedTuple):
    """A bin's words, and its share of the reference's rows and of the fresh ones."""

    label: str
    before: float
    now: float


@dataclass(frozen=True)
class Drift:
    """A column's population stability index, and in words its largest change.

    It is a `breach` past both the limit and sampling noise, or where the column is `stuck`: empty, or all in one bin.
    It is none where the column only `moves_with_time`.
    """

    column: str
    index: float
    breach: bool
    stuck: bool
    change: str
    bins: list[Bin] = field(repr=False)
    moves_with_time: bool = False


class Distance(NamedTuple):
    """The drift from one reference: of each feature, largest first, and of the probabilities."""

    reference: Reference
    features: list[Drift]
    scores: Drift

    @classmethod
    def of(cls, reference: Reference, rows: Rows, probability: Floats, weights: RowWeights, limit: float) -> "Distance":
        """Compare rows with a reference."""
        alpha = _FALSE_ALARMS / (len(reference.features) + 1)
        features = [_drift(histogram, rows, weights, limit, alpha) for histogram in reference.features]
        scores = [_drift(histogram, score_rows(probability), weights, limit, alpha) for histogram in reference.scores]
        features.sort(key=lambda drift: (not drift.breach, -drift.index))
        return cls(reference, features, min(scores, key=lambda drift: (drift.breach, drift.index)))

    @property
    def total(self) -> float:
        """The sum of the indices."""
        return sum(drift.index for drift in (self.scores, *self.features))


def _drift(histogram: Histogram, rows: Rows, weights: RowWeights, limit: float, alpha: float) -> Drift:
    every = np.array([histogram.counts, histogram.count_allowing_steps(rows, weights)], dtype=float)
    used = np.asarray(every.any(axis=0))
    counts = every[:, used]
    then, now = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    index = float(np.sum((now - then) * np.log(now / then)))
    shares = every / every.sum(axis=1, keepdims=True)
    labels = histogram.labels(used)
    if histogram.column.kind == "category" and every[1, -2]:
        cells = rows.categories(histogram.column)
        commonest = np.bincount(cells.codes[histogram.bins(rows) == len(histogram.names)]).argmax()
        labels[-2] += f' such as "{shorten(cells.names[commonest], 40)}"'
    bins = [Bin(label, *shares[:, at].tolist()) for at, label in enumerate(labels) if used[at]]
    # What rows have moved to says more than what they have left, so a gain wins a near tie.
    most = max(bins, key=lambda one: max(one.now - one.before, 0.5 * (one.before - one.now)))
    change = f"{most.label} in {most.now:.1%} of rows, against {most.before:.1%} before"
    stuck = _is_stuck(histogram, every[0], every[1], alpha)
    breach = stuck or (index > limit and _chance(counts) < alpha)
    return Drift(histogram.column.name, index, breach, stuck, change, bins)


def _chance(counts: Floats) -> float:
    """Return how often two samples of the same rows would differ this much, by the G-test.

    The index itself will not do: on few rows, the half row that it adds to each empty bin makes it large.
    """
    expected = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / counts.sum()
    return float(chdtrc(max(1, counts.shape[1] - 1), max(0.0, 2 * xlogy(counts, counts / expected).sum())))


def _is_stuck(histogram: Histogram, then: Floats, now: Floats, alpha: float) -> bool:
    """Tell whether a column has lost all its values, or all but one bin's. The index is small if those were rare."""
    filled = np.flatnonzero(now[:-1])
    if len(filled) > (0 if histogram.column.kind == "date" else 1):
        return False
    lost = np.delete(then[:-1], filled)
    # The names with bins were picked for being common in the reference, so their counts there are too high.
    surely = np.maximum(lost - 3 * np.sqrt(lost), 0).sum() / then.sum()
    return bool(lost.sum() >= _VARIED * then.sum() and (1 - surely) ** now.sum() < alpha)
