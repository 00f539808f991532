"""Surprise: whether some group's outcomes are further from the champion's probabilities than drift explains."""

from collections.abc import Iterator

from churngate.findings.surprises import MOST_EVIDENCE
from churngate.gating.advice import Advice
from churngate.gating.checks.base import Check, Context
from churngate.gating.evidence import Evidence
from churngate.gating.result import CheckResult


class NoSurprise(Check):
    name, setting, unit = "surprise", "", ".1f"
    # The groups were found before any model was judged, and are the same for every candidate.
    needs_labels = False
    question = "Can the outcomes in the table be believed?"
    meaning = (
        "A surprise is a group of rows whose outcomes are further from the champion's probabilities than drift "
        "explains. The figure is the strength of the evidence, as a log likelihood ratio. Wrong outcomes would both "
        "teach the new model and judge it, so the other checks cannot catch them."
    )
    finding = "some outcomes are further from the champion's probabilities than drift explains: {groups}"
    claim = "{it} has learnt from sound outcomes"

    def limit(self, evidence: Evidence) -> float:
        return MOST_EVIDENCE

    def run(self, evidence: Evidence) -> Iterator[CheckResult]:
        """It has a result only where there is a group to name."""
        if not all(one.is_accepted for one in evidence.splits.surprises):
            yield from super().run(evidence)

    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        found = [one for one in evidence.splits.surprises if not one.is_accepted]
        most = max(one.evidence for one in found)
        return CheckResult(self.name, "fail", most, most, limit, detail="; ".join(map(str, found)))

    def remedy(self, result: CheckResult, cause: str, context: Context) -> Advice:
        step = (
            "Check those rows' outcomes at their source. If they are wrong, correct them and run again. If the change "
            "is real, approve the new model, and later retrains will not stop for it."
        )
        return Advice("decide", cause, step)

    def figures(self, result: CheckResult, metric: float | None) -> tuple[str, str, str]:
        return self.figure(result.estimate), "", self.figure(result.limit)

    def words(self, result: CheckResult, context: Context) -> dict[str, str]:
        return super().words(result, context) | {"groups": result.detail or ""}
