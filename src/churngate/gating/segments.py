"""The segments of the gate rows, which some checks are also run on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from churngate.data.splitting.splits import Part
from churngate.errors import SettingsError, shorten
from churngate.gating.result import CheckResult
from churngate.model.reading.cells import Flags
from churngate.model.reading.columns import Column

MOST_SEGMENTS = 100
# Below this the default calibration limit stops widening, and a sound model would often not pass.
TINY = 400
# In a tiny segment a flip or two is over any budget, and says nothing.
_FEWEST_FLIPS = 5


@dataclass(frozen=True)
class Segment:
    """One value of a segment column. `caveat` says why its checks can fail but need not pass."""

    column: str
    value: str
    rows: int
    caveat: str | None
    calibration: CheckResult
    churn: CheckResult | None
    is_gated: bool = False

    @property
    def over_limits(self) -> Iterator[CheckResult]:
        """Its results that are over their limits, as the gate names them. Noise alone puts a tiny one's K there."""
        is_telling = [
            (self.churn, self.churn is not None and round(self.churn.estimate * self.rows) >= _FEWEST_FLIPS),
            (self.calibration, not self.caveat),
        ]
        for result, tells in is_telling:
            if result and (result.status == "fail" or (tells and result.estimate > result.limit)):
                yield replace(result, name=f"{result.name}[{self.column}={self.value}]")


@dataclass(frozen=True, repr=False)
class Members:
    """The gate rows that are in one segment."""

    column: str
    value: str
    chosen: Flags
    caveat: str | None

    def gated(self, result: CheckResult) -> Iterator[CheckResult]:
        """Yield a result as the gate lists it. A segment with a caveat counts only where it is settled."""
        if not (self.caveat and result.status == "inconclusive"):
            rows = result.rows_needed and result.rows_needed * len(self.chosen) // int(self.chosen.sum())
            yield replace(result, name=f"{result.name}[{self.column}={self.value}]", rows_needed=rows)


def segments_of(gate: Part, columns: Sequence[Column]) -> Iterator[Members]:
    """Yield a segment for each value of each column."""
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
                is_tiny = gate.weights.where(chosen).effective_size < TINY
                caveats = {"tiny": is_tiny, "single class": np.ptp(gate.labels[chosen]) == 0}
                yield Members(column.name, name, chosen, ", ".join(filter(caveats.get, caveats)) or None)
