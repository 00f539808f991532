"""How each calibrator is fitted: on a tally of the rows, so that the cost does not grow with the table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression, nnls
from scipy.special import expit, logit

from churngate.model.calibration import Calibration, integrate_slopes
from churngate.model.reading.cells import Floats, Indices

_CELLS = 400
_SMALLEST_CLIP = 1e-15
# Above zero, so that a curve keeps the order of the scores even where the labels give it no reason to rise.
_LEAST_SLOPE = 1e-3
_KNOTS = 12
_STIFFNESSES = (1000.0, 100.0, 10.0, 1.0, 0.1)


@dataclass(frozen=True)
class Tally:
    """Rows pooled into narrow cells of score, in rising order. No cell straddles one of `edges`."""

    scores: Floats
    rows: Floats
    positives: Floats
    clip: float
    edges: Floats

    @property
    def logits(self) -> Floats:
        return logit(np.clip(self.scores, self.clip, 1 - self.clip))

    def without(self, rows: Floats, positives: Floats) -> Self:
        """Return the tally less some of each cell's rows."""
        kept = self.rows - rows > 1e-9 * self.rows
        rows, positives = (self.rows - rows)[kept], (self.positives - positives)[kept]
        return replace(self, scores=self.scores[kept], rows=rows, positives=positives)


def tally_rows(scores: Floats, labels: Floats, weights: Floats, edges: int) -> tuple[Tally, Indices]:
    """Pool the rows, and return the tally with each row's cell."""
    ordered = np.sort(scores)
    # Whole weights must give the cells that repeated rows would. Otherwise the cells need only be narrow.
    is_whole = (weights != 1).any() and (weights == np.round(weights)).all()
    counts = weights[np.argsort(scores)] if is_whole else np.ones(len(scores))
    clip = _clip(ordered)
    bayes_edges = np.linspace(ordered[0], ordered[-1], edges)
    # Cuts at equal counts resolve the crowded scores, and cuts at equal log odds the sparse tails.
    by_count = ordered[
        np.cumsum(counts)
        .searchsorted(np.floor(np.linspace(0, counts.sum() - 1, _CELLS)), "right")
        .clip(max=len(ordered) - 1)
    ]
    low, high = logit(np.clip(ordered[[0, -1]], clip, 1 - clip))
    by_odds = expit(np.linspace(low, high, _CELLS))
    cuts = np.unique(np.concatenate([ordered[:1], by_count, by_odds, bayes_edges]))
    starts = np.unique(ordered.searchsorted(cuts[cuts <= ordered[-1]]))
    ends = np.append(starts[1:], len(ordered))
    rows = np.add.reduceat(counts, starts)
    # Rounding could carry a mean out of its cell, and so across an edge.
    means = np.clip(np.add.reduceat(ordered * counts, starts) / rows, ordered[starts], ordered[ends - 1])
    cells = ordered[starts[1:]].searchsorted(scores, side="right")
    return Tally(means, np.bincount(cells, weights), np.bincount(cells, weights * labels), clip, bayes_edges), cells  # type: ignore[arg-type]


def _clip(scores: Floats) -> float:
    # A forest's exact 0 means "below my resolution". As a logit of -35 it would steer the whole fit.
    gaps = np.minimum(scores, 1 - scores)
    if gaps.min() > 0:
        return _SMALLEST_CLIP
    return max(float(gaps.min(where=gaps > 0, initial=0.02)) / 2, _SMALLEST_CLIP)


def fit_none(tally: Tally) -> Calibration:
    """Leave the scores as they are."""
    return Calibration("none")


def fit_logistic(tally: Tally) -> Calibration:
    """Fit a straight line from the score's log odds to the label's."""
    line = _regress(tally, tally.logits[:, None])
    return Calibration("logistic", {"clip": tally.clip, "slope": line.slopes[0], "intercept": line.intercept})


def fit_beta(tally: Tally) -> Calibration:
    """Fit beta calibration, in which the low and the high scores each have a slope."""
    scores = np.clip(tally.scores, tally.clip, 1 - tally.clip)
    curve = _regress(tally, np.column_stack([np.log(scores), -np.log1p(-scores)]))
    a, b = curve.slopes
    return Calibration("beta", {"clip": tally.clip, "a": a, "b": b, "intercept": curve.intercept})


def fit_spline(tally: Tally) -> Calibration:
    """Fit a rising quadratic spline in log odds, as stiff as the marginal likelihood prefers."""
    logits = tally.logits
    shares = (tally.rows.cumsum() - tally.rows / 2) / tally.rows.sum()
    knots = np.unique(np.interp(np.linspace(0.01, 0.99, _KNOTS), shares, logits).round(6))
    identity = np.eye(len(knots))
    basis = np.column_stack([integrate_slopes(logits, knots, unit) for unit in identity])
    # Changes of slope are what is penalised, so the stiffest spline is the logistic fit.
    bends = np.diff(identity, axis=0) * _spread(tally)
    curves: list[_Curve] = []
    for stiffness in _STIFFNESSES:
        curves.append(_regress(tally, basis, stiffness * bends.T @ bends, curves[-1] if curves else None))
    evidence = np.array([curve.evidence for curve in curves]) + len(bends) * np.log(_STIFFNESSES) / 2
    # Averaging, unlike picking one, does not jump when a few labels change.
    weights = np.exp(evidence - evidence.max())
    slopes = np.average([curve.slopes for curve in curves], axis=0, weights=weights)
    intercept = np.average([curve.intercept for curve in curves], weights=weights)
    parameters = {"clip": tally.clip, "knots": knots, "slopes": slopes, "intercept": intercept}
    return Calibration("spline", parameters)


