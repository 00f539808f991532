"""A profile of the rows that a model was made from, and how far new rows are from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from churngate.core.monitoring.damage import usual_signs
from churngate.core.monitoring.histogram import Histogram, sizes_of
from churngate.errors import listing, shorten
from churngate.model.reading.cells import Floats
from churngate.model.reading.columns import Column, Rows

_ROWS_TO_COMPARE = 50
# The chance, over all columns, that sampling alone raises an alarm.
_FALSE_ALARMS = 0.01
_SCORE = Column("probability", "number")


@dataclass(frozen=True)
class Drift:
    """A column's population stability index, and whether it is past both the limit and sampling noise."""

    column: str
    index: float
    breach: bool


@dataclass(frozen=True)
class Profile:
    """The histogram of each feature, and of the probabilities."""

    features: list[Histogram]
    scores: Histogram

    @classmethod
    def of(cls, rows: Rows, columns: Sequence[Column], probability: Floats) -> "Profile":
        """Profile the columns of rows that run from oldest to newest; not the dates, which always move on."""
        features = [Histogram.of(column, rows) for column in columns if column.kind != "date"]
        features = [replace(histogram, usual_signs=usual_signs(histogram.column, rows)) for histogram in features]
        return cls(features, Histogram.of(_SCORE, _scores(probability)))

    def to_dict(self) -> dict[str, Any]:
        """Return the profile as JSON values."""
        return {"features": [histogram.to_dict() for histogram in self.features], "scores": self.scores.to_dict()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], columns: Sequence[Column]) -> "Profile":
        """Rebuild what `to_dict` returned, for rows that are read as these `columns` of its model."""
        by_name = {column.name: column for column in columns}
        features = [Histogram.from_dict(item, by_name[item["column"]["name"]]) for item in stored["features"]]
        return cls(features, Histogram.from_dict(stored["scores"], _SCORE))

    def drift(self, rows: Rows, probability: Floats, limit: float) -> tuple[list[Drift], Drift]:
        """Return the drift of each feature, largest first, and of the probabilities."""
        alpha = _FALSE_ALARMS / (len(self.features) + 1)
        features = [_drift(histogram, rows, limit, alpha) for histogram in self.features]
        return sorted(features, key=lambda drift: -drift.index), _drift(self.scores, _scores(probability), limit, alpha)

    def oddities(self, rows: Rows) -> Iterator[str]:
        """Name the columns that can be read, but that look broken: emptied, with new names, or in another unit."""
        for histogram in self.features:
            if oddity := _new_names(histogram, rows) or (len(rows) >= _ROWS_TO_COMPARE and _change(histogram, rows)):
                yield f'column "{shorten(histogram.column.name)}" {oddity}'


def _new_names(histogram: Histogram, rows: Rows) -> str | None:
    """Quote the unseen categories of a column whose every name is listed."""
    if histogram.column.kind != "category" or histogram.counts[-2]:
        return None
    cells = rows.categories(histogram.column)
    codes = cells.codes[histogram.bins(rows) == len(histogram.names)]
    if not len(codes):
        return None
    names = listing((cells.names[code] for code in np.unique(codes)), 3)
    return f"has categories that the model has not seen, in {len(codes):,} of {len(rows):,} rows: {names}"


def _change(histogram: Histogram, rows: Rows) -> str | None:
    gained = histogram.count(rows) / len(rows) - np.array(histogram.counts) / sum(histogram.counts)
    if gained[-1] > 0.5:
        return "is missing in far more rows than when the model was trained"
    if histogram.column.kind == "category" and gained[-2] > 0.5:
        return "is mostly categories that the model has hardly seen"
    if (
        histogram.sizes
        and (now := sizes_of(rows.numbers(histogram.column)))
        and not 0.05 < now[1] / histogram.sizes[1] < 20
    ):
        return f"is typically {now[1]:.4g}, but was {histogram.sizes[1]:.4g} in training: has its unit changed?"
    return None


def _scores(probability: Floats) -> Rows:
    return Rows({_SCORE: probability}, len(probability))


def _drift(histogram: Histogram, rows: Rows, limit: float, alpha: float) -> Drift:
    counts = np.array([histogram.counts, histogram.count(rows)])
    counts = counts[:, counts.any(axis=0)]
    then, now = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    index = float(np.sum((now - then) * np.log(now / then)))
    # With no drift, the index is a chi-squared variable times 1/n + 1/m.
    noise = chdtri(max(1, counts.shape[1] - 1), alpha) * (1 / counts.sum(axis=1)).sum()
    return Drift(histogram.column.name, index, bool(index > max(limit, noise)))
