"""A model: its own scorer, and the ancestors that it consults near the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .calibration import Calibration
from .cells import Dialect, Flags, Floats
from .columns import Column, Contract, Rows, read_rows
from .encoder import Encoder
from .policy import Policy

# How far past the threshold a held probability is put: enough to survive a spreadsheet's 15 digits.
_STEP = 1e-6
# Matrix products can differ in the last bit with the size of the batch; rounding takes that out.
_DECIMALS = 10


def raw_scores(estimator: Any, matrix: Any) -> Floats:
    """Return a classifier's positive score, or the prediction of a regressor fitted to soft targets."""
    scores = estimator.predict_proba(matrix)[:, 1] if hasattr(estimator, "predict_proba") else estimator.predict(matrix)
    return np.asarray(scores, dtype=np.float64)


def calibrated(calibration: Calibration, scores: Floats) -> Floats:
    """Return the probability that is served for raw scores."""
    return np.round(calibration.apply(scores), _DECIMALS)


@dataclass(frozen=True, repr=False)
class Scorer:
    """An encoder, an estimator and a calibrator. A loaded one keeps its estimator's file, to pass on unchanged."""

    kind: str
    encoder: Encoder
    estimator: Any
    calibration: Calibration
    file: bytes | None = None

    def scores(self, rows: Rows) -> Floats:
        """Return the scores before calibration."""
        return raw_scores(self.estimator, self.encoder.matrix(rows)) if len(rows) else np.empty(0)

    def probability(self, rows: Rows) -> Floats:
        """Return the calibrated probabilities."""
        return calibrated(self.calibration, self.scores(rows))


@dataclass(frozen=True)
class Link:
    """One version in a chain.

    Closer than `band` to its threshold, the next link decides for it. A standalone model has no band, but may `lean`.
    """

    scorer: Scorer
    policy: Policy
    band: float = 0.0
    version: int | None = None
    lean: float = 0.0


def hold(probability: Floats, threshold: Floats, band: float, champion: Flags) -> Floats:
    """Move the probabilities that disagree with the champion, and lie within the band, just to its side."""
    moved = (np.abs(probability - threshold) < band) & ((probability >= threshold) != champion)
    target = np.where(champion, threshold + _STEP, threshold - _STEP)
    # No probability reaches a threshold outside (0, 1), so such a row's decision cannot be held.
    return np.where(moved & (target > 0) & (target < 1), target, probability)


def leaned(probability: Floats, threshold: Floats, lean: float) -> Floats:
    """Move the probabilities that are less than `lean` below the threshold just above it; if negative, the reverse."""
    return hold(probability, threshold, abs(lean), np.array(lean > 0)) if lean else probability


def chain_probability(links: Sequence[Link], rows: Rows, own: Floats | None = None) -> Floats:
    """Score the rows, asking each ancestor only about those still inside the band.

    `own` is the first scorer's probability, where the caller has it already.
    """
    link, ancestors = links[0], links[1:]
    probability = link.scorer.probability(rows) if own is None else own.copy()
    threshold = link.policy.thresholds(rows)
    probability = leaned(probability, threshold, link.lean)
    if ancestors:
        inside = np.flatnonzero(np.abs(probability - threshold) < link.band)
        if len(inside):
            decided = chain_decisions(ancestors, rows.take(inside))
            probability[inside] = hold(probability[inside], threshold[inside], link.band, decided)
    return probability


def chain_decisions(links: Sequence[Link], rows: Rows) -> Flags:
    """Return a chain's decisions."""
    return chain_probability(links, rows) >= links[0].policy.thresholds(rows)


@dataclass(frozen=True)
class Model:
    """What is registered and served: a chain of links, newest first, and the contract of its table."""

    links: tuple[Link, ...]
    contract: Contract

    @property
    def policy(self) -> Policy:
        """The policy behind the served decision."""
        return self.links[0].policy

    @property
    def columns(self) -> list[Column]:
        """Every column that scoring needs, the ancestors' included."""
        found: list[Column] = []
        for link in self.links:
            found += [feature.column for feature in link.scorer.encoder.features] + link.policy.columns
        return list(dict.fromkeys(found))

    def read(self, frame: pd.DataFrame, dialect: Dialect | None = None) -> Rows:
        """Read a raw table by this model's contract."""
        return read_rows(frame, self.columns, remembered(dialect or Dialect(), self.contract))

    def score(self, rows: Rows) -> dict[str, Any]:
        """Return `probability` and `decision` for each row, and the money where the policy has amounts."""
        probability = chain_probability(self.links, rows)
        decision = (probability >= self.policy.thresholds(rows)).astype(np.int64)
        return {"probability": probability, "decision": decision, **self.policy.money(rows, probability)}

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Score a raw table: one row out for each row in, in order."""
        return pd.DataFrame(self.score(self.read(frame)), index=frame.index)


def remembered(dialect: Dialect, contract: Contract) -> Dialect:
    """Add to a file's dialect the missing marks and the date order that a model was trained with."""
    missing = tuple(dict.fromkeys(contract.missing + dialect.missing))
    return replace(dialect, missing=missing, date_order=dialect.date_order or contract.date_order)
