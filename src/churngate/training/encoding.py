"""Fit an encoder to the training rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from churngate.data.placeholders import usual_range
from churngate.data.splitting.splits import Part
from churngate.errors import DataError
from churngate.model.encoder import Encoder, Feature
from churngate.model.reading.cells import Floats, Indices, normalize_name
from churngate.model.reading.columns import Column
from churngate.training.estimators import layout_of
from churngate.training.examples import DeferredMatrix, FitSpec
from churngate.training.folds import FOLDS
from churngate.training.frame_types import choose_changes, typed_features

# A name seen less often is too rare to learn from, and might identify a training row.
_FEWEST_ROWS = 3
_MOST_ONE_HOT = 250
# With more names than this, a row's own label shows in its name's rate, so rates are fitted out of fold.
_MOST_IN_FOLD = 50
_SMOOTHING = 10.0


def fit_encoder(
    spec: FitSpec, train: Part, columns: Sequence[Column], folds: Indices, weights: Floats | None
) -> tuple[FitSpec, Encoder, Any]:
    """Return the spec with the types of a user's estimator settled, an encoder, and the training rows' matrix."""
    features, given, layout = [], {}, layout_of(spec)
    weights = np.ones(len(train)) if weights is None else weights
    if layout == "frame":
        # A user's estimator may know its columns by their places in the table.
        places = {normalize_name(name): at for at, name in enumerate(train.table)}
        columns = sorted(columns, key=lambda column: places[normalize_name(column.name)])
    for column in columns:
        if train.rows.is_missing(column).all():
            continue
        feature = _named(column, train) if column.kind == "category" else Feature(column)
        if layout != "frame":
            feature = replace(feature, direction=spec.monotone.get(normalize_name(column.name), 0))
        if column.kind != "category" and layout == "scaled":
            # A tree splits a placeholder off. Here it would set the mean and the deviation, and flatten the rest.
            feature = replace(feature, usual=usual_range(train.rows.numbers(column)))
        is_wide = layout == "scaled" and len(feature.names) > _MOST_ONE_HOT
        if column.kind == "category" and (layout == "rates" or is_wide):
            slots = feature.slots(train.rows)
            feature = replace(feature, rates=tuple(_rates(slots, train.labels, weights, len(feature.names)).tolist()))
            if len(feature.names) > _MOST_IN_FOLD:
                given[column] = _out_of_fold(slots, train.labels, weights, folds % FOLDS, len(feature.names))
        features.append(feature if feature.is_one_hot else _standardised(feature, train))
    if not features:
        raise DataError("every column is empty in the training rows", "add rows, or columns that have values")
    if layout == "frame":
        changes = choose_changes(features, train, spec, folds) if spec.frame_changes is None else spec.frame_changes
        spec, features = replace(spec, frame_changes=changes), list(typed_features(features, train, spec, changes))
    encoder = Encoder(tuple(features), layout)
    matrix = DeferredMatrix(encoder, train.rows, given) if encoder.is_dense else encoder.matrix(train.rows, given)
    return spec, encoder, matrix


def coded_columns(encoder: Encoder) -> tuple[int, ...]:
    """Return the places in an encoder's matrix that hold a category's codes."""
    is_coded = [feature.is_one_hot for feature in encoder.features for _ in range(len(feature.center) or 1)]
    return tuple(np.flatnonzero(is_coded).tolist()) if encoder.layout == "codes" else ()


def directions_of(encoder: Encoder) -> tuple[int, ...]:
    """Return the direction of each column of an encoder's matrix; nothing where all are free."""
    found = tuple(feature.direction for feature in encoder.features for _ in range(len(feature.center) or 1))
    return found if any(found) else ()


def _named(column: Column, train: Part) -> Feature:
    """List the names in the order of the rows, which is by hash and so the same for every spelling."""
    cells = train.rows.categories(column).merged()
    codes, first, inverse = np.unique(cells.codes, return_index=True, return_inverse=True)
    order, counts = np.argsort(first), np.bincount(inverse, train.counts)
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


def _standardised(feature: Feature, train: Part) -> Feature:
    center, spread = zip(*(_moments(part, train.counts) for part in feature.parts(train.rows)), strict=True)
    # A constant's deviation is rounding error, which must not be blown up.
    scale = tuple(s if s > 1e-9 * abs(c) and s > 1e-30 else 1.0 for s, c in zip(spread, center, strict=True))
    return replace(feature, center=center, scale=scale)


def _moments(values: Floats, counts: Floats | None) -> tuple[float, float]:
    """Return the mean and the standard deviation of the values that are not missing."""
    if counts is None:
        return float(np.nanmean(values)), float(np.nanstd(values))
    known = ~np.isnan(values)
    mean = np.average(values[known], weights=counts[known])
    return float(mean), float(np.sqrt(np.average((values[known] - mean) ** 2, weights=counts[known])))
