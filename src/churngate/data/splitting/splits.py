"""Divide a dataset into the rows that train and the rows that judge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from churngate.data.dataset import Dataset
from churngate.data.groups import Surprise
from churngate.data.splitting.keys import Keys, RowKeys, groups_of, uniform
from churngate.data.splitting.timeline import Boundary, boundary_in_time
from churngate.data.time_column import time_text
from churngate.data.treatment import Treatment
from churngate.errors import DataError
from churngate.metrics.weights import RowWeights
from churngate.model.chain import Link, score_chain
from churngate.model.policies.policy import Actions
from churngate.model.policies.ties import order_by_hash
from churngate.model.predictor import Predictions, Predictor
from churngate.model.probabilities import Scorer
from churngate.model.reading.cells import Flags, Floats, Indices
from churngate.model.reading.columns import Rows

_GATE_START = 0.8
_BY_HASH = Boundary(least_draw=_GATE_START)
_SAMPLE_ROWS = 50_000
# A population smaller than this says too little of a model to take the gate rows' place.
SMALLEST_POPULATION = 500


@dataclass(frozen=True, repr=False)
class Part:
    """The rows of `table` at some `positions`. Those of a population have no labels.

    `counts` are the rows' own weights, for fits. `weights` are for estimates: they sum to 1, and allow for a prior.
    `units` are the hashes that keep each row in its split, and in its fold.
    Rows that were chosen by more than chance are `among` those of another part, at some places.
    """

    table: pd.DataFrame
    positions: Indices
    rows: Rows
    labels: Floats
    weights: RowWeights
    champion_predictor: Predictor | None
    times: Floats | None = None
    counts: Floats | None = None
    units: Keys | None = None
    treatment: Treatment | None = None
    among: "tuple[Part, Indices] | None" = None

    @classmethod
    def of(cls, dataset: Dataset, keys: RowKeys, at: Indices, prior: float | None = None) -> "Part":
        """Return a dataset's rows at some positions, without their times."""
        labels, counts = dataset.labels[at], None if dataset.counts is None else dataset.counts[at]
        units = keys.unit[at]
        weights = RowWeights.of(labels, prior, groups_of(units), counts)
        rows, treatment = dataset.rows.view(at), dataset.treatment and dataset.treatment.take(at)
        return cls(dataset.frame, at, rows, labels, weights, dataset.champion, None, counts, units, treatment)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def total(self) -> float:
        """The number of rows that these count as."""
        return len(self) if self.counts is None else float(self.counts.sum())

    @property
    def frame(self) -> pd.DataFrame:
        """The rows as the table has them."""
        return self.table.iloc[self.positions]

    @cached_property
    def champion(self) -> Predictions | None:
        """What the champion serves for these rows."""
        if self.among and self.champion_predictor is self.among[0].champion_predictor:
            return (everyone := self.among[0].champion) and everyone.take(self.among[1])
        return self.score(self.champion_predictor) if self.champion_predictor else None

    def score(self, predictor: Predictor) -> Predictions:
        """Give a predictor the raw rows. A list ranks them together with those that they are among."""
        if self.among and predictor.policy.ranks_rows:
            return self.among[0].score(predictor).take(self.among[1])
        return predictor.score(self.frame, self.rows.whole, self.rows.counts)

    def probability(self, scorer: Scorer) -> Floats:
        """Return a scorer's probability for each row."""
        return scorer.probability(self.rows)

    def actions(self, links: Sequence[Link]) -> Actions:
        """Return what a chain of links does with each row."""
        return score_chain(links, self.rows).action

    @cached_property
    def untreated(self) -> "Part":
        """The rows whose labels show the risk if left alone, each counted as the rows that it stands for."""
        if (rows := self.left_alone).treatment is None:
            return rows
        counts = rows.treatment.weights * (1.0 if rows.counts is None else rows.counts)
        return replace(rows, weights=rows.treatment.applied_to(rows.weights), counts=counts, treatment=None)

    @cached_property
    def left_alone(self) -> "Part":
        """The same rows, each counted once. That will do to test a row's outcome against its own probability."""
        return self if self.treatment is None else self.where(self.treatment.weights > 0)

    @property
    def label_weights(self) -> RowWeights:
        """The weights of `untreated`, with a 0 for each of the other rows."""
        return self.treatment.applied_to(self.weights) if self.treatment else self.weights

    def where(self, chosen: Flags) -> "Part":
        """Return the chosen rows, which keep the decisions that they have among all of these."""
        at = np.flatnonzero(chosen)
        return self.take(at) if self.among else replace(self.take(at), among=(self, at))

    @property
    def sample(self) -> "Part":
        """At most 50,000 of the rows. A split is in order of hash, so its first rows are a random sample."""
        return self if len(self) <= _SAMPLE_ROWS else self._head

    @property
    def in_memory(self) -> "Part":
        """The rows whose cells are at hand: all of them or, of a population that is too large to hold, the first."""
        return self

    @cached_property
    def _head(self) -> "Part":
        head = self.take(np.arange(min(len(self), _SAMPLE_ROWS)))
        return replace(head, rows=replace(head.rows, whole=self.rows.whole or len(self)))

    def take(self, at: Indices) -> "Part":
        """Return some of the rows."""
        return replace(
            self,
            positions=self.positions[at],
            rows=self.rows.view(at),
            labels=self.labels[at],
            weights=self.weights.where(at),
            times=None if self.times is None else self.times[at],
            counts=None if self.counts is None else self.counts[at],
            units=None if self.units is None else self.units[at],
            treatment=self.treatment and self.treatment.take(at),
            among=self.among and (self.among[0], self.among[1][at]),
        )


