"""Bands of risk: a row's action is the number of the range that its probability lies in, from 0 up."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ..reading.cells import Flags, Floats
from ..reading.columns import Rows
from .policy import Actions, Policy


@dataclass(frozen=True)
class BandPolicy(Policy):
    """A probability on one of the `edges` is in the band above it. The bands from `threshold`, an edge, are a yes.

    With `stops_short`, a row that leaves its band goes no further than it must.
    """

    kind = "bands"
    settings = ("bands", "band_names", "threshold")
    output_names = ("band",)
    has_turnover = False
    directions = ("to a higher band", "to a lower band")

    threshold: float
    edges: tuple[float, ...]
    names: tuple[str, ...] = ()
    stops_short: bool = False

    @classmethod
    def from_settings(cls, settings: Any) -> Self:
        threshold, edges = settings.threshold or 0.5, settings.bands
        return cls(threshold if threshold in edges else edges[-1], edges, settings.band_names)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        bands = stored["bands"]
        return cls(stored["threshold"], tuple(bands["edges"]), tuple(bands["names"]), bands["stops_short"])

    def to_json(self) -> dict[str, Any]:
        bands = {"edges": self.edges, "names": self.names, "stops_short": self.stops_short}
        return {"bands": bands, "threshold": self.threshold}

    @property
    def flags(self) -> str:
        return f"--bands {','.join(f'{edge:g}' for edge in self.edges)} --threshold {self.threshold:g}"

    def meaning(self, outcome: str) -> str:
        return f"A band is a range of the chance that {outcome}."

    @property
    def ranges(self) -> list[tuple[str, float, float]]:
        names = self.names or map(str, range(self.levels))
        return [(name, *ends) for name, ends in zip(names, pairwise([0.0, *self.edges, 1.0]), strict=True)]

    @property
    def levels(self) -> int:
        return len(self.edges) + 1

    @property
    def rule(self) -> Self:
        return replace(super().rule, names=(), stops_short=False)

    def is_like(self, other: Policy) -> bool:
        bands = np.arange(self.levels)
        return super().is_like(other) and bool((self.is_yes(bands) == other.is_yes(bands)).all())

    def decide(self, probability: Floats, rows: Rows | None = None) -> Actions:
        return np.searchsorted(self.edges, probability, side="right")

    def is_yes(self, actions: Actions) -> Flags:
        return actions > self.edges.index(self.threshold)

    def may_hold(self, probability: Floats, rows: Rows | None, width: float) -> Flags:
        return np.abs(probability[:, None] - np.array(self.edges)).min(axis=1) < width

    def hold(self, probability: Floats, rows: Rows | None, width: float, previous: Actions) -> Actions:
        """A row stays in its previous band while it is within `width` of it. One that leaves goes to its own."""
        if self.stops_short and width:
            above = probability[..., None] - np.array(self.edges)
            return np.clip(previous, (above >= width).sum(axis=-1), (above > -width).sum(axis=-1))
        return np.where(self._distance(probability, previous) < width, previous, self.decide(probability))

    def monotone(self) -> Self:
        """Else a row just under band 2 is held there if it was in band 2, but falls to 1 if it was in band 3."""
        return replace(self, stops_short=True)

    def widths(self, probability: Floats, rows: Rows | None, previous: Actions) -> Floats:
        return np.nextafter(self._distance(probability, previous)[self.decide(probability) != previous], np.inf)

    def without(self, probability: Floats, rows: Rows | None, actions: Actions, barred: Flags) -> Actions:
        """A barred row goes to the highest band that is a no."""
        return np.where(barred, np.minimum(actions, self.edges.index(self.threshold)), actions)

    def outputs(self, probability: Floats, rows: Rows | None, actions: Actions) -> dict[str, Any]:
        return {"band": np.array(self.names)[actions] if self.names else actions.astype(np.int64)}

    def _distance(self, probability: Floats, bands: Actions) -> Floats:
        limits = np.array([-np.inf, *self.edges, np.inf])
        return np.maximum(np.maximum(limits[bands] - probability, probability - limits[bands + 1]), 0)
