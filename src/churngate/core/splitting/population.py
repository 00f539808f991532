"""Unlabelled rows on which the budget must hold too."""

from dataclasses import replace

import numpy as np
import pandas as pd

from churngate.core.data.dataset import Dataset
from churngate.core.metrics.weights import RowWeights
from churngate.core.splitting.keys import RowKeys, checked_ids, groups_of, keys_of_ids, keys_of_rows, uniform
from churngate.core.splitting.splits import CALIBRATION_END, Part, Splits
from churngate.errors import DataError
from churngate.model.columns import cells_of, read_rows
from churngate.model.scoring import Model


def with_population(splits: Splits, frame: pd.DataFrame, dataset: Dataset, keys: RowKeys) -> Splits:
    """Add a population, in two parts that share no row: one to tune on and one to certify on."""
    contract = dataset.contract
    inherited = dataset.champion.columns if isinstance(dataset.champion, Model) else []
    rows = read_rows(frame, [*dataset.features, *dataset.policy.columns, *inherited, *contract.split_by])
    ids = keys_of_ids(checked_ids(cells_of(frame, contract.id))) if contract.id else None
    by_id = ids is not None and not contract.time
    own = ids if ids is not None and by_id else keys_of_rows(rows, contract.split_by or dataset.features)
    table = keys.content if contract.time else keys.unit
    # Rows that the table has too follow its splits, which leaves a fifth of them to certify on.
    cut = CALIBRATION_END if np.isin(own, table).any() else 0.5
    units = own if ids is None else ids
    upper = uniform(units) >= cut
    tune = ~upper & ~np.isin(own, table[splits.gate.positions])
    certify = upper & ~np.isin(own, table[splits.calibration.positions])
    if not tune.any() or not certify.any():
        raise DataError(f"the population's {len(frame):,} rows are too few to tune on some and certify on others")

    def part(chosen: np.ndarray) -> Part:
        at = np.flatnonzero(chosen)
        weights = RowWeights.uniform(len(at), groups_of(units[at]))
        return Part(frame, at, rows.take(at), np.full(len(at), np.nan), weights, dataset.champion)

    return replace(splits, population=(part(tune), part(certify)))
