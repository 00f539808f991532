"""Typical rows, made up from a link's background; and a background for a model that was stored with none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from churngate.data.profile.histogram import Histogram
from churngate.errors import DataError, SettingsError, listing
from churngate.model.background import Marginal
from churngate.model.chain import Link
from churngate.model.encoder import Feature
from churngate.model.reading.cells import Categories, Dialect, Indices, normalize_name
from churngate.model.reading.columns import Column, Given, Rows
from churngate.model.reading.dates import as_times

_NORMAL_POINTS = 16


def typical_rows(link: Link, count: int) -> Rows:
    """Make up rows in which each column has its spread, apart from the others. They are the same each time."""
    marginals, columns = {normalize_name(one.name): one for one in link.background}, link.scorer.columns
    if unknown := [column.name for column in columns if normalize_name(column.name) not in marginals]:
        raise SettingsError(
            f"reasons compare a row with typical ones, and the model has no record of what is typical in "
            f"{listing(unknown)}",
            "adopt it again with --data and a table like the one that it learnt from; or retrain",
        )
    rng, values = np.random.default_rng(0), {}
    for column in columns:
        marginal = marginals[normalize_name(column.name)]
        values[column] = _cells(column, marginal, rng.permutation(marginal.spread_over(count)))
    return Rows(values, count)


def _cells(column: Column, marginal: Marginal, at: Indices) -> Any:
    """Return some of a marginal's values as one column of `Rows`."""
    read: Any
    if column.kind == "category":
        names = [str(value) for value in marginal.values if value is not None]
        # A missing cell is the last of the values.
        read = Categories(np.where(at < len(names), at, -1), names)
        cells = pd.Series(marginal.values, dtype="str").take(at)
    else:
        read = np.array(marginal.values, dtype=np.float64)[at]
        cells = pd.Series(as_times(read)).dt.tz_localize("UTC") if column.kind == "date" else pd.Series(read)
    if not column.input_type:
        return read
    try:
        return column.input_type.read(cells.reset_index(drop=True), column.read_by(Dialect()))
    except DataError as error:
        raise SettingsError(f"reasons need typical rows, which cannot be made up: {error.message}") from None


def followed_by(rows: Rows, typical: Rows) -> Rows:
    """Return a table's rows and then the typical ones, in the columns of those."""
    values = {column: _joined(rows.values[column], cells) for column, cells in typical.values.items()}
    return Rows(values, len(rows) + len(typical))


def _joined(first: Any, second: Any) -> Any:
    if isinstance(first, Given):
        parts = [first.cells, second.cells]
        if first.cells.dtype == "category":
            # Some models go by the codes, so the table's levels keep their places.
            levels = first.cells.cat.categories.union(second.cells.dropna().unique().tolist(), sort=False)
            parts = [part.astype("category").cat.set_categories(levels, first.cells.cat.ordered) for part in parts]
        return Given(pd.concat(parts, ignore_index=True), _joined(first.read, second.read))
    if not isinstance(first, Categories):
        return np.concatenate([first, second])
    places = {name: at for at, name in enumerate(dict.fromkeys([*first.names, *second.names]))}
    recoded = np.array([*(places[name] for name in second.names), -1])
    return Categories(np.concatenate([first.codes, recoded[second.codes]]), list(places))


def with_background(link: Link, histograms: Sequence[Histogram]) -> Link:
    """Give a link of format 1 or 2 a background, from its model's profile and from what its own encoder learnt."""
    if link.background:
        return link
    known = {(one.column.name, one.column.kind, one.column.foreign): one for one in histograms}
    marginals = []
    for feature in link.scorer.encoder.features:
        column = feature.column
        # A profile says no more of dates than their first and last years.
        histogram = None if column.kind == "date" else known.get((column.name, column.kind, column.foreign))
        if amounts := list(_from_histogram(histogram, feature) if histogram else _from_encoder(feature)):
            marginals.append(Marginal.of(column.name, amounts))
    return replace(link, background=tuple(marginals))


def _from_histogram(histogram: Histogram, feature: Feature) -> Iterator[tuple[Any, float]]:
    *counts, missing = histogram.counts
    if feature.column.kind == "category":
        yield from zip(histogram.names, counts[:-1], strict=True)
        others = [name for name in feature.names if name not in histogram.names] or ["other"]
        yield from ((name, counts[-1] / len(others)) for name in others)
    elif edges := histogram.edges:
        low, high = np.array([edges[0], *edges]), np.array([*edges, edges[-1]])
        values = np.clip((low + high) / 2, *(histogram.extent or (-np.inf, np.inf)))
        if feature.center:
            # The outermost bins are wide, and most of their rows are at the near end.
            values = values.clip(feature.center[0] - 2 * feature.scale[0], feature.center[0] + 2 * feature.scale[0])
        # A bin of one value has its edges a millionth to either side.
        yield from zip((float(f"{value:.5g}") for value in values.clip(low, high).round(11)), counts, strict=True)
    yield None, missing


def _from_encoder(feature: Feature) -> Iterator[tuple[Any, float]]:
    if feature.column.kind == "category" and not feature.column.foreign:
        yield from ((name, 1.0) for name in feature.names or ["other"])
    elif feature.center:
        values = feature.center[0] + feature.scale[0] * ndtri((np.arange(_NORMAL_POINTS) + 0.5) / _NORMAL_POINTS)
        yield from ((value, 1.0) for value in (np.floor(values) if feature.column.kind == "date" else values).tolist())
