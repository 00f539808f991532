"""The gate's budgets, as holding asks about them. So the search for a challenger and its verdict cannot disagree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from churngate.config import Settings
from churngate.gating.checks import CHECKS
from churngate.gating.evidence import Evidence
from churngate.gating.segments import Members
from churngate.model.policies.policy import Actions, Policy
from churngate.training.stability.budget import Budget


@dataclass(frozen=True, repr=False, kw_only=True)
class GateBudget(Budget):
    """Every check that is a budget."""

    settings: Settings
    policy: Policy
    segments: Sequence[Members] = ()
    # The budget is meant for the next table, whose own luck comes on top of the gate rows'.
    next_alpha: float = 0.01

    @property
    def max_churn(self) -> float:
        return self.settings.max_churn

    def is_met(self, decisions: Sequence[Actions]) -> bool:
        evidence = Evidence(self.splits, self.settings, self.policy, self.plain, decisions, self.segments, self.alpha)
        strict = replace(evidence, alpha=min(self.alpha, self.next_alpha))
        # A check that must guess at the labels has its own allowance for luck.
        return all(check.will_pass(evidence if check.needs_labels else strict) for check in CHECKS if check.is_budget)


def has_budget_with_labels(settings: Settings) -> bool:
    """Tell whether a budget is set that only labels can judge."""
    limits = (getattr(settings, check.setting) for check in CHECKS if check.is_budget and check.needs_labels)
    return any(limit is not None for limit in limits)
