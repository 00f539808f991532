"""A chain of links: a version's own scorer, and the ancestors whose decisions it holds near the threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .background import Background
from .decisions import decide
from .policies.policy import Actions, Policy
from .predictor import Predictions
from .probabilities import Scorer
from .reading.cells import Indices
from .reading.columns import Column, Rows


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
    Its `background` is what a row is compared with to find its reasons. Formats 1 and 2 stored none.
    """

    scorer: Scorer
    policy: Policy
    band: float = 0.0
    version: int | None = None
    lean: float = 0.0
    provenance: Provenance = field(default_factory=Provenance)
    decides_itself: bool = False
    background: Background = ()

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


@dataclass(frozen=True, repr=False)
class Ancestors:
    """The previous decisions that a model carries with it: what its ancestors would do with the same rows."""

    links: Sequence[Link]
    rows: Rows

    def actions(self, at: Indices, otherwise: Actions) -> Actions:
        return score_chain(self.links, self.rows.take(at)).action


def score_chain(links: Sequence[Link], rows: Rows) -> Predictions:
    """Score the rows with the newest link, and decide them against its ancestors."""
    link, previous = links[0], Ancestors(links[1:], rows) if links[1:] else None
    raw = link.scorer.scores(rows)
    probability = link.scorer.calibrate(raw)
    if link.decides_itself and (own := link.scorer.estimator.decide(link.scorer.encoder.matrix(rows))) is not None:
        return Predictions(probability, own, np.zeros_like(own), probability, raw, own)
    return replace(decide(link.policy, probability, rows, previous, link.band, link.lean), raw=raw)
