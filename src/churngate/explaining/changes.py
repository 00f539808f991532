"""Who joined and who left the yeses since the last scoring, each with one cause, so that the causes add up."""

from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churngate.metrics.gain import Measure, measure_of
from churngate.model.policies.policy import Policy
from churngate.model.reading.cells import Flags, Floats
from churngate.model.reading.columns import Rows

Causes = NDArray[np.int8]
NO_CAUSE = UNKNOWN = -1


class Cause(IntEnum):
    """Why an id joined or left. Where the earlier version cannot score today's rows, two cannot be told apart."""

    new_or_departed = 0
    data = 1
    model = 2
    data_or_model = 3
    holding = 4
    cooldown = 5
    control = 6


@dataclass(frozen=True, repr=False)
class Stages:
    """Each row's yes or no at each stage from the last scoring to this one.

    `before` is what it was served, and is a no where it was not `in_last` scoring. `old_version` is what that scoring's
    version says of today's cells, as 1, 0 or `UNKNOWN`, and `version` what today's says. `altered_before` and
    `altered` are the cause for which each scoring served another yes or no than its version's. A row that is
    `resting` is in a cooldown. One that is `drawn` is in a control group, now or last time. One that is `added` owes
    its version's answer to the length of the list that the group is drawn from, which is not what it was last time.
    """

    in_last: Flags
    before: Flags
    altered_before: Causes
    old_version: NDArray[np.int8]
    version: Flags
    resting: Flags
    altered: Causes
    drawn: Flags
    added: Flags
    served: Flags

    def causes(self) -> Causes:
        """Credit each change to the last stage that made it: without that stage, the row would not have changed."""
        rules = [
            (self.served == self.before, NO_CAUSE),
            (~self.in_last, Cause.new_or_departed),
            (self.drawn, Cause.control),
            (self.resting, Cause.cooldown),
            (self.served != self.version, self.altered),
            (self.added, Cause.control),
            (self.old_version == self.before, Cause.model),
            # Its version said the same last time, so this change was only put off.
            (self.altered_before != NO_CAUSE, self.altered_before),
            (self.old_version == UNKNOWN, Cause.data_or_model),
        ]
        conditions, causes = zip(*rules, strict=True)
        return np.select(conditions, [np.asarray(one, np.int8) for one in causes], np.int8(Cause.data))


def count_causes(causes: Causes) -> dict[str, int]:
    """Count the rows that have each cause."""
    counts = np.bincount(causes[causes != NO_CAUSE], minlength=len(Cause))
    return {cause.name: int(counts[cause]) for cause in Cause}


@dataclass(frozen=True)
class Price:
    """How many rows a rule gave another action, and what that is expected to cost, going by their probabilities.

    The `cost` is in money, in positives on a list, or in wrong decisions, as the `measure` says.
    """

    rows: int
    cost: float
    measure: Measure

    @classmethod
    def of(cls, policy: Policy, probability: Floats, rows: Rows, altered: Flags, old: Flags, new: Flags) -> "Price":
        """Price the step from the `old` decisions to the `new`."""
        measure, at = measure_of(policy), np.flatnonzero(old != new)
        gain_of_yes = {"precision": probability[at], "error": 2 * probability[at] - 1}.get(measure)
        if gain_of_yes is None:
            moved, yes = (rows.take(at), probability[at]), np.ones(len(at), dtype=bool)
            if policy.mistakes:
                gain_of_yes = policy.cost_of_mistakes(*moved, ~yes) - policy.cost_of_mistakes(*moved, yes)
            else:
                gain_of_yes = policy.profit(*moved, yes)
        return cls(int(altered.sum()), float(np.where(old[at], gain_of_yes, -gain_of_yes).sum()), measure)


@dataclass(frozen=True)
class Changes:
    """What differs from the last scoring, which was at `since` and by `old_version`. The ids may share no time.

    `yes_before`, plus those that `joined`, less those that `left`, is `yes`. Of the ids that are `returning`, so many
    have `changed` their action, which may be a band, for another cause than a control group. `holding` and `cooldown`
    are there where the settings are. `allowed` is `max_changes` as a count.
    """

    since: str | None
    old_version: int
    version: int
    yes_before: int
    yes: int
    joined: dict[str, int]
    left: dict[str, int]
    returning: int
    changed: int
    allowed: int | None = None
    is_list: bool = False
    holding: Price | None = None
    cooldown: Price | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain values."""
        return asdict(self)
