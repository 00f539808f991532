"""Stable splits: a row's split follows from its id or its values, never from its place in the table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from churngate.model.cells import Floats, Indices, id_keys, match_key, normalize_name
from churngate.model.columns import Column, Rows

Keys = NDArray[np.uint64]

SPLITS = ("train", "calibration", "gate")
TRAIN_END, CALIBRATION_END = 0.6, 0.8


def keys_of_ids(ids: pd.Series) -> Keys:
    """Hash each id."""
    text = id_keys(ids)
    # In pieces, since ten million Python strings at once would take most of a gigabyte.
    return np.concatenate([_hash_text(text.iloc[at : at + 500_000]) for at in range(0, len(text), 500_000)])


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


def split_by_key(keys: Keys) -> Indices:
    """Return each row's split: 0 to train, 1 to calibrate, 2 to gate."""
    return np.searchsorted([TRAIN_END, CALIBRATION_END], uniform(keys), side="right")


def split_by_time(times: Floats) -> Indices:
    """Split into oldest, next and newest, as near to 60/20/20 as equal times allow."""
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) < 3:
        return np.searchsorted(moments, times)
    before = np.cumsum(counts)[:-1] / len(times)
    second = 1 + int(np.argmin(np.abs(before[1:] - CALIBRATION_END)))
    first = int(np.argmin(np.abs(before[:second] - TRAIN_END)))
    return np.searchsorted(moments[[first, second]], times, side="left")


def _hash_text(texts: Iterable[str]) -> Keys:
    return pd.util.hash_array(np.asarray(texts, dtype=object), categorize=False)
