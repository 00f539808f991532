"""Error: the share of wrong decisions."""

from churngate.gating.checks.base import Check
from churngate.gating.evidence import Evidence
from churngate.gating.result import CheckResult, share_check


class Error(Check):
    name, setting, metric = "error", "max_error", "error"
    question = "Are few enough decisions wrong?"
    meaning = "Error is the share of wrong decisions."
    finding = "{it} is wrong on {estimate} of rows, against a limit of {limit}"
    claim = "{it} decides at most {limit} of rows wrongly"

    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        return share_check(self.name, evidence.decision != evidence.rows.labels, evidence.rows.weights, limit)
