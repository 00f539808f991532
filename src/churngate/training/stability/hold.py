"""The `hold` method: keep the champion's decision wherever the baseline is too near the line to care."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from churngate.model.chain import Link, score_chain
from churngate.model.policies.policy import Actions, Policy
from churngate.model.reading.cells import Floats
from churngate.model.reading.columns import Rows
from churngate.training.stability.budget import Budget

# An ancestor can be larger than the newest model: with eight, a year of releases grew past ten times its size.
MOST_ANCESTORS = 7


def prune(links: Sequence[Link], samples: Sequence[Rows]) -> tuple[Link, ...]:
    """Make room in a full chain: drop the link whose loss changes the fewest decisions, and any that change none."""
    if len(links) <= MOST_ANCESTORS:
        return tuple(links)
    alone = [[score_chain([link], rows) for rows in samples] for link in links]

    def decisions(chain: Sequence[int]) -> Actions:
        decided = [scored.action for scored in alone[chain[-1]]]
        for at in reversed(chain[:-1]):
            parts = zip(alone[at], samples, decided, strict=True)
            decided = [links[at].policy.hold(own.calibrated, rows, links[at].band, old) for own, rows, old in parts]
        return np.concatenate(decided)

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


def holding(link: Link, band: float, ancestors: Sequence[Link]) -> tuple[Link, ...]:
    """Return the chain in which a link defers to its ancestors within a band."""
    if link.scorer is ancestors[0].scorer:
        return (replace(link, band=min(band, ancestors[0].band)), *ancestors[1:])
    return (replace(link, band=band), *ancestors)


@dataclass(frozen=True, repr=False)
class Bands:
    """The baseline's probabilities on each of the budget's parts, and what its ancestors decide there."""

    budget: Budget
    policy: Policy
    own: Sequence[Floats]
    inherited: Sequence[Actions]

    @classmethod
    def of(
        cls, budget: Budget, policy: Policy, own: Sequence[Floats], ancestors: Sequence[Link], *, pruned: bool
    ) -> "Bands":
        """Ask the ancestors, unless they are the champion itself, whose decisions are known."""
        inherited = [
            part.champion.action if part.champion and not pruned else part.actions(ancestors) for part in budget.parts
        ]
        return cls(budget, policy, own, inherited)

    def decisions(self, band: float) -> list[Actions]:
        """Return each part's decisions with a band."""
        return [
            self.policy.hold(own, part.rows, band, inherited)
            for part, own, inherited in zip(self.budget.parts, self.own, self.inherited, strict=True)
        ]

    def candidates(self) -> Floats:
        """Return, in order, 0 and each band that holds one more decision."""
        parts = zip(self.budget.parts, self.own, self.inherited, strict=True)
        widths = [self.policy.widths(own, part.rows, inherited) for part, own, inherited in parts]
        bands = np.unique(np.append(np.concatenate(widths), 0.0))
        return bands[bands < self.policy.widest]

    def narrowest(self) -> float:
        """Return the narrowest band that meets the budget, or else the whole range.

        A wider band flips only rows that a narrower one does. So testing them from the widest down, and stopping at
        the first that fails, is one test at the stated level, although the gate's own rows are used. Bisection finds
        the same place.
        """
        bands = self.candidates().tolist()
        at = bisect_left(bands, True, key=lambda band: self.budget.is_met(self.decisions(band)))
        return max(bands[at], self.budget.floor) if at < len(bands) else self.policy.widest
