"""The `hold` method: keep the champion's decision wherever the baseline is too near the threshold to care."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from churngate.core.stability.budget import Budget
from churngate.model.cells import Flags, Floats
from churngate.model.columns import Rows
from churngate.model.scoring import Link, chain_decisions, chain_probability, hold

# An ancestor can be larger than the newest model: with eight, a year of releases grew past ten times its size.
MOST_ANCESTORS = 7
WHOLE_BAND = 1.0


def prune(links: Sequence[Link], samples: Sequence[Rows]) -> tuple[Link, ...]:
    """Make room in a full chain: drop the link whose loss changes the fewest decisions, and any that change none."""
    if len(links) <= MOST_ANCESTORS:
        return tuple(links)
    gaps = [
        np.concatenate([chain_probability([link], rows) - link.policy.thresholds(rows) for rows in samples])
        for link in links
    ]

    def decisions(chain: Sequence[int]) -> Flags:
        decided = gaps[chain[-1]] >= 0
        for at in reversed(chain[:-1]):
            decided = np.where(np.abs(gaps[at]) < links[at].band, decided, gaps[at] >= 0)
        return decided

    kept = list(range(len(links)))
    while len(kept) > 1:
        now = decisions(kept)
        shorter = min(
            ([at for at in kept if at != out] for out in reversed(kept)), key=lambda c: np.sum(decisions(c) != now)
        )
        if len(kept) <= MOST_ANCESTORS and (decisions(shorter) != now).any():
            break
        kept = shorter
    return tuple(links[at] for at in kept)


@dataclass(frozen=True, repr=False)
class Bands:
    """The baseline's probabilities on the tuning parts, and what its ancestors decide there."""

    budget: Budget
    own: Sequence[Floats]
    held: Sequence[Flags]

    @classmethod
    def of(cls, budget: Budget, own: Sequence[Floats], ancestors: Sequence[Link], *, pruned: bool) -> "Bands":
        """Ask the ancestors, unless they are the champion itself, whose decisions are known."""
        held = [
            part.champion.decision if part.champion and not pruned else chain_decisions(ancestors, part.rows)
            for part in budget.parts
        ]
        return cls(budget, own, held)

    def probabilities(self, band: float) -> list[Floats]:
        """Return what is served with a band, for each part."""
        return [
            hold(own, part.thresholds, band, held)
            for part, own, held in zip(self.budget.parts, self.own, self.held, strict=True)
        ]

    def candidates(self) -> Floats:
        """Return, in order, 0 and each band that holds one more decision."""
        margins = [
            np.abs(own - part.thresholds)[(own >= part.thresholds) != held]
            for part, own, held in zip(self.budget.parts, self.own, self.held, strict=True)
        ]
        bands = np.unique(np.append(np.nextafter(np.concatenate(margins), np.inf), 0.0))
        return bands[bands < WHOLE_BAND]

    def narrowest(self) -> float:
        """Return the narrowest band that meets the budget, or else the whole range."""

        def is_enough(band: float) -> bool:
            served = zip(self.probabilities(band), self.budget.parts, strict=True)
            return self.budget.is_met([probability >= part.thresholds for probability, part in served])

        bands = self.candidates().tolist()
        at = bisect_left(bands, True, key=is_enough)
        return bands[at] if at < len(bands) else WHOLE_BAND
