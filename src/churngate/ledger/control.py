"""The control group: a random share of those who would be acted on, who are left alone.

It is drawn last, from the *intended* decisions: those of the version, after any cooldown and `max_changes`.
"""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from churngate.config import Settings
from churngate.data.splitting.keys import Keys, mix, uniform
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Flags, Floats
from churngate.model.reading.columns import Rows
from churngate.model.steadiness import with_actions


@dataclass(frozen=True, repr=False)
class Draw:
    """What to serve, which rows are in the `control` group, and each row's `chance` of being treated."""

    served: Predictions
    control: Flags
    chance: Floats

    @classmethod
    def of_nobody(cls, intended: Predictions, *, is_offer: bool) -> Self:
        """Serve what was intended. Unless a yes is known to be an offer, the chances are NaN."""
        chance = intended.decision.astype(np.float64) if is_offer else np.full(len(intended.decision), np.nan)
        return cls(intended, np.zeros(len(chance), dtype=bool), chance)

    def columns(self) -> dict[str, Any]:
        """Return the columns of the entries that a draw sets. The others describe the intended decisions."""
        decided = {"decision": self.served.decision, "action": self.served.action.astype(np.int16)}
        return decided | {"chance": self.chance, "control": self.control}


@dataclass(frozen=True)
class ControlGroup:
    """The `share` to leave alone, which may be 0, in the campaign of the model with this `name`."""

    share: float
    name: str

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Return the one that the settings ask for."""
        return cls(settings.control or 0.0, settings.model_name)

    def candidates(self, policy: Policy, version: Predictions, rows: Rows) -> tuple[Policy, Predictions]:
        """Return the policy and the decisions to draw from. A list is made longer, by one row at least."""
        places = int(version.decision.sum())
        return lengthened(policy, version, rows, min(1 - self.share, places / (places + 1)) if self.share else 1)

    def draw(
        self, policy: Policy, intended: Predictions, rows: Rows, keys: Keys, times: Floats, places: int | None = None
    ) -> Draw:
        """Draw from the yeses: each by itself or, for a list, so that exactly `places` are left.

        A row whose time is NaN cannot be followed up, so it keeps its yes.
        """
        if not self.share:
            return Draw.of_nobody(intended, is_offer=policy.cost is not None)
        at = np.flatnonzero(intended.decision & ~np.isnan(times))
        lots, chance = self._lots(keys[at], times[at]), intended.decision.astype(np.float64)
        control = np.zeros(len(chance), dtype=bool)
        if places is None:
            control[at[lots < self.share]], chance[at] = True, 1 - self.share
        elif len(at) > places:
            control[at[np.argsort(lots)[: len(at) - places]]], chance[at] = True, places / len(at)
        if policy.ranks_rows:
            # `without` would give their places to others.
            action = intended.action & ~control
        else:
            action = policy.without(intended.calibrated, rows, intended.action, control)
        return Draw(replace(with_actions(policy, intended, rows, action), held=intended.held), control, chance)

    def _lots(self, keys: Keys, times: Floats) -> Floats:
        """Return a number from 0 to 1 for each row.

        An id's key alone sets its split and its place among ties, so the key is scrambled with the name and the time.
        """
        salt = np.uint64(int.from_bytes(hashlib.sha256(f"control {self.name}".encode()).digest()[:8]))
        # Adding 0 makes -0 the same time as 0.
        return uniform(mix(mix(keys ^ salt) + mix((times + 0.0).view(np.uint64))))


def lengthened(policy: Policy, version: Predictions, rows: Rows, chance: float) -> tuple[Policy, Predictions]:
    """Return a list with so many of the next in rank that, each treated with this chance, it has its own size."""
    if not policy.ranks_rows or chance == 1:
        return policy, version
    longer = policy.with_places(round(int(version.decision.sum()) / chance))
    action = longer.without(version.calibrated, rows, version.action, np.zeros_like(version.decision))
    return longer, Predictions.of(longer, version.calibrated, rows, action)
