"""How a column divides rows into segments: by its values or, where it has many numbers or dates, by a few ranges."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from churngate.data.date_order import date_orders
from churngate.data.inference import category_column, infer_column
from churngate.data.release import Release
from churngate.data.time_column import time_text
from churngate.errors import SettingsError, shorten
from churngate.model.reading.cells import Dialect, Floats, normalize_name
from churngate.model.reading.columns import Column, Rows, cells_of, parse_column, read_rows

MOST_SEGMENTS = 100
# Up to this many different numbers are taken for codes, such as those of a month or a level of education.
_FEW_VALUES = 12
# An edge is the roundest value within this share of the rows from a quartile.
_LEEWAY = 0.12
_MISSING = "(missing)"

# Each row's segment, by the name of the column. A row whose segment is not known is NaN, and is in none.
Segmented = Mapping[str, pd.Categorical]


@dataclass(frozen=True)
class SegmentColumn:
    """A column of categories, or one that is cut at some `edges` into `ranges`. An edge is in the range above it."""

    column: Column
    edges: Sequence[float] = ()
    ranges: Sequence[str] = ()

    def of(self, rows: Rows) -> pd.Categorical:
        """Return each row's segment. They are in rising order, and the missing cells come last."""
        if self.edges:
            values = rows.numbers(self.column)
            codes = np.where(np.isnan(values), len(self.ranges), np.searchsorted(self.edges, values, side="right"))
            return pd.Categorical.from_codes(codes, pd.Index([*self.ranges, _MISSING]))
        cells = rows.categories(self.column).merged()
        if len(cells.names) > MOST_SEGMENTS:
            raise SettingsError(
                f'the segment column "{shorten(self.column.name)}" has {len(cells.names):,} values; '
                f"at most {MOST_SEGMENTS} are allowed",
                "group them in a column of their own",
            )
        order = pd.Index([*sorted(set(cells.names) - {_MISSING}, key=_numbers_first), _MISSING])
        return pd.Categorical.from_codes(order.get_indexer(pd.Index([*cells.names, _MISSING]))[cells.codes], order)


def segmented(rows: Rows, columns: Iterable[SegmentColumn]) -> Segmented:
    """Return the segments of rows that have been read."""
    return {one.column.name: one.of(rows) for one in columns}


def read_segments(frame: pd.DataFrame, columns: Sequence[SegmentColumn]) -> Segmented:
    """Return the segments of raw rows."""
    return segmented(read_rows(frame, [one.column for one in columns]), columns)


def remembered(profile: Mapping[str, Any] | None) -> dict[str, dict[str, Any]]:
    """Return the segment columns that a version was trained with, as they are stored, by their names."""
    return {one["column"]["name"]: one for one in (profile or {}).get("segments", ())}


def segment_columns(
    frame: pd.DataFrame,
    names: Iterable[str],
    dialect: Dialect,
    categorical: Iterable[str] = (),
    version: Release | None = None,
) -> tuple[SegmentColumn, ...]:
    """Say how each of these columns divides rows: as it did for a `version`, so that their tables can be compared.

    A column is never cut where it is named as `categorical`, or where the version reads it as categories.
    """
    stored = {normalize_name(name): one for name, one in remembered(version.profile if version else None).items()}
    read = version.trained_model.columns if version and version.trained_model else []
    known = {normalize_name(one.name): one for one in read if one.kind == "category" and not one.foreign}
    uncut, found = set(map(normalize_name, categorical)), {}
    for name in names:
        cells, key = cells_of(frame, name, "check --segment"), normalize_name(name)
        before = stored.get(key)
        name = before["column"]["name"] if before else str(cells.name)
        if key in uncut or key in known:
            cut = None
        elif before and before["edges"]:
            column = _inferred(name, cells, dialect)
            if column.kind != (kind := before["column"]["kind"]):
                column = Column(name, kind).read_by(dialect)
            cut = SegmentColumn(column, tuple(before["edges"]), tuple(before["ranges"]))
        else:
            cut = _cut(name, cells, dialect) if cells.nunique() > (MOST_SEGMENTS if before else _FEW_VALUES) else None
        found[key] = cut or SegmentColumn(known.get(key) or category_column(name, cells, dialect))
    return tuple(found.values())


