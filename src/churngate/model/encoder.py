"""Turn rows into the matrix that an estimator takes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from .frames import from_numbers, from_slots, from_text, is_whole
from .reading.cells import Flags, Floats, Indices, Vocabulary
from .reading.columns import Column, Rows
from .reading.dates import date_parts

Layout = Literal["rates", "scaled", "codes", "frame"]

# Forests work in float32, which overflows a little above this.
_LARGEST = 1e30
# A wild value must not swamp a linear model or a network: it counts as this many deviations at most.
_FARTHEST = 50.0
_BATCH_ROWS = 65_536


@dataclass(frozen=True)
class Feature:
    """One column's fitted encoding.

    A category is one-hot, or else its smoothed positive rate: `rates` has one for each of `names`, then one
    for a missing value and one for an unseen name. `center` and `scale` have an entry for each part.
    `missing_as` is the name that a missing value stands for, if any. In a DataFrame the column has a `dtype`, and a
    category that was learnt has `levels`: how the table spells each name, a missing value and an unseen name.
    A value outside the `usual` limits, where there are any, is a placeholder and counts as missing.
    `alias` is the column's name in a DataFrame, where the estimator's library refuses its own.
    `direction` is 1 or -1 where a built-in kind may only rise or only fall with the column.
    """

    column: Column
    names: tuple[str, ...] = ()
    rates: tuple[float, ...] = ()
    center: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    missing_as: str | None = None
    dtype: str = "double"
    levels: tuple[str | None, ...] = ()
    usual: tuple[float, ...] = ()
    alias: str | None = None
    direction: int = 0

    @property
    def is_one_hot(self) -> bool:
        """Whether each name has a column of a scaled matrix."""
        return self.column.kind == "category" and not self.rates

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.names)

    @cached_property
    def _stand_ins(self) -> Floats:
        return np.array(self.rates or [*range(len(self.names)), np.nan, np.nan])

    def slots(self, rows: Rows) -> Indices:
        """Return each row's position among the names; missing and unseen are the two after them."""
        cells, count, position = rows.categories(self.column), len(self.names), self._vocabulary.position
        missing = position(self.missing_as) if self.missing_as else count
        return np.array([*(position(name, count + 1) for name in cells.names), missing], np.int32)[cells.codes]

    def parts(self, rows: Rows) -> list[Floats]:
        """Return the numeric columns that stand for this one. A category with no rates gives its codes."""
        if self.column.kind == "category":
            return [self._stand_ins[self.slots(rows)]]
        values = rows.numbers(self.column)
        if self.usual:
            values = np.where((values < self.usual[0]) | (values > self.usual[1]), np.nan, values)
        # A month or a weekday comes round again, so a model that is monotone in a date gets only its day number.
        return (
            date_parts(values)
            if self.column.kind == "date" and not self.direction
            else [values.clip(-_LARGEST, _LARGEST)]
        )

    def typed(self, rows: Rows) -> Any:
        """Return the column as a DataFrame has it."""
        if self.column.input_type:
            return rows.values[self.column].cells
        if self.column.kind != "category":
            return from_numbers(rows.numbers(self.column), self.dtype)
        if self.levels:
            levels = from_slots(self.slots(rows), self.levels)
            return pd.Series(levels).astype("str").array if self.dtype == "text" else levels
        return from_text(rows.categories(self.column), self.dtype)

    def needs_floats(self, rows: Rows) -> Flags:
        """Tell which rows of a `whole` or a `bool` column have a value that the type cannot hold."""
        if self.dtype == "whole":
            return ~is_whole(rows.numbers(self.column))
        return np.isnan(from_text(rows.categories(self.column), "flag"))


@dataclass(frozen=True)
class Encoder:
    """The features, and the `layout` in which an estimator takes them.

    `rates` and `codes` are dense matrices with NaN, for trees; they differ in what stands for a category. `scaled` is
    sparse, standardised and one-hot. `frame` is a DataFrame with the table's names.
    """

    features: tuple[Feature, ...]
    layout: Layout

    @property
    def is_dense(self) -> bool:
        """Whether its matrix is a plain array."""
        return self.layout in ("rates", "codes")

    @cached_property
    def width(self) -> int:
        """The number of columns of a dense matrix."""
        return sum(len(feature.center) or 1 for feature in self.features)

    def batches(self, rows: Rows) -> list[Indices]:
        """Divide rows into those that are scored together.

        A dense matrix is made a piece at a time. In a DataFrame, one row's gap must not turn another's integers into
        floats, which could change its score.
        """
        if self.is_dense:
            return [np.arange(at, min(at + _BATCH_ROWS, len(rows))) for at in range(0, len(rows), _BATCH_ROWS)]
        marks = (feature.needs_floats(rows) for feature in self.features if feature.dtype in ("whole", "bool"))
        if not (mixed := [mark for mark in marks if mark.any()]):
            return [np.arange(len(rows))]
        patterns = np.unique(np.column_stack(mixed), axis=0, return_inverse=True)[1]
        return np.split(np.argsort(patterns, kind="stable"), np.cumsum(np.bincount(patterns))[:-1])

    def matrix(self, rows: Rows, given: dict[Column, Floats] | None = None) -> Any:
        """Encode the rows. `given` replaces a column's rates, for the rows that the rates were fitted on."""

        def parts(feature: Feature) -> list[Floats]:
            return [given[feature.column]] if given and feature.column in given else feature.parts(rows)

        if self.layout == "frame":
            return pd.DataFrame({one.alias or one.column.name: one.typed(rows) for one in self.features})
        if self.is_dense:
            return _side_by_side((part for one in self.features for part in parts(one)), len(rows), self.width)
        # Every row has the same number of entries, so the sparse matrix can be laid out directly.
        entries: list[Floats] = []
        places: list[Indices] = []
        width = 0
        for feature in self.features:
            if feature.is_one_hot:
                entries.append(np.ones(len(rows)))
                places.append(width + feature.slots(rows))
                width += len(feature.names) + 2
                continue
            for part, center, scale in zip(parts(feature), feature.center, feature.scale, strict=True):
                missing = np.isnan(part)
                entries.append(np.where(missing, 1.0, np.clip((part - center) / scale, -_FARTHEST, _FARTHEST)))
                places.append(width + missing.astype(np.int32))
                width += 2
        starts = np.arange(len(rows) + 1) * len(entries)
        layout = (np.column_stack(entries).ravel(), np.column_stack(places).ravel(), starts)
        return sparse.csr_matrix(layout, shape=(len(rows), width))


def _side_by_side(columns: Iterable[Floats], height: int, width: int) -> Floats:
    """Fill a matrix a column at a time, where `np.column_stack` would hold every column twice."""
    matrix = np.empty((height, width))
    for place, column in zip(matrix.T, columns, strict=True):
        place[:] = column
    return matrix
