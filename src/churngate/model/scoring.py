"""The predictor that churngate trains, stores and serves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ..errors import DataError
from .background import background_of
from .chain import Link, Provenance, score_chain
from .decisions import KnownDecisions, decide
from .policies.policy import Policy
from .predictor import Predictions, Predictor
from .probabilities import Scorer
from .reading.cells import Dialect, Floats, canonical_text, locate, normalize_name
from .reading.columns import Column, Contract, Rows, read_rows
from .reading.notation import column_for_table, in_plain_notation, is_plain_table


@dataclass(frozen=True)
class Model(Predictor):
    """A chain of links, newest first, and the contract of its table. Each link's columns say how they are read."""

    links: tuple[Link, ...]
    contract: Contract

    @classmethod
    def of(cls, scorer: Scorer, policy: Policy, contract: Contract, provenance: Provenance | None = None) -> Self:
        """Return a model that holds no earlier decision."""
        return cls((Link(scorer, policy, provenance=provenance or Provenance()),), contract)

    @property
    def policy(self) -> Policy:
        return self.links[0].policy

    @property
    def scorer(self) -> Scorer:
        return self.links[0].scorer

    @property
    def band(self) -> float:
        """The width within which it holds its ancestors' decisions."""
        return self.links[0].band

    @cached_property
    def columns(self) -> list[Column]:
        return super().columns

    @property
    def result_types(self) -> dict[str, Any]:
        """The name and the dtype of each column that `predict` gives."""
        nothing, rows = np.empty(0), Rows(dict.fromkeys(self.policy.columns, np.empty(0)), 0)
        results = replace(decide(self.policy, nothing, rows), money=self.policy.money(rows, nothing))
        return dict(results.to_frame(pd.RangeIndex(0)).dtypes)

    def chain(self) -> tuple[Link, ...]:
        return self.links

    def read(self, frame: pd.DataFrame) -> Rows:
        """Read a raw table. A model that was trained on 1.234,5 also takes 1234.5, where that is not ambiguous."""
        try:
            return read_rows(frame, self.columns)
        except DataError:
            if not is_plain_table(frame, self.columns):
                raise
        rows = read_rows(frame, map(in_plain_notation, self.columns))
        return Rows({column: rows.values[in_plain_notation(column)] for column in self.columns}, len(rows))

    def score(self, frame: pd.DataFrame, whole: int | None = None, counts: Floats | None = None) -> Predictions:
        return self.score_rows(replace(self.read(frame), whole=whole, counts=counts))

    def with_policy(self, policy: Policy) -> Self:
        """Its ancestors go on holding, unless the new actions, or the units of their bands, are of another kind."""
        is_alike = policy.is_like(self.policy) and policy.widest == self.policy.widest
        links = self.links if is_alike else (replace(self.links[0], band=0.0),)
        return replace(self, links=tuple(replace(one, policy=policy, lean=0.0, decides_itself=False) for one in links))

    def with_cutoffs(self, rows: Rows) -> Self:
        """Return it with what a server needs to decide these rows one by one as it decides them together."""
        if not self.policy.ranks_rows:
            return self
        links, previous = list[Link](), np.zeros(len(rows), dtype=bool)
        for link in reversed(self.links):
            probability = link.scorer.probability(rows)
            policy = link.policy.with_cutoffs(probability, rows, link.band, previous)
            previous = policy.for_server().hold(probability, rows, link.band, previous)
            links.insert(0, replace(link, policy=policy))
        return replace(self, links=tuple(links))

    def with_backgrounds(self, rows: Rows, weights: Floats | None) -> Self:
        """Return it with a summary of these rows as the background of each link that has none."""
        if all(link.background for link in self.links):
            return self
        links = (
            replace(link, background=link.background or background_of(link.scorer.columns, rows, weights))
            for link in self.links
        )
        return replace(self, links=tuple(links))

    def for_server(self) -> Self:
        return replace(self, links=tuple(replace(link, policy=link.policy.for_server()) for link in self.links))

    def score_rows(self, rows: Rows) -> Predictions:
        """Score rows that have been read."""
        predictions = score_chain(self.links, rows)
        return replace(predictions, money=self.policy.money(rows, predictions.calibrated))

    def score_batch(self, rows: Rows) -> tuple[Predictions, dict[str, Floats]]:
        """Score part of a table that must be decided whole. Return stand-in results, and what `decide_whole` needs."""
        alone = replace(self, links=self.links[:1]).score_rows(rows)
        needed = {}
        for at, link in enumerate(self.links):
            needed[f"{at}"] = link.scorer.probability(rows) if at else alone.calibrated
            needed |= {f"{at} {column.name}": rows.numbers(column) for column in link.policy.columns}
        return alone, needed

    def decide_whole(self, needed: Callable[[str], Floats]) -> Predictions:
        """Decide a table from what `score_batch` returned for its parts. It is fetched a link at a time."""
        previous = None
        for at, link in reversed(list(enumerate(self.links))):
            probability = needed(f"{at}")
            rows = Rows({column: needed(f"{at} {column.name}") for column in link.policy.columns}, len(probability))
            decided = decide(link.policy, probability, rows, previous, link.band, link.lean)
            previous = KnownDecisions(decided.action)
        return decided

    def with_flags(self, flags: Dialect) -> Self:
        """Flags that the model was trained with change nothing, and no mark hides a category that it has learnt."""
        trained = self.contract.dialect
        changes: dict[str, str | None] = {}
        if flags.has_notation and (flags.decimal, flags.thousands) != (trained.decimal, trained.thousands):
            changes |= {"decimal": flags.decimal, "thousands": flags.thousands}
        if flags.date_order not in (None, trained.date_order):
            changes["date_order"] = flags.date_order
        marks = [mark for mark in flags.missing if mark not in trained.missing]
        features = [feature for scorer in self.scorers for feature in scorer.encoder.features]

        def change(column: Column) -> Column:
            if column.foreign and column.kind == "category":
                return column
            learnt = [name for feature in features if feature.column == column for name in feature.names]
            new = [mark for mark in marks if locate([canonical_text(mark)], learnt)[0] < 0]
            # A mark such as -999 is a value to a model that was trained elsewhere.
            new = [mark for mark in new if mark in flags.missing_words or not column.foreign]
            return column.read_by(replace(column.dialect, missing=(*column.dialect.missing, *new), **changes))

        return self.with_columns(change) if changes or marks else self

    def for_table(self, frame: pd.DataFrame, dialect: Dialect) -> Self:
        labels = {normalize_name(label): label for label in frame}
        features = [feature for scorer in self.scorers for feature in scorer.encoder.features]
        means = {feature.column: feature.center[0] for feature in features if feature.center}

        def change(column: Column) -> Column:
            label = labels.get(normalize_name(column.name))
            return column if label is None else column_for_table(column, frame[label], dialect, means.get(column))

        return self.with_columns(change)

    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        """Return the model with each of its columns changed."""
        change = cache(change)
        contract = replace(self.contract, split_by=tuple(map(change, self.contract.split_by)))
        return replace(self, links=tuple(link.with_columns(change) for link in self.links), contract=contract)
