"""What a check is shown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from churngate.config import Settings
from churngate.data.splitting.splits import Part, Splits
from churngate.gating.segments import Members
from churngate.metrics.bounds import ALPHA
from churngate.model.policies.policy import Actions, Policy
from churngate.model.predictor import Predictions, Predictor
from churngate.model.reading.cells import Flags, Floats

# The probabilities that the stored model gives some raw rows; None where it cannot be served.
Serve = Callable[[pd.DataFrame], Floats | None]


@dataclass(frozen=True, repr=False)
class Evidence:
    """What a new model makes of the gate rows, and then of any population.

    `alpha` is lower where the model is one of many that the gate rows saw. `metrics` are any that are known already.
    `model` is the new model itself, and `monotone` has the constraints that it must meet.
    """

    splits: Splits
    settings: Settings
    policy: Policy
    probabilities: Sequence[Floats]
    actions: Sequence[Actions]
    segments: Sequence[Members] = ()
    alpha: float = ALPHA
    metrics: Mapping[str, float] = field(default_factory=dict)
    serve: Serve | None = None
    model: Predictor | None = None
    monotone: Sequence[str] = ()

    @property
    def rows(self) -> Part:
        """The rows, with their labels and weights."""
        return self.splits.gate

    @property
    def probability(self) -> Floats:
        """The new model's probability for each row."""
        return self.probabilities[0]

    @property
    def decision(self) -> Flags:
        """The new model's yes or no for each row."""
        return self.policy.is_yes(self.actions[0])

    @property
    def champion(self) -> Predictions:
        """What the champion serves, for a check that `needs_champion`."""
        champion = self.rows.champion
        assert champion is not None
        return champion

    @property
    def flips(self) -> Flags:
        """Which of the new model's actions are not the champion's."""
        return self.actions[0] != self.champion.action

    @property
    def population(self) -> "Evidence | None":
        """The same for the rows that will be scored, where they are known. They have no labels."""
        if (rows := self.splits.population) is None:
            return None
        return replace(self, splits=Splits(rows, rows), probabilities=self.probabilities[1:], actions=self.actions[1:])

    @property
    def new_rows(self) -> "Evidence | None":
        """The same for the gate rows that are new since the champion, where they must stand in for the next table."""
        is_new = self.splits.new_in_gate
        if is_new is None or is_new.all() or not is_new.any() or self.splits.churn_rows is not self.rows:
            return None
        rows, own = self.rows.where(is_new), ([self.probability[is_new]], [self.actions[0][is_new]])
        return Evidence(Splits(rows, rows), self.settings, self.policy, *own)
