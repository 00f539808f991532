"""Choose the rows of a whole table that may teach a model, and encode them, a batch at a time."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from churngate.data.batch_reader import BatchReader
from churngate.data.dataset import Dataset
from churngate.data.row_marks import as_counts, read_weights
from churngate.data.splitting.keys import Keys, RowKeys, mix, shared_units, uniform
from churngate.data.splitting.splits import Part
from churngate.data.splitting.timeline import Boundary
from churngate.model.encoder import Encoder
from churngate.model.reading.cells import Floats
from churngate.training.fits import TrainingData

_MOST_AGES = 4096


@dataclass(frozen=True, repr=False)
class Totals:
    """So many `rows` teach, of which the newest is from the time `until`.

    `taught` has the weight of their negatives and positives, and `held_out` that of the rows that calibrate instead.
    """

    rows: int
    until: float
    taught: Floats
    held_out: Floats

    def __add__(self, other: "Totals") -> "Totals":
        weights = self.taught + other.taught, self.held_out + other.held_out
        return Totals(self.rows + other.rows, max(self.until, other.until), *weights)


@dataclass(frozen=True, repr=False)
class Block:
    """Rows that teach, in single precision, which is all that XGBoost keeps."""

    matrix: NDArray[np.float32]
    target: NDArray[np.float32]
    weights: NDArray[np.float32]
    totals: Totals

    @classmethod
    def joined(cls, blocks: Iterable["Block"]) -> "Block":
        """Stack blocks."""
        matrices, targets, weights, totals = zip(
            *((one.matrix, one.target, one.weights, one.totals) for one in blocks), strict=True
        )
        return cls(np.vstack(matrices), np.hstack(targets), np.hstack(weights), sum(totals[1:], totals[0]))

    def __sizeof__(self) -> int:
        """Dask goes by this in deciding what to move, and what to put on disk."""
        return self.matrix.nbytes + self.target.nbytes + self.weights.nbytes


@dataclass(frozen=True, repr=False)
class Units:
    """Gives any row the unit that it has in the sample, or would have.

    Where there is no id, rows that are equal by chance each have a unit of their own. `common` are the units that they
    would share, and `own` those that the sample gave them, by their place in the table.
    """

    common: Keys
    own: pd.Series

    @classmethod
    def of(cls, sample: Dataset, keys: RowKeys) -> "Units":
        """Find the rows of a sample that were set apart."""
        shared = shared_units(sample) if keys.coincident else keys.unit
        apart = shared != keys.unit
        return cls(np.unique(shared[apart]), pd.Series(keys.unit[apart], sample.frame.index[apart]))

    def __call__(self, batch: Dataset) -> Keys:
        """Return each row's unit."""
        units = shared_units(batch)
        if len(self.own):
            places = batch.frame.index
            units = np.where(pd.Index(units).isin(self.common), mix(units + places.to_numpy(np.uint64)), units)
            found = self.own.index.get_indexer(places)
            units[found >= 0] = self.own.to_numpy()[found[found >= 0]]
        return units


@dataclass(frozen=True, repr=False)
class BlockMaker:
    """Makes a block of each raw batch, by the rules that a fit to the sample would follow.

    The `boundary` keeps out the gate's rows, unless this is a refit. No row of a `held_out` unit teaches. A weight of
    `one_row` counts as one, and `ages` has some times and the weights that the sample's rows have for them.
    """

    read: BatchReader
    encoder: Encoder
    units: Units
    boundary: Boundary | None
    held_out: Keys
    one_row: float
    ages: tuple[Floats, Floats] | None

    @classmethod
    def of(
        cls,
        sample: Dataset,
        keys: RowKeys,
        train: Part,
        data: TrainingData,
        boundary: Boundary | None,
        by_age: Floats | None,
    ) -> "BlockMaker":
        """Take the rules from the sample's training rows, which `data` has encoded."""
        one_row, ages = 1.0, None
        if name := sample.contract.weight:
            written = read_weights(sample.frame, name, sample.contract.dialect)
            one_row = float(written[0] / as_counts(written)[0])
        if by_age is not None and train.times is not None:
            times, first = np.unique(train.times, return_index=True)
            kept = np.unique(np.linspace(0, len(times) - 1, _MOST_AGES).astype(np.intp))
            ages = times[kept], by_age[first[kept]]
        held_out = np.unique(keys.unit[train.positions[np.isin(data.folds, data.held_out)]])
        return cls(BatchReader.of(sample), data.encoder, Units.of(sample, keys), boundary, held_out, one_row, ages)

    @property
    def is_weighted(self) -> bool:
        """Whether rows may differ in weight."""
        return self.ages is not None or self.read.like.contract.weight is not None

    def __call__(self, frame: pd.DataFrame) -> Block:
        """Return those of a batch's rows that teach."""
        batch = self.read(frame)
        count = len(batch.labels)
        units = self.units(batch) if count else np.zeros(0, dtype=np.uint64)
        times = batch.rows.numbers(batch.time) if batch.time else np.zeros(count)
        allowed = self.boundary.divide(times, uniform(units))[0] if self.boundary else np.ones(count, dtype=bool)
        if batch.treated is not None:
            allowed &= ~batch.treated
        weights = np.ones(count) if batch.counts is None else batch.counts / self.one_row
        if self.ages is not None:
            weights = weights * np.interp(times, *self.ages)
        is_held_out = pd.Index(units).isin(self.held_out)
        at, held = np.flatnonzero(allowed & ~is_held_out), np.flatnonzero(allowed & is_held_out)
        by_class = (
            np.bincount(batch.labels[rows].astype(np.intp), weights[rows], 2).astype(np.float64) for rows in (at, held)
        )
        totals = Totals(len(at), float(times[at].max(initial=-np.inf)), *by_class)
        matrix = self.encoder.matrix(batch.rows.take(at)).astype(np.float32, order="C")
        return Block(matrix, batch.labels[at].astype(np.float32), weights[at].astype(np.float32), totals)
