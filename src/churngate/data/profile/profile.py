"""A profile of the rows that a model was made from, and how far new rows are from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from churngate.data.profile.histogram import Histogram, sizes_of
from churngate.data.profile.references import SCORE, Reference
from churngate.errors import listing, shorten
from churngate.model.reading.columns import Column, Rows

# How often sound rows may show a column as broken, by chance.
_FALSE_ALARMS = 0.001
# From this many rows on, their median is near the column's.
_STEADY_ROWS = 50


@dataclass(frozen=True)
class Profile:
    """The histograms of a table as it stands, which show damage, and the `references` that drift is measured from.

    A table that was sampled by class has its own positive `rate`, and the real one as its `prior`. Format 1 has only
    the histograms.
    """

    features: list[Histogram]
    scores: Histogram
    references: list[Reference] = field(default_factory=list)
    rate: float | None = None
    prior: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the profile as JSON values."""
        return {
            "features": [histogram.to_dict() for histogram in self.features],
            "scores": self.scores.to_dict(),
            "references": [reference.to_dict() for reference in self.references],
            "rate": self.rate,
            "prior": self.prior,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any], columns: Sequence[Column]) -> "Profile":
        """Rebuild what `to_dict` returned, for rows that are read as these `columns` of its model."""
        by_name = {column.name: column for column in columns}
        features = [Histogram.from_dict(item, by_name[item["column"]["name"]]) for item in stored["features"]]
        references = [Reference.from_dict(item, by_name) for item in stored["references"]]
        scores = Histogram.from_dict(stored["scores"], SCORE)
        return cls(features, scores, references, stored["rate"], stored["prior"])

    def oddities(self, rows: Rows) -> Iterator[str]:
        """Name the columns that can be read, but that look broken: emptied, with new names, or in another unit."""
        # A new name matters in any one row. A change to a whole column shows as well in a few thousand.
        some = rows.take(np.arange(0, len(rows), max(1, len(rows) // 5_000)))
        for histogram in self.features:
            if oddity := _new_names(histogram, rows) or (len(rows) and _change(histogram, some)):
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
    counts = histogram.count(rows)
    if _has_filled(histogram, counts, -1):
        return "is missing in far more rows than when the model was trained"
    if histogram.column.kind == "category" and _has_filled(histogram, counts, -2):
        return "is mostly categories that the model has hardly seen"
    if histogram.sizes and (now := sizes_of(rows.numbers(histogram.column))):
        small, typical, large = histogram.sizes
        low, high = (typical, typical) if len(rows) >= _STEADY_ROWS else (small, large)
        if not low / 20 < now[1] < high * 20:
            return f"is typically {now[1]:.4g}, but was {typical:.4g} in training: has its unit changed?"
    return None


def _has_filled(histogram: Histogram, counts: NDArray[Any], at: int) -> bool:
    """Tell whether a bin has gained over half of the rows, and more than so few rows could by chance."""
    rows, before = counts.sum(), (histogram.counts[at] + 0.5) / (sum(histogram.counts) + 1)
    return bool(counts[at] / rows - before > 0.5 and bdtrc(counts[at] - 1, rows, before) < _FALSE_ALARMS)
