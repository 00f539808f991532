"""The checks on decisions that change. The gate runs them, and a challenger's band is set by the very same ones."""

from collections.abc import Sequence
from dataclasses import replace

from churngate.data.splitting.splits import Part, Splits
from churngate.gating.checks import ALPHA, Check, count_check, share_check
from churngate.gating.limits import Limits
from churngate.gating.segments import Segments
from churngate.gating.turnover import turnover_check, turnover_count
from churngate.model.policies.policy import Actions
from churngate.model.reading.cells import Flags


def flips_of(part: Part, action: Actions) -> Flags:
    """Tell which of a part's actions are not the champion's."""
    assert part.champion is not None
    return action != part.champion.action


def churn_checks(
    splits: Splits, decisions: Sequence[Actions], segments: Segments, limits: Limits, alpha: float = ALPHA
) -> list[Check]:
    """Run the checks that need no label. `decisions` are those of the gate rows, and then of any population."""
    gate, population = splits.gate, splits.population
    flips = flips_of(gate, decisions[0])
    results = [share_check("churn", flips, gate.weights, limits.max_churn, alpha)]
    if population:
        counted = count_check(
            "population_churn", flips_of(population, decisions[1]), population.counts, limits.max_churn
        )
        results = [replace(counted, name="churn") if splits.churn_rows is population else results[0], counted]
    if limits.turnover is not None:
        results += _turnover_checks(splits, decisions, limits.turnover, alpha)
    return results + (segments.gated(segments.churn(flips, alpha)) if limits.gate_segments else [])


def negative_flip_checks(gate: Part, decision: Flags, limits: Limits, alpha: float = ALPHA) -> list[Check]:
    """Check the decisions that the champion had right and that are now wrong, if there is a limit on them."""
    if limits.max_negative_flips is None:
        return []
    assert gate.champion is not None
    negative = (decision != gate.champion.decision) & (decision != gate.labels)
    return [share_check("negative_flips", negative, gate.weights, limits.max_negative_flips, alpha)]


def _turnover_checks(splits: Splits, decisions: Sequence[Flags], limit: float, alpha: float) -> list[Check]:
    gate, population = splits.gate, splits.population
    assert gate.champion is not None
    results = [turnover_check(gate.champion.decision, decisions[0], gate.weights, limit, alpha)]
    if population and population.champion:
        counted = turnover_count(
            "population_turnover", population.champion.decision, decisions[1], population.weights, limit
        )
        results = [replace(counted, name="turnover") if splits.churn_rows is population else results[0], counted]
    return results
