"""The population: unlabelled rows that will really be scored. On them churn is a count, and needs no bound."""

import hashlib

import numpy as np
import pandas as pd

from churngate.data.dataset import Dataset
from churngate.data.row_marks import as_counts, read_weights
from churngate.data.splitting.keys import keys_of_rows, mix
from churngate.data.splitting.splits import SMALLEST_POPULATION, Part
from churngate.metrics.weights import RowWeights
from churngate.model.reading.columns import cells_of, has_columns, parse_column, read_rows


def as_population(frame: pd.DataFrame, dataset: Dataset) -> Part:
    """Read raw rows as a population. They are weighted where they have the table's weight column."""
    frame = frame.iloc[dataset.policy.tie_order(frame, dataset.contract.id, dataset.contract.target)]
    weight, counts = dataset.contract.weight, None
    # `predict` gives each row one place on a list, whatever its weight.
    if weight and has_columns(frame, [weight]) and not dataset.policy.ranks_rows:
        counts = read_weights(frame, weight, dataset.contract.dialect)
        frame, counts = frame[counts > 0], as_counts(counts[counts > 0])
    rows, labels = read_rows(frame, dataset.scored_columns), np.full(len(frame), np.nan)
    weights = RowWeights.of(labels, counts=counts)
    part = Part(frame, np.arange(len(frame)), rows, labels, weights, dataset.champion, counts=counts)
    # Scoring the rows now finds any that the champion cannot read.
    assert part.champion is not None or dataset.champion is None
    return part


def population_digest(population: Part, dataset: Dataset) -> str:
    """Return a digest of what today's model reads of a population: the same for every order and file format."""
    columns = [*(dataset.challenger.columns if dataset.challenger else dataset.features), *dataset.policy.columns]
    keys = keys_of_rows(population.rows, columns)
    if population.counts is not None:
        keys = mix(keys + population.counts.astype(np.float32).view(np.uint32))
    return hashlib.sha256(np.sort(keys).tobytes()).hexdigest()[:16]


def waiting_rows(dataset: Dataset, gate: Part) -> pd.DataFrame | None:
    """Return the table's own rows that have no label yet, if there are enough to be a population.

    In time order, an old row without a label is not waiting for one.
    """
    frame = dataset.unlabelled
    if dataset.time and gate.times is not None and len(frame):
        frame = frame[parse_column(cells_of(frame, dataset.time.name), dataset.time)[0] >= gate.times.min()]
    return frame if len(frame) >= SMALLEST_POPULATION else None
