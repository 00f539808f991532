"""A profile of the rows that a model was made from, and how far new rows are from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtri

from churngate.errors import listing, shorten
from churngate.model.cells import Floats, Indices, locate
from churngate.model.columns import Column, Rows

_MOST_NAMES = 20
_FEWEST_ROWS = 5
_ROWS_TO_COMPARE = 50
# The chance, over all columns, that sampling alone raises an alarm.
_FALSE_ALARMS = 0.01
_SCORE = Column("probability", "number")


@dataclass(frozen=True)
class Spread:
    """How one column's rows fall into bins: between `edges`, or by `names` and then all others. Missing is last."""

    column: Column
    edges: list[float]
    names: list[str]
    counts: list[int]
    magnitude: float | None = None

    def bins(self, rows: Rows) -> Indices:
        """Return each row's bin."""
        if self.column.kind == "category":
            cells = rows.categories(self.column)
            at = locate(cells.names, self.names)
            return np.append(np.where(at < 0, len(self.names), at), len(self.names) + 1)[cells.codes]
        values = rows.numbers(self.column)
        return np.where(np.isnan(values), len(self.edges) + 1, np.searchsorted(self.edges, values))

    def count(self, rows: Rows) -> Indices:
        """Return the number of rows in each bin."""
        return np.bincount(self.bins(rows), minlength=len(self.edges) + len(self.names) + 2)


@dataclass(frozen=True)
class Drift:
    """A column's population stability index, and whether it is past both the limit and sampling noise."""

    column: str
    index: float
    breach: bool


@dataclass(frozen=True)
class Profile:
    """The spread of each feature, and of the probabilities."""

    features: list[Spread]
    scores: Spread

    @classmethod
    def of(cls, rows: Rows, columns: Sequence[Column], probability: Floats) -> "Profile":
        """Profile the columns; not the dates, which always move on."""
        return cls(
            [_spread(column, rows) for column in columns if column.kind != "date"],
            _spread(_SCORE, _scores(probability)),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the profile as JSON values."""
        *features, scores = (
            {
                "column": {"name": s.column.name, "kind": s.column.kind, "keeps_na": s.column.keeps_na},
                "edges": s.edges,
                "names": s.names,
                "counts": s.counts,
                "magnitude": s.magnitude,
            }
            for s in (*self.features, self.scores)
        )
        return {"features": features, "scores": scores}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], columns: Sequence[Column]) -> "Profile":
        """Rebuild what `to_dict` returned, for rows that are read as these `columns` of its model."""
        by_name = {column.name: column for column in columns}

        def spread(column: Column, item: dict[str, Any]) -> Spread:
            return Spread(column, item["edges"], item["names"], item["counts"], item["magnitude"])

        features = [spread(by_name[item["column"]["name"]], item) for item in stored["features"]]
        return cls(features, spread(_SCORE, stored["scores"]))

    def drift(self, rows: Rows, probability: Floats, limit: float) -> tuple[list[Drift], Drift]:
        """Return the drift of each feature, largest first, and of the probabilities."""
        alpha = _FALSE_ALARMS / (len(self.features) + 1)
        features = [_drift(spread, rows, limit, alpha) for spread in self.features]
        return sorted(features, key=lambda drift: -drift.index), _drift(self.scores, _scores(probability), limit, alpha)

    def oddities(self, rows: Rows) -> Iterator[str]:
        """Name the columns that can be read, but that look broken: emptied, with new names, or in another unit."""
        for spread in self.features:
            if oddity := _new_names(spread, rows) or (len(rows) >= _ROWS_TO_COMPARE and _change(spread, rows)):
                yield f'column "{shorten(spread.column.name)}" {oddity}'


def _new_names(spread: Spread, rows: Rows) -> str | None:
    """Quote the unseen categories of a column whose every name is listed."""
    if spread.column.kind != "category" or spread.counts[-2]:
        return None
    cells = rows.categories(spread.column)
    codes = cells.codes[spread.bins(rows) == len(spread.names)]
    if not len(codes):
        return None
    names = listing((cells.names[code] for code in np.unique(codes)), 3)
    return f"has categories that the model has not seen, in {len(codes):,} of {len(rows):,} rows: {names}"


def _change(spread: Spread, rows: Rows) -> str | None:
    gained = spread.count(rows) / len(rows) - np.array(spread.counts) / sum(spread.counts)
    if gained[-1] > 0.5:
        return "is missing in far more rows than when the model was trained"
    if spread.column.kind == "category" and gained[-2] > 0.5:
        return "is mostly categories that the model has hardly seen"
    if spread.magnitude and (now := _magnitude(rows.numbers(spread.column))) and not 0.05 < now / spread.magnitude < 20:
        return f"is typically {now:.4g}, but was {spread.magnitude:.4g} in training: has its unit changed?"
    return None


def _scores(probability: Floats) -> Rows:
    return Rows({_SCORE: probability}, len(probability))


def _magnitude(values: Floats) -> float | None:
    sizes = np.abs(values[np.abs(values) > 0])
    return float(np.median(sizes)) if len(sizes) >= 20 else None


def _spread(column: Column, rows: Rows) -> Spread:
    edges, names, magnitude = [], [], None
    if column.kind == "category":
        cells = rows.categories(column)
        counts = cells.counts()
        names = [
            cells.names[at] for at in np.argsort(-counts, kind="stable")[:_MOST_NAMES] if counts[at] >= _FEWEST_ROWS
        ]
    elif len(values := rows.numbers(column)[~rows.is_missing(column)]):
        edges = np.unique(np.quantile(values, np.linspace(0.1, 0.9, 9), method="lower")).tolist()
        magnitude = _magnitude(values)
    return Spread(column, edges, names, Spread(column, edges, names, []).count(rows).tolist(), magnitude)


def _drift(spread: Spread, rows: Rows, limit: float, alpha: float) -> Drift:
    counts = np.array([spread.counts, spread.count(rows)])
    counts = counts[:, counts.any(axis=0)]
    then, now = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    index = float(np.sum((now - then) * np.log(now / then)))
    # With no drift, the index is a chi-squared variable times 1/n + 1/m.
    noise = chdtri(max(1, counts.shape[1] - 1), alpha) * (1 / counts.sum(axis=1)).sum()
    return Drift(spread.column.name, index, bool(index > max(limit, noise)))
