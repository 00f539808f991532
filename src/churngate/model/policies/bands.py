"""Bands of risk: a row's action is the number of the range that its probability lies in, from 0 up."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..reading.cells import Flags, Floats
from ..reading.columns import Rows
from .policy import Actions, Policy


@dataclass(frozen=True)
class BandPolicy(Policy):
    """A probability on one of the `edges` is in the band above it. The bands from `threshold`, an edge, are a yes."""

    kind: ClassVar[str] = "bands"
    edges: tuple[float, ...] = ()
    names: tuple[str, ...] = ()

    @property
    def levels(self) -> int:
        return len(self.edges) + 1

    @property
    def rule(self) -> Policy:
        return BandPolicy(self.threshold, edges=self.edges)

    def is_like(self, other: Policy) -> bool:
        bands = np.arange(self.levels)
        return super().is_like(other) and bool((self.is_yes(bands) == other.is_yes(bands)).all())

    def decide(self, probability: Floats, rows: Rows | None = None) -> Actions:
        return np.searchsorted(self.edges, probability, side="right")

    def is_yes(self, actions: Actions) -> Flags:
        return actions > self.edges.index(self.threshold)

    def may_hold(self, probability: Floats, rows: Rows | None, width: float) -> Flags:
        return np.abs(probability[:, None] - np.array(self.edges)).min(axis=1) < width

    def hold(self, probability: Floats, rows: Rows | None, width: float, champion: Actions) -> Actions:
        """A row stays in the champion's band while it is within `width` of it. One that leaves goes to its own."""
        return np.where(self._distance(probability, champion) < width, champion, self.decide(probability))

    def widths(self, probability: Floats, rows: Rows | None, champion: Actions) -> Floats:
        return np.nextafter(self._distance(probability, champion)[self.decide(probability) != champion], np.inf)

    def outputs(self, probability: Floats, rows: Rows | None, actions: Actions) -> dict[str, Any]:
        return {"band": np.array(self.names)[actions] if self.names else actions.astype(np.int64)}

    def _distance(self, probability: Floats, bands: Actions) -> Floats:
        limits = np.array([-np.inf, *self.edges, np.inf])
        return np.maximum(np.maximum(limits[bands] - probability, probability - limits[bands + 1]), 0)
