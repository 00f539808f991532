"""What holds a fit to a sample back: too few rows, judged by what the last fourfold of them gave, or too few trees."""

from dataclasses import dataclass, replace

import numpy as np

from churngate.training.boosters import BOOSTERS, trees_in
from churngate.training.fits import Fit, SubmitFit, TrainingData

# Boosting keeps its best trees, so a fit that was still gaining at the end has a few less than it may.
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Headroom:
    """With a `quarter` of the rows the Brier score is higher by that share. It is None where every row taught.

    `tree_limit` has the name and the value of the setting that stopped the boosting, if it was still gaining.
    """

    quarter: float | None = None
    tree_limit: tuple[str, int] | None = None


def tree_limit_reached(data: TrainingData, fit: Fit) -> tuple[str, int] | None:
    """Return the setting that limits the number of trees, and its value, where every fit used nearly all of them."""
    kind = data.spec.kind
    if kind not in ("trees", *BOOSTERS) or not fit.members:
        return None
    key = "max_iter" if kind == "trees" else "n_estimators"
    kept = min(member.n_iter_ if kind == "trees" else trees_in(member) for member in fit.members)
    most = data.spec.hyperparameters[key]
    return (f"{kind}.{key}", most) if kept >= _NEARLY_ALL * most else None


def loss_with_a_quarter(data: TrainingData, fit: Fit, submit: SubmitFit) -> float:
    """Return the share by which the Brier score is higher on one held-out fold, with a quarter of the other folds."""
    fold, folds = data.held_out[0], data.folds
    others = np.setdiff1d(np.arange(folds.max() + 1), [fold])
    at = np.flatnonzero(np.isin(folds, [fold, *others[: max(1, round(len(others) / 4))]]))
    groups = None if data.groups is None else data.groups[at]
    fewer = replace(
        data, examples=data.examples.take(at), groups=groups, folds=folds[at], held_out=(fold,), refit=False
    )
    rows, scores = fit.rows[folds[fit.rows] == fold], fit.scores[folds[fit.rows] == fold]
    labels, weights = data.examples.target[rows], None if data.examples.weights is None else data.examples.weights[rows]
    less, more = (np.average((labels - one) ** 2, weights=weights) for one in (submit(fewer, None)().scores, scores))
    return float(less / more - 1) if more else 0.0
