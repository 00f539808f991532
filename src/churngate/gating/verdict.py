"""The verdict: what a run found, as a value."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from html import escape
from typing import Any, Literal

from churngate.errors import shorten
from churngate.findings.finding import Finding
from churngate.gating.advice import Advice
from churngate.gating.checks import check_of
from churngate.gating.checks.base import Context
from churngate.gating.effect import Effect
from churngate.gating.feature_change import FeatureChange
from churngate.gating.result import CheckResult, distinct
from churngate.gating.segments import Segment
from churngate.training.tuning.outcome import Tuning

Outcome = Literal["promoted", "passed", "unchanged", "rejected", "inconclusive", "invalid_data"]

FORMAT = 1
EXIT_CODES: dict[Outcome, int] = {
    "promoted": 0,
    "passed": 0,
    "unchanged": 0,
    "invalid_data": 3,
    "rejected": 4,
    "inconclusive": 4,
}


@dataclass(frozen=True, kw_only=True, repr=False)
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
    tuning: tuple[Tuning, ...] = ()
    report: str | None = None
    run_id: str | None = None
    checks: tuple[CheckResult, ...] = ()
    stale_champion: bool = False
    smallest_budget: float | None = None
    rows: dict[str, int] = field(default_factory=dict)
    churn_rows: int | None = None
    timeline: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    churn: dict[str, float] = field(default_factory=dict)
    backlog: dict[str, float] = field(default_factory=dict)
    policy: str | None = None
    policy_flags: str | None = None
    policy_change: dict[str, float] = field(default_factory=dict)
    bands: dict[str, Any] = field(default_factory=dict)
    profit: dict[str, dict[str, float]] = field(default_factory=dict)
    effect: Effect | None = None
    features: FeatureChange = field(default_factory=FeatureChange)
    segments: tuple[Segment, ...] = ()
    warnings: tuple[Finding, ...] = ()
    advice: Advice | None = None
    notes: tuple[str, ...] = ()

    @property
    def headline(self) -> str:
        """The outcome in one line."""
        name, version = self.name, self.version
        if self.outcome == "promoted":
            was = f" (was {self.judged_against})" if self.judged_against else ""
            return f"{name}: version {version} promoted{was}"
        if self.checks and not self.method:
            return f"{shorten(name, 200)}: {self.outcome}"
        stays = f"version {self.champion} stays champion" if self.champion else "there is no champion yet"
        if version is None:
            return f"{name}: {self.outcome.replace('_', ' ')}; {stays}"
        outcome = "passed, and waits for sign-off" if self.outcome == "passed" else self.outcome
        return f"{name}: version {version} {outcome}; {stays}"

    @property
    def context(self) -> Context:
        """What the checks word their sentences by. `gate` has no registry to approve in, and no method."""
        return Context(bool(self.churn), bool(self.timeline), bool(self.warnings), can_approve=bool(self.method))

    @property
    def unmet(self) -> list[CheckResult]:
        """The checks that did not pass."""
        return [result for result in distinct(self.checks) if not result.passed]

    @property
    def changes(self) -> str:
        """How many decisions change, in a sentence or two."""
        if not (effect := self.effect):
            return ""
        is_in_use = self.outcome == "promoted"
        if not (total := self.policy_change.get("total")) or total == self.churn["churn"]:
            return effect.changes(is_in_use=is_in_use)
        by_rule = effect.amount(self.policy_change["policy"])
        return (
            f"The rule for deciding is new too. Together, rule and model {'' if is_in_use else 'would '}change the "
            f"decision for {effect.of_all(total)}, and the rule alone for {by_rule}. "
            f"Then there is the model's own part. {effect.changes(is_in_use=is_in_use)}"
        )

    def unmet_for(self, setting: str) -> list[CheckResult]:
        """Return the checks that did not pass, and whose limit this setting gives."""
        return [result for result in self.unmet if check_of(result).setting_of(result) == setting]

    def figures(self, result: CheckResult, others: Sequence[str] = ()) -> list[str]:
        """Write a check's figure for some other models and for the new one, and then its bound and its limit."""
        check = check_of(result)
        key = check.metric if result.is_main else ""
        # The champion cannot differ from itself.
        before = [None if check.is_budget and model == "champion" else self.metrics[model].get(key) for model in others]
        own = self.metrics.get("challenger", self.metrics.get("baseline", {}))
        return [*map(check.figure, before), *check.figures(result, own.get(key))]

    def __repr__(self) -> str:
        return "\n  ".join([f"<Verdict {self.headline}", *self._in_brief()]) + ">"

    def _repr_html_(self) -> str:
        """Show it in a notebook, where MathJax must not take the text between two dollar signs for a formula."""
        shown = [result for result in distinct(self.checks) if not (result.segment and result.passed)]
        table = [["check", "new model", "95% bound", "limit", "result"]] if shown else []
        table += [[result.name, *self.figures(result), result.status] for result in shown]
        rows = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in table)
        lines = "<br>".join([f"<b>{escape(self.headline)}</b>", *map(escape, self._in_brief())])
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{lines}</p><table>{rows}</table></div>'

    def _in_brief(self) -> Iterator[str]:
        yield from (f"warning: {warning.message}" for warning in self.warnings)
        if advice := self.advice:
            yield f"why: {advice.cause}"
            yield from (f"also: {drawback}" for drawback in advice.also)
            yield f"next: {advice.step}" + (f" Pass {advice.keywords}." if advice.settings else "")
        if self.effect:
            yield from filter(None, [self.changes, self.effect.results(), self.effect.profit_assumes])
        yield from (f"tuning: {one.sentence}" for one in self.tuning)
        if self.report:
            yield f"report: {self.report}"

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `verdict.json` holds."""
        warnings = [warning.to_dict() for warning in self.warnings]
        return {"format": FORMAT} | to_json_value(asdict(self)) | {"warnings": warnings}


def outcome_of(checks: tuple[CheckResult, ...]) -> Outcome:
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