def fit_isotonic(tally: Tally) -> Calibration:
    """Fit the rising step function that is nearest to the labels."""
    rows, positives = tally.rows.copy(), tally.positives.copy()
    # Half a contrary row at each end keeps a pure first or last step from claiming certainty.
    positives[0] += 0.5
    rows[0] += 0.5
    rows[-1] += 0.5
    steps = isotonic_regression(positives / rows, weights=rows)
    corners = np.union1d(steps.blocks[:-1], steps.blocks[1:] - 1)
    return Calibration("isotonic", {"scores": tally.scores[corners], "probabilities": steps.x[corners]})


def fit_bayes(tally: Tally, *, rising: bool = False) -> Calibration:
    """Apply Bayes' rule to a histogram of each class's scores. It alone can fall, unless `rising` pools such bins."""
    rows = np.histogram(tally.scores, tally.edges, weights=tally.rows)[0]
    positives = np.histogram(tally.scores, tally.edges, weights=tally.positives)[0]
    # With the observed prior, p(s|1) P(1) is the bin's positives over all rows, so the rule is a ratio of
    # counts. Each bin gets one more row, divided by the prior, so that none claims certainty.
    posterior = (positives + positives.sum() / rows.sum()) / (rows + 1)
    filled = np.flatnonzero(rows)
    if rising:
        posterior[filled] = isotonic_regression(posterior[filled], weights=rows[filled]).x
    probabilities = np.interp(np.arange(len(rows)), filled, posterior[filled])
    return Calibration("bayes", {"edges": tally.edges, "probabilities": probabilities})


# Simplest first.
FITS: dict[str, Callable[[Tally], Calibration]] = {
    "none": fit_none,
    "logistic": fit_logistic,
    "beta": fit_beta,
    "spline": fit_spline,
    "isotonic": fit_isotonic,
    "bayes": fit_bayes,
}


@dataclass(frozen=True)
class _Curve:
    slopes: Floats
    intercept: float
    # Laplace's approximation to the log marginal likelihood, less the penalty's normalising constant.
    evidence: float


def _spread(tally: Tally) -> float:
    logits = tally.logits
    variance = np.average((logits - np.average(logits, weights=tally.rows)) ** 2, weights=tally.rows)
    return max(float(np.sqrt(variance)), 1e-4)


def _regress(tally: Tally, features: Floats, penalty: Floats | None = None, start: _Curve | None = None) -> _Curve:
    """Fit a logistic regression with positive slopes, by Newton steps that each solve a bounded problem."""
    rows, count = tally.rows, features.shape[1]
    positives = tally.positives.sum()
    negatives = rows.sum() - positives
    # Platt's targets stop just short of 0 and 1, which keeps slopes finite when the classes are separated.
    targets = tally.positives * (positives + 1) / (positives + 2) + (rows - tally.positives) / (negatives + 2)
    centre = rows @ features / rows.sum()
    features = features - centre
    # The faint ridge decides between slopes that the scores cannot tell apart.
    penalty = 1e-4 * _spread(tally) ** 2 * np.eye(count) + (0 if penalty is None else penalty)

    def loss(slopes: Floats, level: float) -> float:
        odds = features @ slopes + level
        return float(rows @ np.logaddexp(0, odds) - targets @ odds + slopes @ penalty @ slopes / 2)

    slopes = start.slopes if start else np.full(count, _LEAST_SLOPE)
    level = float(start.intercept + centre @ slopes if start else logit(targets.sum() / rows.sum()))
    current = loss(slopes, level)
    for _ in range(100):
        fitted = expit(features @ slopes + level)
        residuals, weights = targets - rows * fitted, rows * np.maximum(fitted * (1 - fitted), 1e-12)
        # Centring on the weighted mean takes the unbounded intercept out of the system.
        mean = weights @ features / weights.sum()
        centred = features - mean
        hessian = (centred.T * weights) @ centred + penalty
        root = np.linalg.cholesky(hessian + 1e-12 * hessian.trace() * np.eye(count)).T
        pull = np.linalg.solve(root.T, residuals @ centred - penalty @ slopes)
        step = nnls(root, root @ (slopes - _LEAST_SLOPE) + pull, maxiter=1000)[0] + _LEAST_SLOPE - slopes
        rise = residuals.sum() / weights.sum() - mean @ step
        for length in (0.5**halvings for halvings in range(40)):
            if (reached := loss(slopes + length * step, level + length * rise)) <= current:
                break
        slopes, level = slopes + length * step, level + length * rise
        gain, current = current - reached, reached
        if gain < 1e-3:
            break
    log_volume = np.log(root.diagonal()).sum() + np.log(weights.sum()) / 2
    return _Curve(slopes, float(level - centre @ slopes), float(-current - log_volume))
