"""Churn: the share of decisions that are not the champion's."""

import numpy as np

from churngate.gating.checks.base import Check
from churngate.gating.evidence import Evidence
from churngate.gating.result import CheckResult, exact_check, share_check


class Churn(Check):
    name, setting, metric = "churn", "max_churn", "churn"
    needs_labels = False
    needs_champion = is_budget = is_headline = True
    question = "Do few enough decisions change?"
    meaning = "Churn is the share of decisions that differ from the champion's."
    finding = "{it} flips {estimate} of the {whose}'s decisions{where}, against a budget of {limit}"
    claim = "{it} stays within the budget of {limit}"

    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        return share_check(self.name, evidence.flips, evidence.rows.weights, limit, evidence.alpha)

    def count(self, population: Evidence, limit: float) -> CheckResult:
        return exact_check(self.name, float(np.average(population.flips, weights=population.rows.counts)), limit)

    def in_segments(self, evidence: Evidence) -> list[CheckResult]:
        flips, weights, segments = evidence.flips, evidence.rows.weights, evidence.segments
        if (limit := evidence.settings.max_segment_churn) is None:
            limit = min(1.0, 2 * evidence.settings.max_churn)
        return [
            share_check(self.name, flips[one.chosen], weights.where(one.chosen), limit, evidence.alpha / len(segments))
            for one in segments
        ]

    @property
    def budgets(self) -> dict[str, str]:
        return {self.setting: "the budget", "max_segment_churn": "each segment's budget"}

    def setting_of(self, result: CheckResult) -> str:
        return "max_segment_churn" if result.segment else self.setting
