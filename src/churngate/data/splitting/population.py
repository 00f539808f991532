"""The population: unlabelled rows that will really be scored. On them churn is a count, and needs no bound."""

import hashlib

import numpy as np
import pandas as pd

from churngate.data.dataset import Dataset
from churngate.data.row_marks import as_counts, read_weights, weightless
from churngate.data.splitting.keys import Keys, keys_of_rows, mix
from churngate.data.splitting.splits import Part
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Floats
from churngate.model.reading.columns import Rows, cells_of, has_columns, parse_column, read_rows


def as_population(frame: pd.DataFrame, dataset: Dataset) -> Part:
    """Read raw rows as a population."""
    frame = frame.iloc[dataset.policy.tie_order(frame, dataset.contract.id, dataset.contract.target)]
    if (counts := population_weights(frame, dataset)) is not None:
        if not counts.any():
            raise weightless(dataset.contract.weight or "")
        frame, counts = frame[counts > 0], as_counts(counts[counts > 0])
    rows, labels = read_rows(frame, dataset.scored_columns), np.full(len(frame), np.nan)
    weights = RowWeights.of(labels, counts=counts)
    part = Part(frame, np.arange(len(frame)), rows, labels, weights, dataset.champion, counts=counts)
    # Scoring the rows now finds any that the champion cannot read.
    assert part.champion is not None or dataset.champion is None
    return part


def population_weights(frame: pd.DataFrame, dataset: Dataset) -> Floats | None:
    """Return the weights of some of a population's rows, where they have the table's weight column."""
    weight = dataset.contract.weight
    # `predict` gives each row one place on a list, whatever its weight.
    if weight and has_columns(frame, [weight]) and not dataset.policy.ranks_rows:
        return read_weights(frame, weight, dataset.contract.dialect, may_be_zero=True)
    return None


def population_digest(population: Part, dataset: Dataset) -> str:
    """Return a digest of what today's model reads of a population: the same for every order and file format."""
    return digest_of_keys(population_keys(population.rows, dataset), population.counts)


def population_keys(rows: Rows, dataset: Dataset) -> Keys:
    """Hash what today's model reads of each row."""
    columns = dataset.challenger.columns if dataset.challenger else dataset.features
    return keys_of_rows(rows, [*columns, *dataset.policy.columns])


def digest_of_keys(keys: Keys, counts: Floats | None) -> str:
    """Return a digest of rows by their hashes and any weights."""
    if counts is not None:
        keys = mix(keys + counts.astype(np.float32).view(np.uint32))
    return hashlib.sha256(np.sort(keys).data).hexdigest()[:16]


def waiting_rows(dataset: Dataset, since: float | None) -> pd.DataFrame:
    """Return the raw rows that have no label yet. In time order, one from before `since` is not waiting for one."""
    frame = dataset.unlabelled
    if dataset.time and since is not None and len(frame):
        return frame[parse_column(cells_of(frame, dataset.time.name), dataset.time)[0] >= since]
    return frame
