"""Turnover: the rows that join the champion's yes-list or those that leave it, whichever are more, as its share."""

import math
from dataclasses import replace

from churngate.gating.checks.base import Check, Context
from churngate.gating.evidence import Evidence
from churngate.gating.result import CheckResult, exact_check, share_check, status_of
from churngate.metrics.bounds import ALPHA
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Flags


class Turnover(Check):
    name, setting, metric = "turnover", "max_turnover", "turnover"
    needs_labels = False
    needs_champion = is_budget = is_headline = True
    # More rows can join a list than were on it.
    largest_budget = math.inf
    question = "Does the list stay much the same?"
    meaning = "Turnover is the share of the champion's list of yeses that is replaced."
    finding = "{it} changes {estimate} of the {whose}'s list{where}, against a limit of {limit}"
    claim = "{it} replaces at most {limit} of the champion's list"

    def limit(self, evidence: Evidence) -> float | None:
        return evidence.policy.turnover_limit(evidence.settings.max_turnover)

    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        old, weights = evidence.champion.decision, evidence.rows.weights
        return turnover_check(old, evidence.decision, weights, limit, evidence.alpha)

    def count(self, population: Evidence, limit: float) -> CheckResult:
        old, new = population.champion.decision, population.decision
        return exact_check(self.name, turnover(old, new, population.rows.weights) if (old | new).any() else 0.0, limit)

    def is_inside(self, result: CheckResult) -> bool:
        return result.estimate <= result.limit

    def say(self, sentence: str, result: CheckResult, context: Context, who: str = "it") -> str:
        if sentence == self.finding and math.isnan(result.estimate):
            return "the champion says yes to none of these rows, so turnover cannot be measured"
        return super().say(sentence, result, context, who)


def turnover(old: Flags, new: Flags, weights: RowWeights) -> float:
    """Return the turnover; NaN where the champion says yes to nobody.

    >>> import numpy as np
    >>> turnover(np.array([1, 1, 0, 0]) > 0, np.array([1, 0, 1, 1]) > 0, RowWeights.uniform(4))
    1.0
    """
    moved = max(weights.mean(new & ~old), weights.mean(old & ~new))
    # Rounded, so that 5 rows of 100 are within a limit of 0.05.
    return round(moved / weights.mean(old), 12) if old.any() else math.nan


def turnover_check(old: Flags, new: Flags, weights: RowWeights, limit: float, alpha: float = ALPHA) -> CheckResult:
    """Check the turnover on a sample. Both directions must pass, so each can have the whole `alpha`.

    Those who leave are a share of the list. Those who join are a share q of the list and themselves together, and so
    q / (1 - q) of the list.
    """
    if not old.any():
        return CheckResult("turnover", "inconclusive", math.nan, math.nan, limit)
    either = old | new
    left = share_check("turnover", ~new[old], weights.where(old), limit, alpha)
    joined = share_check("turnover", ~old[either], weights.where(either), limit / (1 + limit), alpha)
    status = status_of(left.passed and joined.passed, "fail" in (left.status, joined.status))
    needed = max((left.rows_needed or 0) / old.mean(), (joined.rows_needed or 0) / either.mean())
    return replace(
        left,
        status=status,
        estimate=turnover(old, new, weights),
        bound=max(left.bound, joined.bound / max(1 - joined.bound, 1e-12)),
        rows_needed=math.ceil(needed / 100) * 100 if status == "inconclusive" and needed else None,
    )
