"""Turn the gate's findings into a verdict, with its reason and its notes."""

import math
from dataclasses import replace
from typing import Any

from churngate.data.dataset import Dataset
from churngate.data.label_timing import time_text
from churngate.data.splitting.splits import Splits
from churngate.data.splitting.timeline import rows_until_gate_of
from churngate.gating import notes
from churngate.gating.advice import advise, for_sign_off, with_directions
from churngate.gating.assessment import Assessment
from churngate.gating.limits import Limits
from churngate.gating.reason import reason_for
from churngate.gating.verdict import Verdict, outcome_of
from churngate.training.stability.budget import rows_for_budget
from churngate.training.stability.challenger import Candidate


def write_verdict(
    dataset: Dataset,
    splits: Splits,
    candidate: Candidate,
    assessment: Assessment,
    limits: Limits,
    name: str,
    champion: int | None,
    half_life: int | None,
) -> Verdict:
    """Return the verdict as it stands before the candidate is registered."""
    checks, scorer = assessment.checks, candidate.model.links[0].scorer
    over = [check.bound for check in checks if check.name in ("churn", "population_churn") and check.status != "pass"]
    smallest = math.ceil(max(over) * 1e4) / 1e4 if over else None
    return Verdict(
        outcome=outcome_of(checks),
        name=name,
        reason=reason_for(assessment),
        stale_champion=checks[-1].status == "pass" and _beats_a_stale_champion(assessment),
        champion=champion,
        judged_against=champion,
        method=candidate.method,
        model=scorer.kind,
        calibrator=scorer.calibration.kind,
        checks=checks,
        smallest_budget=smallest,
        rows={"train": len(splits.train), "gate": len(splits.gate)},
        churn_rows=len(splits.churn_rows) if assessment.churn else None,
        timeline=_timeline(dataset, splits, half_life),
        metrics=assessment.metrics,
        churn=assessment.churn,
        backlog=assessment.backlog,
        policy=assessment.policy.kind,
        policy_change=assessment.policy_change,
        bands=assessment.bands,
        profit=assessment.profit,
        segments=assessment.segments,
        notes=(
            *notes.on_budget(candidate, splits, checks, limits),
            *notes.on_size(checks, splits, limits),
            *notes.on_time(dataset, splits, checks),
            *notes.on_policy(dataset, splits, candidate, assessment, limits),
            *notes.on_model(dataset, candidate, assessment),
            *dataset.notes,
        ),
    )


def with_advice(verdict: Verdict, remedy: dict[str, Any], dataset: Dataset, splits: Splits, limits: Limits) -> Verdict:
    """Add the cause and the next step. `remedy` are settings that were tried, and pass."""
    gate, whole = len(splits.gate), len(dataset.labels)

    def more_rows(wanted: int) -> int:
        if not splits.in_time:
            return math.ceil(whole * (wanted / gate - 1))
        return rows_until_gate_of(wanted, whole, gate if dataset.cutoff is not None else None)

    fewest = (rows_for_budget(limits.max_churn) or 0) if splits.churn_rows is splits.gate else 0
    return with_directions(replace(verdict, advice=advise(verdict, remedy, more_rows, fewest)))


def numbered(verdict: Verdict, version: int) -> Verdict:
    """Add the challenger's version."""
    return with_directions(replace(verdict, version=version))


def not_promoted(verdict: Verdict, why: str) -> Verdict:
    """Turn a verdict that would promote into one that has `passed`. Any other only gains a note."""
    if verdict.outcome != "promoted":
        return replace(verdict, notes=(why, *verdict.notes))
    return with_directions(replace(verdict, outcome="passed", advice=for_sign_off(verdict, why)))


def _timeline(dataset: Dataset, splits: Splits, half_life: int | None) -> dict[str, Any]:
    if dataset.time is None or splits.gate.times is None:
        return {}
    return {
        "gate_from": time_text(splits.gate.times.min(), dataset.time),
        "gate_to": time_text(splits.gate.times.max(), dataset.time),
        "refit_rows": len(splits.refit) if splits.refit else None,
        "half_life": half_life,
    }


def _beats_a_stale_champion(assessment: Assessment) -> bool:
    if assessment.champion_calibration is None or assessment.champion_calibration.status != "fail":
        return False
    return all(assessment.metrics["challenger"][key] < assessment.metrics["champion"][key] for key in ("brier", "k"))
