"""Churn and calibration within each segment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from churngate.core.gate.checks import ALPHA, Check, calibration_check, share_check
from churngate.core.gate.limits import Limits
from churngate.core.splitting.splits import Part
from churngate.errors import SettingsError, shorten
from churngate.model.cells import Flags
from churngate.model.columns import Column
from churngate.model.predictor import Predictions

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


def members(part: Part, columns: Sequence[Column]) -> Iterator[tuple[str, str, Flags]]:
    """Yield each segment's column, its value and which of the part's rows are in it."""
    for column in columns:
        cells = part.rows.categories(column)
        if len(cells.names) > MOST_SEGMENTS:
            raise SettingsError(
                f'the segment column "{shorten(column.name)}" has {len(cells.names):,} values; '
                f"at most {MOST_SEGMENTS} are allowed",
                "group them in a column of their own",
            )
        for name, code in [*sorted((name, code) for code, name in enumerate(cells.names)), ("(missing)", -1)]:
            if (chosen := cells.codes == code).any():
                yield column.name, name, chosen


def shared_alpha(gate: Part, columns: Sequence[Column]) -> float:
    """Share the 5% among the segments (Bonferroni), so that a statistic's bounds hold for all of them at once."""
    return ALPHA / max(1, sum(1 for _ in members(gate, columns)))


def measure(gate: Part, columns: Sequence[Column], candidate: Predictions, limits: Limits) -> list[Segment]:
    """Run `churn` and `calibration` in each segment."""
    alpha, rate = shared_alpha(gate, columns), gate.weights.mean(gate.labels)
    segments = []
    for column, value, chosen in members(gate, columns):
        weights, labels = gate.weights.where(chosen), gate.labels[chosen]
        calibration = calibration_check(
            labels,
            candidate.probability[chosen],
            weights,
            limits.max_calibration_error,
            rarer_share=min(rate, 1 - rate),
            alpha=alpha,
        )
        churn = None
        if gate.champion:
            flips = (gate.champion.decision != candidate.decision)[chosen]
            churn = share_check("churn", flips, weights, limits.segment_churn, alpha)
        caveats = ["tiny"] * (weights.effective_size < TINY) + ["single class"] * bool(np.ptp(labels) == 0)
        segments.append(Segment(column, value, len(labels), ", ".join(caveats) or None, calibration, churn))
    return segments


def as_checks(segments: Sequence[Segment], gate_rows: int) -> list[Check]:
    """Return the checks that gate the segments. A segment with a caveat counts only where it is settled."""
    return [
        replace(
            check,
            name=f"{check.name}[{segment.column}={segment.value}]",
            rows_needed=check.rows_needed and check.rows_needed * gate_rows // segment.rows,
        )
        for segment in segments
        for check in (segment.churn, segment.calibration)
        if check and not (segment.caveat and check.status == "inconclusive")
    ]