@dataclass(frozen=True, repr=False)
class Splits:
    """The gate's rows, and those that the model which they judge learns from.

    In time order that model is a rehearsal, and the one that is served is fitted again on all rows, `refit`.
    No model learns from a treated row. The gate has those too, since their flips count.
    """

    train: Part
    gate: Part
    refit: Part | None = None
    population: Part | None = None
    # Where the gate's rows are not the newest, this marks those that are known to be new since the champion.
    new_in_gate: Flags | None = None
    # Rows that are too young for a label are a population, but the rows scored after them will differ by luck.
    population_is_past: bool = False
    # Groups of rows whose outcomes the champion did not foresee.
    surprises: tuple[Surprise, ...] = ()
    boundary: Boundary = _BY_HASH

    @property
    def in_time(self) -> bool:
        """Whether the gate's rows are the newest ones."""
        return self.gate.times is not None

    @property
    def churn_rows(self) -> Part:
        """The rows on which `churn` is judged: the population where it is large enough, or else the gate's."""
        return self.population if self.population and len(self.population) >= SMALLEST_POPULATION else self.gate

    def standing_for(self, whole: int) -> "Splits":
        """Return the splits as samples of so many rows."""

        def standing(part: Part) -> Part:
            among = part.among and (standing(part.among[0]), part.among[1])
            return replace(part, rows=replace(part.rows, whole=whole, counts=part.counts), among=among)

        return replace(
            self, train=standing(self.train), gate=standing(self.gate), refit=self.refit and standing(self.refit)
        )


def divide(dataset: Dataset, keys: RowKeys, prior: float | None, *, refit: bool = True) -> Splits:
    """Split the rows, and order each split by hash so that the order of the file makes no difference."""
    times = dataset.rows.numbers(dataset.time) if dataset.time else None
    # A challenger is too sure of the rows that it learnt from, so they neither calibrate nor judge it.
    usable = np.ones(len(dataset.labels), dtype=bool) if dataset.unseen is None else dataset.unseen
    train, gate = usable & ~is_gate_key(keys.unit), usable & is_gate_key(keys.unit)
    boundary = _BY_HASH
    if times is not None:
        draws = uniform(keys.unit[usable])
        boundary = boundary_in_time(times[usable], draws, dataset.cutoff, dataset.label_delay)
        train[usable], gate[usable] = boundary.divide(times[usable], draws)
        if gate.any() and _can_teach(dataset.labels[usable & ~gate]) and not _can_teach(dataset.labels[train]):
            raise _delay_too_long(dataset, times[usable], float(times[gate].min()))
    counted = usable if dataset.treatment is None else dataset.treatment.weights > 0
    _require_rows(dataset, dataset.labels[train & counted], int((gate & counted).sum()))
    order = np.argsort(keys.identity, kind="stable")

    def part(chosen: Flags) -> Part:
        at = order[chosen[order]]
        if chosen is gate:
            # Rows that differ only in their label have neighbouring hashes, and a list would take the negatives first.
            at = at[order_by_hash(keys.identity[at] - dataset.labels[at].astype(np.uint64))]
        return replace(Part.of(dataset, keys, at, prior), times=None if times is None else times[at])

    every_row = part(np.ones_like(gate)).untreated if refit and dataset.time and not dataset.challenger else None
    return Splits(part(train).untreated, part(gate), every_row, boundary=boundary)


def is_gate_key(keys: Keys) -> Flags:
    """Tell which hashes are in the gate's fifth. This is part of the format: no version may learn from those rows."""
    return uniform(keys) >= _GATE_START


def _can_teach(labels: Floats) -> bool:
    return bool(min(labels.sum(), (1 - labels).sum()) >= 3)


def _delay_too_long(dataset: Dataset, times: Floats, gate_start: float) -> DataError:
    time = dataset.time
    assert time
    first, last, needed = (time_text(one, time) for one in (times.min(), times.max(), gate_start - dataset.label_delay))
    return DataError(
        f"the labelled rows span too little time for a label_delay of {dataset.label_delay:g}"
        f"{' days' if time.kind == 'date' else ''}: they are from {first} to {last}. The gate takes the newest, and "
        f"training needs rows of both classes from a whole delay before those, which is {needed} or earlier",
        "add older rows, wait for more outcomes, or check --label-delay",
    )


def _require_rows(dataset: Dataset, train: Floats, gate: int) -> None:
    positives, negatives = int(train.sum()), int((1 - train).sum())
    if gate >= 1 and _can_teach(train):
        return
    hint = "training needs at least three rows of each class, and the gate a few hundred to prove anything: add rows"
    if dataset.treatment:
        hint += f"; {dataset.treatment.treated.sum():,} rows were treated, and only those that were left alone count"
    elif dataset.unseen is not None:
        hint += "; only the rows that --unseen marks are used"
    elif dataset.time:
        hint += "; --time needs at least two different times, further apart than any --label-delay"
    elif len(dataset.labels) >= 200:
        hint += "; rows with the same id, or with no --id the same values, stay in one split"
    raise DataError(
        f"too few rows: of {len(dataset.labels):,}, training gets {positives:,} positive and {negatives:,} negative, "
        f"and the gate gets {gate:,}",
        hint,
    )
