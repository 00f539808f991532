"""A segment is the rows that share a value or a range. Here are its members, for the checks, and its figures."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from churngate.data.segments import SegmentColumn, Segmented, segmented
from churngate.data.splitting.splits import Part
from churngate.gating.result import CheckResult
from churngate.metrics.intervals import Interval
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Flags, Floats

# Below this the default calibration limit stops widening, and a sound model would often not pass.
TINY = 400
# In a tiny segment a flip or two is over any budget, and says nothing.
_FEWEST_FLIPS = 5
# A stray value's few rows could never prove a ratio. So the smallest segments of a column are not compared, as long as
# each has under this many rows' worth of evidence, and together they are at most this share of the rows.
_FEWEST_COMPARED, _MOST_LEFT_OUT = 100, 0.05


@dataclass(frozen=True)
class Burden(Interval):
    """A segment's share of flips or of held rows, and that of the `others`. It `is_concentrated` if clearly higher."""

    others: float
    is_concentrated: bool


@dataclass(frozen=True)
class _Named:
    column: str
    value: str

    @property
    def name(self) -> str:
        """The segment, as in "region=north"."""
        return f"{self.column}={self.value}"


@dataclass(frozen=True, kw_only=True)
class Segment(_Named):
    """One segment's figures. `docs/formats.md` describes each. `caveat` says why its checks need not pass."""

    rows: int
    labelled_rows: int = 0
    caveat: str | None
    is_compared: bool
    yes_rate: Interval
    yes_ratio: float
    no_ratio: float
    false_positive_rate: Interval | None = None
    false_negative_rate: Interval | None = None
    predicted_rate: float | None = None
    positive_rate: Interval | None = None
    flips: Burden | None
    held: Burden | None
    calibration: CheckResult | None = None
    churn: CheckResult | None = None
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
                yield replace(result, name=f"{result.name}[{self.name}]")


@dataclass(frozen=True, repr=False)
class Members(_Named):
    """The rows that are in one segment. It `is_compared` with the others of its column, unless it is very small."""

    chosen: Flags
    caveat: str | None
    is_compared: bool

    def gated(self, result: CheckResult) -> Iterator[CheckResult]:
        """Yield a result as the gate lists it. A segment with a caveat counts only where it is settled."""
        if not (self.caveat and result.status == "inconclusive"):
            rows = result.rows_needed and result.rows_needed * len(self.chosen) // int(self.chosen.sum())
            yield replace(result, name=f"{result.name}[{self.name}]", rows_needed=rows)


def segments_of(rows: Part, columns: Sequence[SegmentColumn]) -> list[Members]:
    """Return the members of each segment, among some rows of a table."""
    return members_of(segmented(rows.rows, columns), rows.weights, rows.labels)


def members_of(columns: Segmented, weights: RowWeights, labels: Floats | None = None) -> list[Members]:
    """Return the members of each segment that has any. A row that weighs nothing is in none."""
    found = []
    for column, values in columns.items():
        codes = np.where(weights.values > 0, values.codes, -1)
        chosen = {str(values.categories[code]): codes == code for code in np.unique(codes[codes >= 0])}
        sizes = np.array([weights.where(rows).effective_size for rows in chosen.values()])
        masses = np.array([weights.mean(rows) for rows in chosen.values()])
        small = masses[sizes < _FEWEST_COMPARED]
        for (value, rows), size, mass in zip(chosen.items(), sizes, masses, strict=True):
            caveats = {"tiny": size < TINY, "single class": labels is not None and np.ptp(labels[rows]) == 0}
            # Segments of one size go together, so that a name never decides which of them is left out.
            is_left_out = (
                size < _FEWEST_COMPARED and small[small <= mass * 1.000001].sum() <= _MOST_LEFT_OUT * masses.sum()
            )
            found.append(Members(column, value, rows, ", ".join(filter(caveats.get, caveats)) or None, not is_left_out))
    return found


T = TypeVar("T", bound=_Named)


def by_column(segments: Iterable[T]) -> dict[str, list[T]]:
    """Put each column's segments together."""
    found: dict[str, list[T]] = {}
    for one in segments:
        found.setdefault(one.column, []).append(one)
    return found