def _inferred(name: str, cells: pd.Series, dialect: Dialect) -> Column:
    if (column := infer_column(name, cells, dialect)).kind != "date":
        return column
    order = date_orders(cells.to_frame(), [column], None, dialect.date_order).of(column)
    return column.read_by(replace(dialect, date_order=order))


def _cut(name: str, cells: pd.Series, dialect: Dialect) -> SegmentColumn | None:
    """Cut a column near its quartiles, unless it holds categories."""
    if (column := _inferred(name, cells, dialect)).kind == "category":
        return None
    # Codes such as 1 to 30 and HQ are categories. Any other cell that is no number or date is an error.
    stray = cells[parse_column(cells, column)[1]].astype("str")
    if len(stray) and stray.str.contains("[A-Za-z]").all() and cells.nunique() <= MOST_SEGMENTS:
        return None
    values = read_rows(cells.to_frame(), [column]).numbers(column)
    if len(np.unique(values := np.sort(values[np.isfinite(values)]))) <= _FEW_VALUES:
        return None
    is_dated = column.kind == "date"
    edges = sorted({_edge(values, share, is_dated=is_dated) for share in (0.25, 0.5, 0.75)})
    return SegmentColumn(column, tuple(edges), _range_names(edges, column, is_whole=not (values % 1).any()))


def _edge(values: Floats, share: float, *, is_dated: bool) -> float:
    """Return the roundest edge that has about this share of some sorted values below it.

    >>> [_edge(np.arange(18.0, 80.0), share, is_dated=False) for share in (0.25, 0.5, 0.75)]
    [30.0, 50.0, 60.0]
    """
    low, middle, high = (float(values[int((share + off) * len(values))]) for off in (-_LEEWAY, 0, _LEEWAY))
    if low == high:
        # One value fills that stretch, as 0 may in a column of amounts. So cut beside it.
        above = values[values > low]
        low, high = (low, float(above[0])) if len(above) else (float(values[values < high][-1]), high)
    for pair in (_dates_around if is_dated else _numbers_around)(middle, max(abs(low), abs(high))):
        if inside := [edge for edge in pair if low < edge <= high]:
            return min(inside, key=lambda edge: abs(edge - middle))
    return high


def _numbers_around(value: float, largest: float) -> Iterator[list[float]]:
    """Yield the round numbers on either side of a value, ever less round: in steps of 100, 50, 10, 5 and so on."""
    top = math.ceil(math.log10(largest))
    for power in range(top, max(top - 15, -300), -1):
        for digit in (10, 5):
            below = math.floor(value / float(f"{digit}e{power - 1}"))
            yield [float(f"{digit * steps}e{power - 1}") for steps in (below, below + 1)]


def _dates_around(day: float, _: float) -> Iterator[list[float]]:
    """Yield the starts of the decades on either side of a day, and then of the years, quarters, months and so on."""
    moment = np.datetime64(round(day * 86_400), "s")
    for unit in ("10Y", "Y", "3M", "M", "D", "h", "m"):
        start = moment.astype(f"datetime64[{unit}]")
        yield [float((start + steps).astype("datetime64[s]").astype(np.int64)) / 86_400 for steps in (0, 1)]


def _range_names(edges: Sequence[float], column: Column, *, is_whole: bool) -> tuple[str, ...]:
    """Name the ranges below, between and above some edges.

    >>> _range_names([30, 40], Column("age", "number"), is_whole=True)
    ('under 30', '30 to 39', '40 and up')
    """
    under, onwards = ("before", "and on") if column.kind == "date" else ("under", "and up")

    def text(value: float) -> str:
        return time_text(value, column) if column.kind == "date" else format(value, ",.15g" if is_long else ".15g")

    def between(low: float, high: float) -> str:
        if not is_whole:
            return f"{text(low)} to {under} {text(high)}"
        return " to ".join(dict.fromkeys([text(low), text(high - 1)]))

    # A year has no comma.
    is_long = max(map(abs, edges)) >= 10_000
    return (f"{under} {text(edges[0])}", *(between(*pair) for pair in pairwise(edges)), f"{text(edges[-1])} {onwards}")


def _numbers_first(name: str) -> tuple[float, str]:
    return float(name) if name.removeprefix("-").replace(".", "", 1).isdecimal() else math.inf, name
