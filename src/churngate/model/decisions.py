"""Deciding: from probabilities to actions, held to what the rows were given before. It runs no model itself."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .policies.policy import Actions, Policy
from .predictor import Predictions
from .reading.cells import Floats, Indices
from .reading.columns import Rows


class PreviousDecisions(Protocol):
    """What the rows of one table are held to."""

    def actions(self, at: Indices, otherwise: Actions) -> Actions:
        """Return the earlier action of the rows at these positions, and `otherwise` for any that had none."""


@dataclass(frozen=True, repr=False)
class KnownDecisions:
    """Previous decisions that are at hand for every row."""

    known: Actions

    def actions(self, at: Indices, otherwise: Actions) -> Actions:
        return self.known[at]


def decide(
    policy: Policy,
    probability: Floats,
    rows: Rows | None = None,
    previous: PreviousDecisions | None = None,
    band: float = 0.0,
    lean: float = 0.0,
) -> Predictions:
    """Decide by a policy, and hold the previous decisions within a band. They are asked for only inside it."""
    action = policy.lean(probability, rows, lean)
    if previous and len(inside := np.flatnonzero(policy.may_hold(probability, rows, band))):
        before = policy.as_newcomers(action).copy()
        before[inside] = previous.actions(inside, before[inside])
        action[inside] = policy.hold(probability, rows, band, before)[inside]
    return Predictions.of(policy, probability, rows, action)
