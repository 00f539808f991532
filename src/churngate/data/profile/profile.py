"""A profile of the rows that a model was made from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from churngate.data.profile.histogram import Histogram
from churngate.data.profile.references import SCORE, Reference
from churngate.model.reading.columns import Column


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
