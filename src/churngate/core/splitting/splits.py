"""Divide a dataset into its three splits, each with what the champion makes of its rows."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from churngate.core.data.dataset import Dataset
from churngate.core.metrics.weights import RowWeights
from churngate.core.splitting.keys import SPLITS, Keys, keys_of_ids, keys_of_rows, mix, split_by_key, split_by_time
from churngate.errors import DataError, shorten
from churngate.model.cells import Flags, Floats, Indices, read_ids
from churngate.model.columns import Rows, examples


@dataclass(frozen=True, repr=False)
class Scored:
    """A model's probabilities and decisions on some rows."""

    probability: Floats
    decision: Flags

    @classmethod
    def at(cls, probability: Floats, thresholds: Floats) -> "Scored":
        """Decide at the thresholds."""
        return cls(probability, probability >= thresholds)

    def take(self, positions: Indices) -> "Scored":
        """Return the rows at these positions."""
        return Scored(self.probability[positions], self.decision[positions])


@dataclass(frozen=True, repr=False)
class Part:
    """Some rows of a table. Those of a population have no labels, and a first run has no champion."""

    rows: Rows
    labels: Floats
    weights: RowWeights
    thresholds: Floats
    champion: Scored | None
    positions: Indices

    def head(self, count: int) -> "Part":
        """Return the first rows: of a split, which is in order of hash, a random sample."""
        at = np.arange(min(count, len(self.labels)))
        champion = self.champion.take(at) if self.champion else None
        return Part(
            self.rows.take(at),
            self.labels[at],
            self.weights.where(at),
            self.thresholds[at],
            champion,
            self.positions[at],
        )


@dataclass(frozen=True, repr=False)
class Splits:
    """The three splits, and the two parts of a population: one to tune on, one to certify on."""

    train: Part
    calibration: Part
    gate: Part
    population: tuple[Part, Part] | None = None


@dataclass(frozen=True, repr=False)
class RowKeys:
    """`content` hashes a row's values; `unit` hashes what keeps it in its split."""

    content: Keys
    unit: Keys


def row_keys(dataset: Dataset) -> RowKeys:
    """Hash a dataset's rows."""
    contract = dataset.contract
    content = keys_of_rows(dataset.rows, dataset.features)
    if contract.id:
        return RowKeys(content, checked_id_keys(dataset.cells(contract.id)))
    same = contract.split_by in ((), dataset.features)
    return RowKeys(content, content if same else keys_of_rows(dataset.rows, contract.split_by))


def checked_id_keys(cells: pd.Series) -> Keys:
    """Hash a column of ids, none of which may be missing."""
    ids = read_ids(cells)
    if (missing := (ids == "").to_numpy()).any():
        raise DataError(
            f'the id column "{shorten(str(cells.name))}" is empty in {missing.sum():,} rows: {examples(ids, missing)}',
            "fill them in, or run without --id",
        )
    return keys_of_ids(ids)


def fingerprint(dataset: Dataset, keys: RowKeys) -> str:
    """Return a digest of the rows as they are used: the same for every order and file format."""
    others = [column for column in (*dataset.policy.columns, *dataset.segments, dataset.time) if column]
    rows = _identities(dataset, keys) + keys_of_rows(dataset.rows, others)
    # The keys round numbers to single precision; a change past that is still a change of data.
    for column in dataset.features:
        if column.kind != "category":
            rows = mix(rows + np.nan_to_num(dataset.rows.numbers(column) + 0.0).view(np.uint64))
    return hashlib.sha256(np.sort(rows).tobytes()).hexdigest()[:32]


def divide(dataset: Dataset, keys: RowKeys, champion: Scored | None, prior: float | None) -> Splits:
    """Split the rows, and order each split by hash so that the order of the file makes no difference."""
    assigned = split_by_time(dataset.rows.numbers(dataset.time)) if dataset.time else split_by_key(keys.unit)
    order = np.argsort(_identities(dataset, keys), kind="stable")
    parts = []
    for number, name in enumerate(SPLITS):
        positions = order[assigned[order] == number]
        labels = dataset.labels[positions]
        _require_rows(name, labels, dataset)
        rows = dataset.rows.take(positions)
        weights = RowWeights.of(labels, prior, groups_of(keys.unit[positions]) if dataset.contract.id else None)
        scored = champion.take(positions) if champion else None
        parts.append(Part(rows, labels, weights, dataset.policy.thresholds(rows), scored, positions))
    return Splits(parts[0], parts[1], parts[2])


def groups_of(keys: Keys) -> Indices | None:
    """Number the ids, or return None where none repeats."""
    groups, ids = pd.factorize(keys)
    return groups if len(ids) < len(keys) else None


def _identities(dataset: Dataset, keys: RowKeys) -> Keys:
    return mix(mix(keys.unit) + keys.content) + dataset.labels.astype(np.uint64)


def _require_rows(name: str, labels: Floats, dataset: Dataset) -> None:
    positives, negatives = int(labels.sum()), int((1 - labels).sum())
    if len(labels) >= 2 and (name == "gate" or min(positives, negatives) >= 2):
        return
    hint = "each split needs at least two rows of each class, and a few hundred rows to prove anything: add rows"
    if dataset.time:
        hint += "; --time needs both classes in each period, and at least three different times"
    elif len(dataset.labels) >= 200:
        hint += "; rows with the same id, or with no --id the same values, stay in one split"
    raise DataError(
        f"too few rows: of {len(dataset.labels):,}, the {name} split gets "
        f"{positives:,} positive and {negatives:,} negative",
        hint,
    )
