"""Negative flips: the decisions that the champion had right, and that are now wrong."""

import numpy as np
from scipy.special import ndtri

from churngate.gating.checks.base import Check
from churngate.gating.evidence import Evidence
from churngate.gating.result import CheckResult, share_check
from churngate.metrics.bounds import upper_share
from churngate.training.stability.budget import CONFIDENCE


class NegativeFlips(Check):
    name, setting = "negative_flips", "max_negative_flips"
    needs_champion = is_budget = True
    question = "Are few enough right decisions made wrong?"
    meaning = "A negative flip is a row that the champion gets right and the challenger wrong."
    finding = "{it} turns {estimate} of decisions from right to wrong, against a limit of {limit}"
    claim = "{it} turns at most {limit} of decisions from right to wrong"

    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        negative = (evidence.decision != evidence.champion.decision) & (evidence.decision != evidence.rows.labels)
        return share_check(self.name, negative, evidence.rows.weights, limit, evidence.alpha)

    def will_pass(self, evidence: Evidence) -> bool:
        """Tell whether it would pass, even if the labels turned out rather unlucky."""
        if (limit := self.limit(evidence)) is None:
            return True
        champion, weights = evidence.champion, evidence.rows.label_weights
        # Where two models disagree, each is too sure of itself, so the chance of a positive is taken from both.
        risk = (evidence.probability + champion.calibrated) / 2
        chances = np.where(champion.decision, risk, 1 - risk) * (evidence.decision != champion.decision)
        luck = float(ndtri(CONFIDENCE)) * weights.worst_error(chances * (1 - chances))
        return upper_share(min(weights.mean(chances) + luck, 1.0), weights.effective_size, evidence.alpha) <= limit
