"""Churn and calibration within each segment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from churngate.data.splitting.splits import Part
from churngate.errors import SettingsError, shorten
from churngate.gating.checks import ALPHA, Check, calibration_check, share_check
from churngate.gating.limits import Limits
from churngate.model.reading.cells import Flags, Floats
from churngate.model.reading.columns import Column

MOST_SEGMENTS = 100
# Below this the default calibration limit stops widening, and a sound model would often not pass.
TINY = 400


@dataclass(frozen=True)
class Segment:
    """One value of a segment column. `caveat` says why its checks can fail but need not pass."""

    column: str
    value: str
    rows: int
    caveat: str | None
    calibration: Check
    churn: Check | None


@dataclass(frozen=True, repr=False)
class Members:
    """The gate rows that are in one segment."""

    column: str
    value: str
    chosen: Flags
    caveat: str | None

    def gated(self, check: Check) -> list[Check]:
        """Return a check as the gate lists it. A segment with a caveat counts only where it is settled."""
        if self.caveat and check.status == "inconclusive":
            return []
        rows = check.rows_needed and check.rows_needed * len(self.chosen) // int(self.chosen.sum())
        return [replace(check, name=f"{check.name}[{self.column}={self.value}]", rows_needed=rows)]


class Segments:
    """The gate rows' segments. They share the 5% (Bonferroni), so that a statistic's bounds hold for all at once."""

    def __init__(self, gate: Part, columns: Sequence[Column], limits: Limits) -> None:
        self.gate, self.limits, self.members = gate, limits, list(_members(gate, columns))

    def churn(self, flips: Flags, alpha: float = ALPHA) -> list[Check]:
        """Check the churn in each."""
        weights, limit = self.gate.weights, self.limits.segment_churn
        return [
            share_check("churn", flips[one.chosen], weights.where(one.chosen), limit, alpha / len(self.members))
            for one in self.members
        ]

    def calibration(self, probability: Floats) -> list[Check]:
        """Check the calibration in each."""
        gate = self.gate
        rate = gate.weights.mean(gate.labels)
        return [
            calibration_check(
                gate.labels[one.chosen],
                probability[one.chosen],
                gate.weights.where(one.chosen),
                self.limits.max_calibration_error,
                rarer_share=min(rate, 1 - rate),
                alpha=ALPHA / len(self.members),
            )
            for one in self.members
        ]

    def gated(self, checks: Sequence[Check]) -> list[Check]:
        """Return those of the segments' checks that a candidate must pass."""
        pairs = zip(self.members, checks, strict=True) if self.limits.gate_segments else ()
        return [listed for one, check in pairs for listed in one.gated(check)]

    def results(self, calibration: Sequence[Check], churn: Sequence[Check]) -> tuple[Segment, ...]:
        """Return each segment with its checks. A first model has none of churn."""
        return tuple(
            Segment(
                one.column, one.value, int(one.chosen.sum()), one.caveat, calibration[at], churn[at] if churn else None
            )
            for at, one in enumerate(self.members)
        )


def _members(gate: Part, columns: Sequence[Column]) -> Iterator[Members]:
    for column in columns:
        cells = gate.rows.categories(column).merged()
        if len(cells.names) > MOST_SEGMENTS:
            raise SettingsError(
                f'the segment column "{shorten(column.name)}" has {len(cells.names):,} values; '
                f"at most {MOST_SEGMENTS} are allowed",
                "group them in a column of their own",
            )
        for name, code in [*sorted((name, code) for code, name in enumerate(cells.names)), ("(missing)", -1)]:
            if (chosen := cells.codes == code).any():
                caveats = ["tiny"] * (gate.weights.where(chosen).effective_size < TINY)
                caveats += ["single class"] * bool(np.ptp(gate.labels[chosen]) == 0)
                yield Members(column.name, name, chosen, ", ".join(caveats) or None)
