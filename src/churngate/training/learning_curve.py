"""Whether more rows would help, judged by what the last fourfold of them gave."""

from dataclasses import replace

import numpy as np

from churngate.training.fits import Fit, SubmitFit, TrainingData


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
