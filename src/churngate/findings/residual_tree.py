"""Find the group of rows whose labels are furthest from what a model's probabilities, and drift, would explain.

The search grows one branch of a tree, two conditions deep. Each group's labels get two likelihoods: under drift, which
moves the model's log odds a little, and under the best other account, such as that every label is 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, log_expit, logit

from churngate.data.groups import Condition
from churngate.model.reading.cells import Flags, Floats, Indices
from churngate.model.reading.columns import Column, Rows

# The standard deviation of what drift does to a group's log odds, and to their slope, beyond what it does to all rows.
_USUAL_DRIFT = 0.25
_STEPS = np.array([0.3, 0.6, 0.9, 1.2, 1.6, 2, 2.5, 3, 4])
_SHIFT, _SLOPE = (grid.ravel() for grid in np.meshgrid([0, *_STEPS, *-_STEPS], [1, 0.5, 0, -1]))
_MOVE = (_SHIFT**2 + (1 - _SLOPE) ** 2) / 2
# An account or a group that is one of many has more chances to fit by luck, and pays this much evidence for them.
_SEARCH_COST = 4.0
_FEWEST_ROWS, _SMALLEST_SHARE, _SMALL_SHARE, _LARGEST_SHARE = 25, 0.01, 0.03, 0.9
_BINS = 40
_SUREST = float(logit(0.995))


@dataclass(frozen=True)
class Branch:
    """Some conditions, and the evidence against drift in the rows that meet them, as a log likelihood ratio."""

    conditions: tuple[Condition, ...]
    evidence: float


@dataclass(frozen=True, repr=False)
class _Groups:
    """One column's groups. Each is the bins from one of `starts` up to one of `ends`; bin 0 is missing."""

    column: Column
    bins: Indices
    starts: Indices
    ends: Indices

    @classmethod
    def of(cls, rows: Rows, column: Column) -> "_Groups":
        if column.kind == "category":
            bins = rows.categories(column).codes + 1
            starts = np.flatnonzero(np.bincount(bins) >= _FEWEST_ROWS)
            return cls(column, bins, starts, starts + 1)
        values, missing = rows.numbers(column), rows.is_missing(column)
        known = np.sort(values[~missing])
        edges = np.unique(known[np.arange(1, _BINS + 1) * (len(known) - 1) // _BINS]) if len(known) else known
        starts, ends = np.triu_indices(len(edges) + 1, 1)
        bins = np.where(missing, 0, edges.searchsorted(values) + 1)
        return cls(column, bins, np.append(0, starts + 1), np.append(1, ends + 1))

    def sums(self, by_row: Floats, at: Indices) -> Floats:
        """Add up the figures of the rows `at` some positions, for each group."""
        shape = self.bins.max() + 2, len(at)
        members = csr_array((np.ones(len(at)), (self.bins[at] + 1, np.arange(len(at)))), shape)
        running = np.cumsum(members @ by_row, axis=0)
        return running[self.ends] - running[self.starts]

    def condition(self, group: int, rows: Rows) -> Condition:
        """Return a group as a condition on the column's own values."""
        if not (start := self.starts[group]):
            return Condition(self.column)
        if self.column.kind == "category":
            return Condition(self.column, rows.categories(self.column).names[start - 1])
        values = rows.numbers(self.column)[(self.bins >= start) & (self.bins < self.ends[group])]
        return Condition(self.column, low=float(values.min()), high=float(values.max()))


def worst_branch(rows: Rows, columns: Sequence[Column], labels: Floats, expected: Floats, weights: Floats) -> Branch:
    """Return the group with the most evidence. `weights` say how much of an independent observation each row is."""
    offered, total = [_Groups.of(rows, column) for column in columns], weights.sum()
    own = np.clip(logit(expected), -_SUREST, _SUREST)
    drifted = _recalibrated(own, labels, weights)
    drift = _drift_seen(offered, labels, expit(drifted), weights)
    by_row = np.column_stack([_log_likelihoods(labels, own, drifted), np.ones(len(labels))]) * weights[:, None]

    def split(within: Flags) -> tuple[Branch, Condition | None]:
        """Return the best group among some rows, and the one that the model fits worst, whether by drift or not."""
        at, best, worst, misfit = np.flatnonzero(within), Branch((), 0.0), None, 0.0
        figures = by_row[at]
        for groups in offered:
            sums = groups.sums(figures, at)
            size = sums[:, -1]
            usable = (size >= max(_FEWEST_ROWS, _SMALLEST_SHARE * total)) & (size < _LARGEST_SHARE * weights[at].sum())
            if not usable.any():
                continue
            evidence = np.where(
                usable, _evidence(sums[:, :-1], drift) - _SEARCH_COST * (size < _SMALL_SHARE * total), 0
            )
            if evidence.max() > best.evidence:
                best = Branch((groups.condition(int(evidence.argmax()), rows),), float(evidence.max()))
            gain = np.where(usable, sums[:, : len(_SHIFT)].max(axis=1) - sums[:, 0], 0)
            if gain.max() > misfit:
                worst, misfit = groups.condition(int(gain.argmax()), rows), gain.max()
        return best, worst

    best, first = split(weights > 0)
    if first is None:
        return best
    deeper = split(first.holds(rows) & (weights > 0))[0]
    evidence = deeper.evidence - 2 * _SEARCH_COST
    return Branch((first, *deeper.conditions), evidence) if evidence > best.evidence else best


def _drift_seen(offered: Sequence[_Groups], labels: Floats, fitted: Floats, weights: Floats) -> float:
    """Return how far groups' log odds have moved, beyond luck, in the median column. Damage is mostly in one."""
    by_row = np.column_stack([labels - fitted, fitted * (1 - fitted), np.ones(len(labels))]) * weights[:, None]
    squares = []
    for groups in offered:
        residual, variance, size = groups.sums(by_row, np.arange(len(labels))).T
        if (usual := (size > 0.05 * weights.sum()) & (size < 0.35 * weights.sum())).any():
            squares.append(np.mean((residual**2 - variance)[usual] / variance[usual] ** 2))
    return float(np.sqrt(max(0.0, np.median(squares)))) if len(squares) > 2 else 0.0


def _log_likelihoods(labels: Floats, own: Floats, drifted: Floats) -> Floats:
    """Return a column for each shift and slope; for all 1, all 0 and inverted labels; and for the model itself."""
    moved = drifted.mean() + np.outer(drifted - drifted.mean(), _SLOPE) + _SHIFT
    sure = np.full(len(own), _SUREST)
    odds = np.column_stack([moved, sure, -sure, -own, own]) * (2 * labels - 1)[:, None]
    return log_expit(odds.astype(np.float32))


def _evidence(likelihoods: Floats, drift: float) -> Floats:
    moved, damaged, own = likelihoods[:, :-4], likelihoods[:, -4:-1], likelihoods[:, -1]

    def by_drift(spread: float) -> Floats:
        return np.maximum((moved - _MOVE / spread**2).max(axis=1), own)

    # Where all groups have drifted, one that has merely moved must have moved further. Drift seldom looks like damage.
    of_moving = moved.max(axis=1) - _SEARCH_COST - by_drift(max(_USUAL_DRIFT, 2 * drift))
    return np.maximum(damaged.max(axis=1) - by_drift(_USUAL_DRIFT), of_moving)


def _recalibrated(odds: Floats, labels: Floats, weights: Floats) -> Floats:
    """Return log odds with the one shift and slope that fit all rows best, since what moves every row is drift."""
    terms, change, ridge = np.column_stack([np.ones(len(odds)), odds - odds.mean()]), np.zeros(2), 2.0
    for _ in range(20):
        fitted = expit(odds + terms @ change)
        curvature = (terms.T * (weights * fitted * (1 - fitted))) @ terms + ridge * np.eye(2)
        step = np.linalg.solve(curvature, terms.T @ (weights * (labels - fitted)) - ridge * change)
        # Newton's step overshoots where the fit is far off, so it is cut short.
        change += step / max(1.0, np.abs(step).max())
    return odds + terms @ change
