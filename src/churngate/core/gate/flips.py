"""The checks on decisions that change. The gate runs them, and a challenger's band is set by the very same ones."""

from collections.abc import Sequence
from dataclasses import replace

from churngate.core.gate.checks import ALPHA, Check, count_check, share_check
from churngate.core.gate.limits import Limits
from churngate.core.gate.segments import Segments
from churngate.core.splitting.splits import Part, Splits
from churngate.model.cells import Flags


def flips_of(part: Part, decision: Flags) -> Flags:
    """Tell which of a part's decisions are not the champion's."""
    assert part.champion is not None
    return decision != part.champion.decision


def churn_checks(
    splits: Splits, decisions: Sequence[Flags], segments: Segments, limits: Limits, alpha: float = ALPHA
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
    return results + (segments.gated(segments.churn(flips, alpha)) if limits.gate_segments else [])


def negative_flip_checks(gate: Part, decision: Flags, limits: Limits, alpha: float = ALPHA) -> list[Check]:
    """Check the decisions that the champion had right and that are now wrong, if there is a limit on them."""
    if limits.max_negative_flips is None:
        return []
    negative = flips_of(gate, decision) & (decision != gate.labels)
    return [share_check("negative_flips", negative, gate.weights, limits.max_negative_flips, alpha)]
