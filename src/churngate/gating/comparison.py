"""The verdict of `gate`, on two models that it was given."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from churngate.gating.advice import advise, with_directions
from churngate.gating.assessment import Assessment
from churngate.gating.checks import Check
from churngate.gating.limits import budget_key, rounded_budget
from churngate.gating.reason import reason_for
from churngate.gating.verdict import Verdict, outcome_of


def write_comparison(assessment: Assessment, rows: int, name: str, notes: Sequence[str]) -> Verdict:
    """Return the verdict. It promotes nothing, so at best it is `passed`."""
    outcome = outcome_of(assessment.checks)
    verdict = Verdict(
        outcome="passed" if outcome == "promoted" else outcome,
        name=name,
        reason=reason_for(assessment),
        checks=assessment.checks,
        rows={"gate": len(assessment.gate)},
        churn_rows=rows,
        metrics=assessment.metrics,
        churn=assessment.churn,
        policy=assessment.policy.kind,
        bands=assessment.bands,
        segments=assessment.segments,
        notes=(*_notes(assessment, rows), *notes),
    )
    unmet = [check for check in verdict.checks if check.status != "pass"]
    advice = advise(verdict, budgets_for(unmet), lambda wanted: wanted - len(assessment.gate))
    return with_directions(replace(verdict, advice=advice))


def budgets_for(unmet: Sequence[Check]) -> dict[str, float]:
    """Return limits that these checks meet, if all are budgets. Both models are fixed, so their bounds are too."""
    budgets: dict[str, float] = {}
    for check in unmet:
        if not (key := budget_key(check.name)) or not math.isfinite(check.bound):
            return {}
        budgets[key] = max(budgets.get(key, 0.0), rounded_budget(key, check.bound))
    return budgets


def _notes(assessment: Assessment, rows: int) -> Iterator[str]:
    if "brier" not in assessment.metrics["challenger"]:
        yield "with no labels only churn is checked; --target adds calibration and quality"
    else:
        yield "every row is taken to be new to both models; rows that one learnt from flatter it"
        if len(assessment.gate) < rows:
            yield f"churn is on all {rows:,} rows, and the other checks on the {len(assessment.gate):,} with a label"
        if np.isin(assessment.judged.probability, (0, 1)).all():
            yield "the new model gives only 0 and 1, which calibration and quality take as its probabilities"
