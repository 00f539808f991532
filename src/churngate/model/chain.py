"""A chain of links: a version's own scorer, and the ancestors that it consults near the threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .calibration import Calibration
from .encoder import Encoder
from .policies.lists import ListPolicy
from .policies.policy import Actions, Policy
from .predictor import Predictions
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


@dataclass(frozen=True)
class Provenance:
    """Which rows a link learnt from, as far as a later run needs to know that it is not judged on them.

    `split` names what kept each row in its split. `rows` and `ids` are the lowest few hashes of the rows' values and
    of their ids, which is a random sample that can be found again in another table. `until` is their latest time.
    """

    split: str = ""
    rows: tuple[int, ...] = ()
    ids: tuple[int, ...] = ()
    until: float | None = None


@dataclass(frozen=True)
class Link:
    """One version in a chain.

    Closer than `band` to its threshold or to an edge, the next link decides for it; in a list, `band` is the bonus of
    the next link's rows. A standalone model has no band, but may `lean`.
    An adopted model may be one that `decides_itself`, by a rule that need not be a threshold.
    """

    scorer: Scorer
    policy: Policy
    band: float = 0.0
    version: int | None = None
    lean: float = 0.0
    provenance: Provenance = field(default_factory=Provenance)
    decides_itself: bool = False

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns that its scorer and its policy read."""
        return (*self.scorer.columns, *self.policy.columns)

    def with_columns(self, change: Callable[[Column], Column]) -> "Link":
        """Return the link with each of its columns changed."""
        encoder = self.scorer.encoder
        features = tuple(replace(feature, column=change(feature.column)) for feature in encoder.features)
        scorer = replace(self.scorer, encoder=replace(encoder, features=features))
        return replace(self, scorer=scorer, policy=self.policy.with_columns(change))


def score_chain(links: Sequence[Link], rows: Rows) -> Predictions:
    """Score the rows, asking each ancestor only about those still inside the band."""
    link, ancestors = links[0], links[1:]
    policy, raw = link.policy, link.scorer.scores(rows)
    probability = link.scorer.calibrate(raw)
    if link.decides_itself and (own := link.scorer.estimator.decide(link.scorer.encoder.matrix(rows))) is not None:
        return Predictions(probability, own, np.zeros_like(own), probability, raw, own)
    action = policy.lean(probability, rows, link.lean)
    if ancestors and len(inside := np.flatnonzero(policy.may_hold(probability, rows, link.band))):
        near = rows.take(inside)
        action[inside] = policy.hold(probability[inside], near, link.band, chain_actions(ancestors, near))
    return replace(Predictions.of(policy, probability, rows, action), raw=raw)


def chain_actions(links: Sequence[Link], rows: Rows) -> Actions:
    """Return what a chain does with each row."""
    return score_chain(links, rows).action


def with_cutoffs(links: Sequence[Link], rows: Rows) -> tuple[Link, ...]:
    """Give each link of a list the cut-offs with which a server would make the same list of these rows."""
    done, listed = list[Link](), np.zeros(len(rows), dtype=bool)
    for link in reversed(links):
        if isinstance(policy := link.policy, ListPolicy):
            scores = policy.ranking(link.scorer.probability(rows), rows)
            held = scores + link.band * listed
            cutoffs = policy.cutoff(scores, rows.whole), policy.cutoff(held, rows.whole)
            link, listed = replace(link, policy=replace(policy, cutoffs=cutoffs)), held >= cutoffs[1]
        done.insert(0, link)
    return tuple(done)
