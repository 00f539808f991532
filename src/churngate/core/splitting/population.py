"""The population: unlabelled rows that will really be scored. On them churn is a count, and needs no bound."""

import numpy as np
import pandas as pd

from churngate.core.data.dataset import Dataset
from churngate.core.metrics.weights import RowWeights
from churngate.core.splitting.splits import SMALLEST_POPULATION, Part
from churngate.model.columns import cells_of, parse_column, read_rows
from churngate.model.scoring import Model


def as_population(frame: pd.DataFrame, dataset: Dataset) -> Part:
    """Read raw rows as a population."""
    inherited = dataset.champion.columns if isinstance(dataset.champion, Model) else []
    rows, count = read_rows(frame, [*dataset.features, *dataset.policy.columns, *inherited]), len(frame)
    part = Part(frame, np.arange(count), rows, np.full(count, np.nan), RowWeights.uniform(count), dataset.champion)
    # Scoring the rows now finds any that the champion cannot read.
    assert part.champion is not None
    return part


def waiting_rows(dataset: Dataset, gate: Part) -> pd.DataFrame | None:
    """Return the table's own rows that have no label yet, if there are enough to be a population.

    In time order, an old row without a label is not waiting for one.
    """
    frame = dataset.unlabelled
    if dataset.time and gate.times is not None and len(frame):
        frame = frame[parse_column(cells_of(frame, dataset.time.name), dataset.time)[0] >= gate.times.min()]
    return frame if len(frame) >= SMALLEST_POPULATION else None
