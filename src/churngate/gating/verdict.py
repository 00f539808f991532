"""The verdict: what a run found, as a value."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from churngate.data.validation import DataWarning
from churngate.gating.checks import Check
from churngate.gating.segments import Segment

Outcome = Literal["promoted", "passed", "unchanged", "rejected", "inconclusive", "invalid_data"]
Action = Literal["nothing", "fix_data", "wait", "change_settings", "decide", "run_again"]

FORMAT = 1
EXIT_CODES: dict[Outcome, int] = {
    "promoted": 0,
    "passed": 0,
    "unchanged": 0,
    "invalid_data": 3,
    "rejected": 4,
    "inconclusive": 4,
}


@dataclass(frozen=True)
class Advice:
    """Why the outcome is what it is, and the one thing to do next, in words that suit any reader.

    `settings` are those to run again with, and `rows` those to wait for. `command` and `form` say how to take the step
    in a terminal and in Prefect.
    """

    action: Action
    cause: str
    step: str
    settings: dict[str, Any] = field(default_factory=dict)
    rows: int | None = None
    command: str | None = None
    form: str | None = None


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """A run's outcome and the evidence for it. `docs/formats.md` describes each field."""

    outcome: Outcome
    name: str
    reason: str
    version: int | None = None
    champion: int | None = None
    judged_against: int | None = None
    method: str | None = None
    model: str | None = None
    calibrator: str | None = None
    report: str | None = None
    run_id: str | None = None
    checks: tuple[Check, ...] = ()
    stale_champion: bool = False
    smallest_budget: float | None = None
    rows: dict[str, int] = field(default_factory=dict)
    churn_rows: int | None = None
    timeline: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    churn: dict[str, float] = field(default_factory=dict)
    backlog: dict[str, float] = field(default_factory=dict)
    policy: str | None = None
    policy_change: dict[str, float] = field(default_factory=dict)
    bands: dict[str, Any] = field(default_factory=dict)
    profit: dict[str, dict[str, float]] = field(default_factory=dict)
    segments: tuple[Segment, ...] = ()
    warnings: tuple[DataWarning, ...] = ()
    advice: Advice | None = None
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `verdict.json` holds."""
        return {"format": FORMAT} | to_json_value(asdict(self))


def outcome_of(checks: tuple[Check, ...]) -> Outcome:
    """Promote only where every check passes."""
    statuses = {check.status for check in checks}
    return "promoted" if statuses == {"pass"} else "rejected" if "fail" in statuses else "inconclusive"


def to_json_value(value: Any) -> Any:
    """Return a value as strict JSON takes it: lists for tuples, and null for NaN and infinity."""
    if isinstance(value, dict):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
