"""A profile of the rows that a model was made from."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from churngate.data.profile.growth import Trend
from churngate.data.profile.histogram import Histogram
from churngate.data.profile.references import SCORE, Reference
from churngate.model.reading.columns import Column


@dataclass(frozen=True)
class Profile:
    """The histograms of a table as it stands, which show damage, and the `references` that drift is measured from.

    A table that was sampled by class has its own positive `rate`, and the real one as its `prior`. `trends` are of
    the columns that move with time. Format 1 has only the histograms.
    """

    features: list[Histogram]
    scores: Histogram
    references: list[Reference] = field(default_factory=list)
    rate: float | None = None
    prior: float | None = None
    trends: list[Trend] = field(default_factory=list)

    @classmethod
    def from_dict(cls, stored: dict[str, Any], columns: Sequence[Column]) -> "Profile":
        """Rebuild what `as_stored` returned, for rows that are read as these `columns` of its model."""
        by_name = {column.name: column for column in columns}
        features = [Histogram.from_dict(item, by_name[item["column"]["name"]]) for item in stored["features"]]
        references = [Reference.from_dict(item, by_name) for item in stored["references"]]
        scores = Histogram.from_dict(stored["scores"], SCORE)
        return cls(
            features, scores, references, stored["rate"], stored["prior"], [*map(Trend.from_dict, stored["trends"])]
        )


def as_stored(value: Any) -> Any:
    """Return any part of `profile.json` as JSON values. The names of its fields are the stored keys."""
    if isinstance(value, Column):
        return {"name": value.name, "kind": value.kind, "keeps_na": value.keeps_na}
    if isinstance(value, np.ndarray):
        return b64encode(value.astype("<u4").tobytes()).decode()
    if is_dataclass(value):
        return {one.name: as_stored(getattr(value, one.name)) for one in fields(value)}
    return list(map(as_stored, value)) if isinstance(value, list | tuple) else value
