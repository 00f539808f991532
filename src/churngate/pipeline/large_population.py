"""A population of more than `max_rows` rows. Its cells wait on disk, and memory holds a few numbers for each row.

Those are all that a policy needs. So holding and the gate treat it as any other, and count every row.
"""

import shutil
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
import pandas as pd

from churngate.config.temporary import blaming_temporary_folder
from churngate.data.dataset import Dataset
from churngate.data.row_marks import as_counts
from churngate.data.splitting.population import digest_of_keys, population_keys, population_weights
from churngate.data.splitting.splits import Part
from churngate.metrics.weights import RowWeights
from churngate.model.chain import Link, score_chain
from churngate.model.decisions import KnownDecisions, decide
from churngate.model.policies.policy import Actions, Policy
from churngate.model.policies.ties import order_by_hash, tie_keys
from churngate.model.predictor import Predictions, Predictor
from churngate.model.probabilities import Scorer
from churngate.model.reading.cells import Floats, Indices
from churngate.model.reading.columns import Column, Rows, read_rows
from churngate.model.scoring import Model
from churngate.progress import counted
from churngate.tables.values import concat_batches

OfBatch = Callable[[pd.DataFrame], Any]
_SCORING = "scoring the population"


class StoredRows:
    """Batches of raw rows, in a temporary folder that lasts as long as this does.

    Their source is read only once, since a database need not give its rows in the same order twice.
    """

    @blaming_temporary_folder()
    def __init__(self, batches: Iterable[pd.DataFrame]) -> None:
        self._folder, self._sizes = Path(mkdtemp(prefix="churngate-")), list[int]()
        self._kept: dict[Hashable, tuple[Path, OfBatch]] = {}
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        for frame in filter(len, batches):
            frame.to_pickle(self._folder / str(len(self._sizes)))
            self._sizes.append(len(frame))

    def __len__(self) -> int:
        return sum(self._sizes)

    def batches(self, doing: str) -> Iterator[pd.DataFrame]:
        """Yield each batch."""
        frames = (pd.read_pickle(self._folder / str(at)) for at in range(len(self._sizes)))
        return counted(frames, doing, len, len(self))

    def column(self, of_batch: OfBatch, doing: str) -> Any:
        """Return a function's value for each row."""
        return np.concatenate(list(map(of_batch, self.batches(doing))))

    @blaming_temporary_folder()
    def kept(self, key: Hashable, of_batch: OfBatch, order: Indices) -> Any:
        """Return such a column in some order. It is worked out once for each key, and then waits on disk."""
        if key not in self._kept:
            np.save(file := self._folder / f"{len(self._kept)}.npy", self.column(of_batch, _SCORING)[order])
            # The function keeps alive whatever the key has the `id` of.
            self._kept[key] = file, of_batch
        return np.load(self._kept[key][0])

    def take(self, at: Indices) -> pd.DataFrame:
        """Return the rows at some positions."""
        ordered, inverse = np.unique(at, return_inverse=True)
        ends = np.cumsum(self._sizes)
        parts = zip(
            self.batches("reading the population"),
            np.split(ordered, ordered.searchsorted(ends[:-1])),
            ends,
            strict=True,
        )
        frames = [concat_batches([frame.iloc[own - end + len(frame)]]) for frame, own, end in parts if len(own)]
        return concat_batches(frames).iloc[inverse]


@dataclass(frozen=True, repr=False, kw_only=True)
class LargePopulation(Part):
    """The `stored` rows at some `positions`. Its `table` is empty, and its `rows` have only the policy's amounts.

    It is in order of hash, so its first rows are a random sample, and a list's ties fall as they do in `predict`.
    """

    stored: StoredRows
    columns: Sequence[Column]
    digest: str
    table: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def read(cls, stored: StoredRows, dataset: Dataset) -> "LargePopulation":
        """Read every cell, which finds any that is wrong. No row may have a weight of 0."""
        columns, contract, doing = dataset.scored_columns, dataset.contract, "checking the population"
        keys, counts = stored.column(lambda frame: population_keys(read_rows(frame, columns), dataset), doing), None
        if population_weights(next(stored.batches(doing)), dataset) is not None:
            counts = as_counts(stored.column(lambda frame: population_weights(frame, dataset), doing))
        digest = digest_of_keys(keys, counts)
        if dataset.policy.ranks_rows:
            keys = stored.column(lambda frame: tie_keys(frame, contract.id, contract.target), doing)
        order, size = order_by_hash(keys), len(stored)
        counts = None if counts is None else counts[order]
        population = cls(
            positions=order,
            rows=_amounts(stored, dataset.policy, order),
            # A value that every row has takes no memory this way.
            labels=np.broadcast_to(np.nan, size),
            weights=RowWeights(np.broadcast_to(1 / size, size) if counts is None else counts / counts.sum()),
            champion_predictor=dataset.champion,
            counts=counts,
            stored=stored,
            columns=columns,
            digest=digest,
        )
        # Scoring the rows now finds any that the champion cannot read.
        assert population.champion is not None or dataset.champion is None
        return population

    @property
    def sample(self) -> Part:
        return self._head

    @property
    def in_memory(self) -> Part:
        return self._head

    def take(self, at: Indices) -> Part:
        frame, counts = self.stored.take(self.positions[at]), None if self.counts is None else self.counts[at]
        rows, weights = read_rows(frame, self.columns), self.weights.where(at)
        return Part(frame, np.arange(len(at)), rows, self.labels[at], weights, self.champion_predictor, counts=counts)

    def score(self, predictor: Predictor) -> Predictions:
        if isinstance(predictor, Model) and not predictor.decides_itself:
            return self._decided(predictor.links)
        policy, scored = predictor.policy, map(predictor.score, self.stored.batches(_SCORING))
        columns = zip(*((one.calibrated, one.action) for one in scored), strict=True)
        calibrated, action = (np.concatenate(column)[self.positions] for column in columns)
        rows = _amounts(self.stored, policy, self.positions)
        return Predictions.of(policy, calibrated, rows, None if policy.ranks_rows else action)

    def probability(self, scorer: Scorer) -> Floats:
        return self.stored.kept(
            id(scorer), lambda frame: scorer.probability(read_rows(frame, scorer.columns)), self.positions
        )

    def actions(self, links: Sequence[Link]) -> Actions:
        if links[0].policy.ranks_rows:
            return self._decided(links).action
        columns = [column for link in links for column in link.columns]
        return self.stored.kept(
            tuple((id(link.scorer), link.policy, link.band, link.lean, link.decides_itself) for link in links),
            lambda frame: score_chain(links, read_rows(frame, columns)).action,
            self.positions,
        )

    def _decided(self, links: Sequence[Link]) -> Predictions:
        link, previous = links[0], KnownDecisions(self.actions(links[1:])) if links[1:] else None
        rows = _amounts(self.stored, link.policy, self.positions)
        return decide(link.policy, self.probability(link.scorer), rows, previous, link.band, link.lean)


def _amounts(stored: StoredRows, policy: Policy, order: Indices) -> Rows:
    def numbers(column: Column) -> Floats:
        return stored.kept(column, lambda frame: read_rows(frame, [column]).numbers(column), order)

    return Rows({column: numbers(column) for column in policy.columns}, len(order))
