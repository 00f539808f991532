"""The training rows on which hyperparameters are scored: some to choose a winner, and others to confirm it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from churngate.data.splitting.keys import mix, uniform
from churngate.data.splitting.splits import Part
from churngate.errors import DataError
from churngate.model.reading.cells import Floats, Indices
from churngate.model.reading.columns import Column
from churngate.training.examples import FitSpec
from churngate.training.fits import SubmitFit, TrainingData, Tryout, encode
from churngate.training.folds import FOLDS
from churngate.training.recency import age_weights, last_periods


@dataclass(frozen=True, repr=False)
class Holdout:
    """Some of the training `rows`, and the fit that scores them unseen: one to `data` without a `fold`.

    The rows are that fold or, in time order, a period after the data, which is encoded as `later`.
    """

    rows: Indices
    data: TrainingData
    fold: int
    later: Any = None

    def begin(self, hyperparameters: dict[str, Any], submit: SubmitFit) -> Callable[[], Floats]:
        """Begin the fit, and return a function that gives the rows' probabilities."""
        result = submit(self.data, Tryout(hyperparameters, self.fold, self.later))

        def probabilities() -> Floats:
            fit = result()
            return fit.scorer.calibrate(fit.scores)

        return probabilities


@dataclass(frozen=True, repr=False)
class Holdouts:
    """No row is in both lists. A list is empty where the rows are too few."""

    choosing: Sequence[Holdout]
    confirming: Sequence[Holdout]


def by_folds(data: TrainingData) -> Holdouts:
    """Choose on two folds, and confirm on the other three."""
    holdouts = [Holdout(np.flatnonzero(data.folds == fold), data, fold) for fold in _usable_folds(data)[:FOLDS]]
    return Holdouts(holdouts[: len(holdouts) // 2], holdouts[len(holdouts) // 2 :])


def in_time(
    spec: FitSpec, train: Part, features: Sequence[Column], horizon: int, delay: float, half_life: int | None
) -> Holdouts:
    """Confirm on the newest period, and choose on the two before it. Each is scored by a fit to its own past."""
    assert train.times is not None and train.units is not None
    holdouts = []
    for before, period in last_periods(train.times, horizon / len(train), delay):
        past = train.take(before)
        try:
            by_age = age_weights(past.times, half_life and half_life * len(past) / len(train))
            data = encode(spec, past, features, by_age)
        except DataError:
            continue
        if folds := _usable_folds(data):
            holdouts.append(Holdout(period, data, folds[0], data.encoder.matrix(train.rows.take(period))))
    if len(holdouts) == 1:
        # There is no other period, so half of this one's ids choose, and the others confirm.
        only = holdouts[0]
        chooses = uniform(mix(train.units[only.rows])) < 0.5
        halves = (half for half in (chooses, ~chooses) if half.any())
        holdouts = [Holdout(only.rows[half], only.data, only.fold, only.later[half]) for half in halves]
    return Holdouts(holdouts[:-1], holdouts[-1:])


def _usable_folds(data: TrainingData) -> list[int]:
    """Return the folds that have both classes, and leave both to the others."""
    positives = np.bincount(data.folds, data.examples.target)
    by_class = np.array([positives, np.bincount(data.folds) - positives])
    return np.flatnonzero(((by_class > 0) & (by_class < by_class.sum(axis=1, keepdims=True))).all(axis=0)).tolist()
