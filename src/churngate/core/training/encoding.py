"""Fit an encoder to the training rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from churngate.core.splitting.splits import Part
from churngate.core.training.folds import FOLDS
from churngate.errors import DataError
from churngate.model.cells import Floats, Indices
from churngate.model.columns import Column, Rows
from churngate.model.encoder import Encoder, Feature

# A name seen less often is too rare to learn from, and might identify a training row.
_FEWEST_ROWS = 3
_MOST_ONE_HOT = 250
# With more names than this, a row's own label shows in its name's rate, so rates are fitted out of fold.
_MOST_IN_FOLD = 50
_SMOOTHING = 10.0


def fit_encoder(
    train: Part, columns: Sequence[Column], folds: Indices, weights: Floats | None, *, scaled: bool
) -> tuple[Encoder, Any]:
    """Return an encoder and the matrix of the training rows."""
    features, given = [], {}
    weights = np.ones(len(train)) if weights is None else weights
    for column in columns:
        if train.rows.is_missing(column).all():
            continue
        feature = _named(column, train.rows) if column.kind == "category" else Feature(column)
        if column.kind == "category" and (not scaled or len(feature.names) > _MOST_ONE_HOT):
            slots = feature.slots(train.rows)
            rates = _rates(slots, train.labels, weights, len(feature.names))
            feature = Feature(column, feature.names, tuple(rates.tolist()), missing_as=feature.missing_as)
            if len(feature.names) > _MOST_IN_FOLD:
                given[column] = _out_of_fold(slots, train.labels, weights, folds % FOLDS, len(feature.names))
        features.append(feature if feature.is_one_hot else _standardised(feature, train.rows))
    if not features:
        raise DataError("every column is empty in the training rows", "add rows, or columns that have values")
    encoder = Encoder(tuple(features), scaled)
    return encoder, encoder.matrix(train.rows, given)


def _named(column: Column, rows: Rows) -> Feature:
    """List the names in the order of the rows, which is by hash and so the same for every spelling."""
    cells = rows.categories(column)
    codes, first, counts = np.unique(cells.codes, return_index=True, return_counts=True)
    order = np.argsort(first)
    names = tuple(cells.names[code] for code in codes[order][(counts[order] >= _FEWEST_ROWS) & (codes[order] >= 0)])
    # A caller who reads rows with pandas has these two words turned into a missing value.
    words = [word for word in ("None", "NA") if word in names]
    return Feature(column, names, missing_as=words[0] if len(words) == 1 and codes[0] >= 0 else None)


def _rates(slots: Indices, labels: Floats, weights: Floats, names: int) -> Floats:
    positives, rows = (np.bincount(slots, counts, minlength=names + 2) for counts in (weights * labels, weights))
    return (positives + _SMOOTHING * positives.sum() / rows.sum()) / (rows + _SMOOTHING)


def _out_of_fold(slots: Indices, labels: Floats, weights: Floats, folds: Indices, names: int) -> Floats:
    encoded = np.full(len(slots), labels.mean())
    for fold in range(FOLDS):
        if (others := folds != fold).any():
            encoded[~others] = _rates(slots[others], labels[others], weights[others], names)[slots[~others]]
    return encoded


def _standardised(feature: Feature, rows: Rows) -> Feature:
    parts = feature.parts(rows)
    center = tuple(float(np.nanmean(part)) for part in parts)
    # A constant's deviation is rounding error, which must not be blown up.
    spread = [float(np.nanstd(part)) for part in parts]
    scale = tuple(s if s > 1e-9 * abs(c) and s > 1e-30 else 1.0 for s, c in zip(spread, center, strict=True))
    return Feature(feature.column, feature.names, feature.rates, center, scale, feature.missing_as)
