"""Scoring: from rows that have been read to probabilities. `decisions.py` takes it from there."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .calibration import Calibration
from .encoder import Encoder
from .reading.cells import Floats
from .reading.columns import Column, Rows

# Matrix products can differ in the last bit with the size of the batch; rounding takes that out.
_DECIMALS = 10
# The kind of a scorer whose estimator was trained elsewhere, and whose scores are served untouched.
AS_IT_IS = "adopted"


def raw_scores(estimator: Any, matrix: Any) -> Floats:
    """Return a classifier's positive score, or the prediction of a regressor fitted to soft targets."""
    scores = estimator.predict_proba(matrix)[:, 1] if hasattr(estimator, "predict_proba") else estimator.predict(matrix)
    return np.asarray(scores, dtype=np.float64)


def calibrated(calibration: Calibration, scores: Floats) -> Floats:
    """Return the probability that is served for raw scores."""
    return np.round(calibration.apply(scores), _DECIMALS)


@dataclass(frozen=True, repr=False)
class Scorer:
    """An encoder, an estimator and a calibrator."""

    kind: str
    encoder: Encoder
    estimator: Any
    calibration: Calibration

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns that it reads."""
        return tuple(feature.column for feature in self.encoder.features)

    def scores(self, rows: Rows) -> Floats:
        """Return the scores before calibration."""
        scores = np.empty(len(rows))
        for at in self.encoder.batches(rows) if len(rows) else ():
            scores[at] = raw_scores(
                self.estimator, self.encoder.matrix(rows if len(at) == len(rows) else rows.take(at))
            )
        return scores

    def probability(self, rows: Rows) -> Floats:
        """Return the calibrated probabilities."""
        return self.calibrate(self.scores(rows))

    def calibrate(self, scores: Floats) -> Floats:
        """Return the probabilities for raw scores."""
        return scores if self.kind == AS_IT_IS else calibrated(self.calibration, scores)
