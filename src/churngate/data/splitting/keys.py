"""Hashes of rows. A row's split follows from its id or its values, never from its place in the table."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from churngate.data.dataset import Dataset
from churngate.errors import DataError, shorten
from churngate.model.reading.cells import Floats, Indices, id_keys, match_key, normalize_name, read_ids
from churngate.model.reading.columns import Column, Rows, cells_of, examples

Keys = NDArray[np.uint64]

# More equal rows than this are different cases, not copies of one: the first where their labels differ.
_MOST_COPIES_IF_MIXED, _MOST_COPIES = 10, 200


@dataclass(frozen=True, repr=False)
class RowKeys:
    """Hashes of each row.

    `content` is of its values. `unit` is of what keeps it in its split: rows that share one are not independent.
    `identity` adds the label to both. `loose_id` is of its id, without what a spreadsheet would change.
    `coincident` counts the rows that equal others by chance.
    """

    content: Keys
    unit: Keys
    identity: Keys
    loose_id: Keys | None = None
    coincident: int = 0


def row_keys(dataset: Dataset) -> RowKeys:
    """Hash a dataset's rows."""
    contract, loose_id, coincident = dataset.contract, None, 0
    unit = content = keys_of_rows(dataset.rows, dataset.features)
    if contract.id:
        ids = checked_ids(cells_of(dataset.frame, contract.id))
        loose = ids.str.lstrip("0").str.upper()
        unit = keys_of_ids(ids)
        loose_id = unit if loose.equals(ids) else keys_of_ids(loose)
    elif contract.split_by not in ((), dataset.features):
        unit = keys_of_rows(dataset.rows, contract.split_by)
    identity = mix(mix(unit) + content) + dataset.labels.astype(np.uint64)
    if not contract.id:
        unit, coincident = separate_coincident(unit, content, dataset.labels)
    return RowKeys(content, unit, identity, loose_id, coincident)


def shared_units(dataset: Dataset) -> Keys:
    """Return the rows' units, before any that are equal by chance are set apart. These depend on no other row."""
    if dataset.contract.id:
        return keys_of_ids(checked_ids(cells_of(dataset.frame, dataset.contract.id)))
    return keys_of_rows(dataset.rows, dataset.contract.split_by or dataset.features)


def content_keys(dataset: Dataset, keys: RowKeys, columns: Sequence[Column]) -> Keys:
    """Hash the rows' values in some columns, which are usually the features."""
    return keys.content if tuple(columns) == dataset.features else keys_of_rows(dataset.rows, columns)


def separate_coincident(units: Keys, content: Keys, labels: Floats) -> tuple[Keys, int]:
    """Give a unit of its own to each row that equals others by chance, and count those rows.

    A few equal rows may be copies of one case, and must stay together. But a table of a few categories has only so
    many different rows, and keeping those together would leave the gate a handful of them. Such a row's unit is its
    values, its label and its number among the rows with both, so a table that grows keeps the units that it had.
    """
    groups = pd.factorize(units)[0]
    sizes, positives = np.bincount(groups), np.bincount(groups, labels)
    most = np.where((positives > 0) & (positives < sizes), _MOST_COPIES_IF_MIXED, _MOST_COPIES)
    at = np.flatnonzero((sizes > most)[groups])
    at = at[np.argsort(content[at], kind="stable")]
    labelled = mix(units[at] + labels[at].astype(np.uint64))
    separate = units.copy()
    separate[at] = mix(labelled + pd.Series(labelled).groupby(labelled).cumcount().to_numpy(np.uint64))
    return separate, len(at)


def fingerprint(dataset: Dataset, keys: RowKeys) -> str:
    """Return a digest of the rows as they are used: the same for every order and file format."""
    return hashlib.sha256(np.sort(row_fingerprints(dataset, keys)).tobytes()).hexdigest()[:32]


def row_fingerprints(dataset: Dataset, keys: RowKeys) -> Keys:
    """Hash all that is used of each row."""
    segments = [one.column for one in dataset.segments]
    others = [column for column in (*dataset.policy.columns, *segments, dataset.time) if column]
    others += dataset.challenger.columns if dataset.challenger else ()
    rows = keys.identity + keys_of_rows(dataset.rows, others)
    for marks in (dataset.counts, dataset.unseen, dataset.treated):
        if marks is not None:
            rows = mix(rows + marks.astype(np.float32).view(np.uint32))
    # The keys round numbers to single precision; a change past that is still a change of data.
    for column in dataset.features:
        if column.kind != "category":
            rows = mix(rows + np.nan_to_num(dataset.rows.numbers(column) + 0.0).view(np.uint64))
    return rows


def checked_ids(cells: pd.Series) -> pd.Series:
    """Read a column of ids, none of which may be missing."""
    ids = read_ids(cells)
    if (missing := (ids == "").to_numpy()).any():
        raise DataError(
            f'the id column "{shorten(str(cells.name))}" is empty in {missing.sum():,} rows: {examples(ids, missing)}',
            "fill them in, or run without --id",
        )
    return ids


def groups_of(keys: Keys) -> Indices | None:
    """Number the different keys, or return None where none repeats."""
    groups, different = pd.factorize(keys)
    return groups if len(different) < len(keys) else None


def keys_of_ids(ids: pd.Series) -> Keys:
    """Hash each id."""
    text = id_keys(ids)
    # In pieces, since each id becomes a Python string of over a hundred bytes.
    return np.concatenate([_hash_text(text.iloc[at : at + 50_000]) for at in range(0, len(text), 50_000)])


def keys_of_rows(rows: Rows, columns: Iterable[Column]) -> Keys:
    """Hash each row's values, whatever the order of the columns and however an export spells the values."""
    keys = np.zeros(len(rows), dtype=np.uint64)
    for column in columns:
        if column.kind == "category":
            cells = rows.categories(column)
            hashes = _hash_text([*map(match_key, cells.names), ""])[cells.codes]
        else:
            # Single precision, so that a row keeps its split when a number loses its last digits.
            values = np.clip(rows.numbers(column), -1e38, 1e38).astype(np.float32) + np.float32(0)
            hashes = np.where(np.isnan(values), np.float32(np.inf), values).view(np.uint32).astype(np.uint64)
        keys += mix(hashes ^ _hash_text([normalize_name(column.name)])[0])
    return mix(keys)


def mix(keys: Keys) -> Keys:
    """Scramble 64-bit numbers."""
    return pd.util.hash_array(keys)


def uniform(keys: Keys) -> Floats:
    """Map keys onto [0, 1)."""
    return (keys >> np.uint64(11)) / 2.0**53


def _hash_text(texts: Iterable[str]) -> Keys:
    return pd.util.hash_array(np.asarray(texts, dtype=object), categorize=False)
