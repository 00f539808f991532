"""Turn the gate's findings into a verdict, with its reason and its notes."""

import math
from dataclasses import replace
from typing import Any

from churngate.core.data.dataset import Dataset
from churngate.core.data.label_timing import time_text
from churngate.core.gate.assessment import Assessment
from churngate.core.gate.limits import Limits
from churngate.core.splitting.splits import Splits
from churngate.core.stability.challenger import Candidate
from churngate.core.verdict import Verdict, outcome_of
from churngate.report import notes
from churngate.report.reason import reason_for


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
        # The calibrator is fitted on folds of the training rows, so no rows are set aside for it.
        rows={"train": len(splits.train), "calibration": 0, "gate": len(splits.gate)},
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
            *notes.on_budget(candidate, splits, smallest, limits),
            *notes.on_size(checks, splits, limits),
            *notes.on_time(dataset, splits, checks),
            *notes.on_policy(dataset, splits, candidate, assessment, limits),
            *notes.on_model(dataset, candidate, assessment),
            *dataset.notes,
        ),
    )


def numbered(verdict: Verdict, version: int) -> Verdict:
    """Add the candidate's version, and the way to approve it where waiting would not help."""
    held_back_by = {check.name for check in verdict.checks if check.status != "pass"}
    if verdict.stale_champion and held_back_by:
        why, reason = (
            "the champion itself fails calibration on today's rows, and the candidate is better",
            "the champion is out of calibration",
        )
    elif verdict.timeline and not verdict.churn and held_back_by == {"calibration"}:
        why, reason = (
            "it beats the base rate, but under drift a first model may never pass calibration",
            "a first model",
        )
    else:
        return replace(verdict, version=version)
    advice = f'{why}. To promote it: churngate approve {version} --name {verdict.name} --reason "{reason}"'
    return replace(verdict, version=version, notes=(advice, *verdict.notes))


def not_promoted(verdict: Verdict, why: str) -> Verdict:
    """Turn a verdict that would promote into one that has `passed`, with the way to promote it by hand."""
    if verdict.version:
        why += f'. To promote it: churngate approve {verdict.version} --name {verdict.name} --reason "signed off"'
    outcome = "passed" if verdict.outcome == "promoted" else verdict.outcome
    return replace(verdict, outcome=outcome, notes=(why, *verdict.notes))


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
