"""A scoring's control group in figures: its size, and how many such groups it takes to show that offers work."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from churngate.metrics.power import controls_needed
from churngate.model.reading.cells import Flags, Floats

# An offer_success of 1 is the default, and says nothing. A group that is sized for it would show no real offer.
_SUPPOSED_SUCCESS = 0.2


@dataclass(frozen=True)
class ControlSize:
    """Of the `candidates`, so many `rows` were drawn, and `needed` would show that a share `success` of offers work.

    That takes so many `scorings` like this one. Both are None where no row could be drawn, or none is at risk.
    """

    rows: int
    candidates: int
    success: float
    is_declared: bool
    needed: int | None = None
    scorings: int | None = None

    @classmethod
    def of(cls, probability: Floats, chance: Floats, control: Flags, offer_success: float) -> Self:
        """Size up a draw, in which every candidate had the same chance."""
        at, is_declared = np.flatnonzero(chance > 0), offer_success < 1
        success = offer_success if is_declared else _SUPPOSED_SUCCESS
        if not (expected := float((1 - chance[at]).sum())) or not (risk := float(probability[at].mean())):
            return cls(int(control.sum()), len(at), success, is_declared)
        needed = controls_needed(risk, success, float(chance[at[0]]))
        return cls(int(control.sum()), len(at), success, is_declared, needed, math.ceil(round(needed / expected, 6)))
