"""The champion, or what stands in for it, applied to today's rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from churngate.core.data.dataset import Dataset
from churngate.core.metrics.probabilities import auc_with_error
from churngate.core.metrics.weights import RowWeights
from churngate.core.splitting.keys import CALIBRATION_END, keys_of_rows, uniform
from churngate.core.splitting.splits import Part, RowKeys, Scored, Splits, checked_id_keys, groups_of
from churngate.errors import DataError, shorten
from churngate.model.cells import Dialect, Floats
from churngate.model.columns import Column, Rows, examples, find, read_rows
from churngate.model.policy import Policy
from churngate.model.scoring import Model, chain_probability


@dataclass(frozen=True)
class Adopted:
    """A model that churngate did not train: a function from a raw table to scores, and its threshold."""

    scores: Callable[[pd.DataFrame, Dialect], Floats]
    threshold: float | None = None


def logged_scores(name: str) -> Adopted:
    """Return a stand-in that reads the champion's scores from a column."""

    def scores(frame: pd.DataFrame, dialect: Dialect) -> Floats:
        cells, column = frame[find(frame, [name], "check --champion-scores")[0]], Column(name, "number")
        values = read_rows(frame, [column], dialect).numbers(column)
        if (wrong := ~((values >= 0) & (values <= 1))).any():
            raise DataError(
                f'column "{shorten(name)}" must hold a score from 0 to 1 in every row, but {wrong.sum():,} do not: '
                + examples(cells, wrong),
                "leave out the rows that the champion never scored",
            )
        return values

    return Adopted(scores)


def score(model: Model | Adopted, frame: pd.DataFrame, rows: Rows, dialect: Dialect, policy: Policy) -> Scored:
    """Score rows with a version, at its own threshold; logged scores have none, and take today's policy."""
    if isinstance(model, Model):
        return Scored.at(chain_probability(model.links, rows), model.policy.thresholds(rows))
    own = Policy(model.threshold) if model.threshold else policy
    return Scored.at(model.scores(frame, dialect), own.thresholds(rows))


def score_table(model: Model | Adopted, frame: pd.DataFrame, dialect: Dialect) -> Scored:
    """Score a raw table with a registered version."""
    rows = model.read(frame, dialect) if isinstance(model, Model) else Rows({}, len(frame))
    return score(model, frame, rows, dialect, Policy())


def refuse_swapped_labels(train: Part, dataset: Dataset) -> None:
    """Stop where the champion ranks the rows backwards. With balanced classes, no rate would show that."""
    some = train.head(50_000)
    if some.champion is None:
        return
    auc, error = auc_with_error(some.labels, some.champion.probability, some.weights)
    if auc + 3 * error < 0.45:
        raise DataError(
            f'the labels in "{shorten(dataset.contract.target)}" look swapped: '
            f"the champion ranks the rows backwards (AUC {auc:.2f})",
            "correct the export or --positive; if the labels are right, add --redraft",
        )


def with_population(
    splits: Splits, frame: pd.DataFrame, dataset: Dataset, keys: RowKeys, champion: Model | Adopted
) -> Splits:
    """Add a population, in two parts that share no row: one to tune on and one to certify on."""
    contract = dataset.contract
    inherited = champion.columns if isinstance(champion, Model) else []
    rows = read_rows(
        frame, [*dataset.features, *dataset.policy.columns, *inherited, *contract.split_by], dataset.dialect
    )
    ids = checked_id_keys(frame[find(frame, [contract.id])[0]]) if contract.id else None
    by_id = ids is not None and not contract.time
    own = ids if ids is not None and by_id else keys_of_rows(rows, contract.split_by or dataset.features)
    table = keys.content if contract.time else keys.unit
    # Rows that the table has too follow its splits, which leaves a fifth of them to certify on.
    cut = CALIBRATION_END if np.isin(own, table).any() else 0.5
    upper = uniform(own if ids is None else ids) >= cut
    tune = ~upper & ~np.isin(own, table[splits.gate.positions])
    certify = upper & ~np.isin(own, table[splits.calibration.positions])
    if not tune.any() or not certify.any():
        raise DataError(f"the population's {len(frame):,} rows are too few to tune on some and certify on others")
    scored = score(champion, frame, rows, dataset.dialect, dataset.policy)

    def part(chosen: np.ndarray) -> Part:
        at = np.flatnonzero(chosen)
        some, weights = rows.take(at), RowWeights.uniform(len(at), None if ids is None else groups_of(ids[at]))
        return Part(some, np.full(len(at), np.nan), weights, dataset.policy.thresholds(some), scored.take(at), at)

    return replace(splits, population=(part(tune), part(certify)))
