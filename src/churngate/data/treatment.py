"""Who was treated, which is to say acted on, and which of the other rows stand for them.

A probability is the risk if left alone, and a treated row's outcome does not show that. So such a row weighs nothing,
and a row that was spared by chance weighs as many rows as it was drawn from. This is inverse probability weighting.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from churngate.data.row_marks import read_marks
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Dialect, Flags, Floats, Indices


@dataclass(frozen=True, repr=False)
class Treatment:
    """`weights` say how many rows each stands for, in an estimate of the risk if left alone.

    An `unknown` row was treated with no chance of being spared, so no other row stands for it.
    """

    treated: Flags
    weights: Floats
    unknown: Flags

    @classmethod
    def of(cls, treated: Flags, chance: Floats, control: Flags | None = None) -> "Treatment":
        """Weigh rows by their `chance` of being treated, which is NaN where there was none.

        `control` marks the rows that a draw spared; by default, all that had a chance and were not treated. An offer
        that was drawn and then not sent is no random sample, so the control group stands for that row too.

        >>> found = Treatment.of(np.array([False, True, False, True]), np.array([0, 0.75, 0.75, 1]))
        >>> found.weights.tolist(), found.unknown.tolist()
        ([1.0, 0.0, 4.0, 0.0], [False, False, False, True])
        """
        is_drawn = (chance > 0) & (chance < 1)
        weights = 1 / (1 - np.where(is_drawn, chance, 0.0))
        is_unsent = is_drawn & ~control if control is not None else False
        is_spared = control if control is not None else False
        return cls(treated, np.where(treated | is_unsent, 0.0, weights), treated & (~is_drawn | is_spared))

    def take(self, at: Indices | Flags) -> "Treatment":
        """Return some of the rows."""
        return Treatment(self.treated[at], self.weights[at], self.unknown[at])

    def applied_to(self, own: RowWeights) -> RowWeights:
        """Return rows' own weights times these. Some row must have been left alone."""
        values = own.values * self.weights
        return RowWeights(values / values.sum(), own.groups)


def read_treated(frame: pd.DataFrame, name: str, dialect: Dialect) -> Flags:
    """Read which rows were treated. An empty cell is a no, as in the rows from before the first campaign."""
    return read_marks(frame, name, "--treated", "the rows that were acted on", dialect)
