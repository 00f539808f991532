"""Turn the gate's findings into a verdict, with its reason in plain words."""

import math
from dataclasses import replace
from typing import Any

from churngate.core.data.dataset import Dataset
from churngate.core.data.label_timing import time_text
from churngate.core.gate.assessment import Assessment
from churngate.core.gate.checks import Check
from churngate.core.gate.limits import Limits
from churngate.core.splitting.splits import Splits
from churngate.core.stability.challenger import Candidate
from churngate.core.verdict import Verdict, outcome_of
from churngate.errors import shorten
from churngate.report import notes

SHARES = ("churn", "population_churn", "negative_flips", "error")

_FINDINGS = {
    "churn": "it flips {estimate:.2%} of the champion's decisions, against a budget of {limit:.2%}",
    "population_churn": "it flips {estimate:.2%} of the population's decisions, against a budget of {limit:.2%}",
    "negative_flips": "{it} turns {estimate:.2%} of decisions from right to wrong, against a limit of {limit:.2%}",
    "calibration": "{its} calibration error is {estimate:.3f}, against a limit of {limit:.3f}",
    "quality": "{its} Brier score is {size:.4f} {direction} than the {reference}'s",
    "ece": "{its} ECE is {estimate:.3f}, against a limit of {limit:.3f}",
    "auc": "{its} AUC is {estimate:.3f}, against a floor of {limit:.3f}",
    "error": "{it} is wrong on {estimate:.2%} of rows, against a limit of {limit:.2%}",
    "serving": "the logged model, loaded back, does not give the probabilities that the gate judged",
}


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
        reason=_reason(assessment),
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
        profit=assessment.profit,
        segments=assessment.segments,
        notes=(
            *notes.on_budget(candidate, splits, smallest, limits),
            *notes.on_size(checks, splits, limits),
            *notes.on_time(dataset, splits, checks),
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


def figure_style(kind: str, *, signed: bool) -> str:
    """Return the format in which a kind of check's figures are written. A share has no sign."""
    return ".2%" if kind in SHARES else f"{'+' * signed}.{4 if kind == 'quality' else 3}f"


def distinct_checks(checks: tuple[Check, ...]) -> list[Check]:
    """Leave out `population_churn` where `churn` is the very same count."""
    return [check for check in checks if check.name != "population_churn" or replace(check, name="churn") not in checks]


def _timeline(dataset: Dataset, splits: Splits, half_life: int | None) -> dict[str, Any]:
    if dataset.time is None or splits.gate.times is None:
        return {}
    return {
        "gate_from": time_text(splits.gate.times.min(), dataset.time),
        "gate_to": time_text(splits.gate.times.max(), dataset.time),
        "refit_rows": len(splits.refit) if splits.refit else None,
        "half_life": half_life,
    }


def _reason(assessment: Assessment) -> str:
    checks = distinct_checks(assessment.checks)

    def say(chosen: list[Check]) -> str:
        more = f"; and {len(chosen) - 3} more" if len(chosen) > 3 else ""
        return "; ".join(_finding(check, has_champion=bool(assessment.churn)) for check in chosen[:3]) + more

    if failed := [check for check in checks if check.status == "fail"]:
        return f"The candidate fails the gate: {say(failed)}."
    if unsettled := [check for check in checks if check.status == "inconclusive"]:
        return f"{len(assessment.gate):,} gate rows cannot settle it: {say(unsettled)}."
    main = [check for check in checks if check.name in ("churn", "calibration", "quality")]
    return f"The candidate passes every check: {say(main)}."


def _finding(check: Check, *, has_champion: bool) -> str:
    name, _, segment = check.name.partition("[")
    rehearsed = check.judged == "rehearsal"
    text = _FINDINGS[name].format(
        estimate=check.estimate,
        limit=check.limit,
        size=abs(check.estimate),
        direction="worse" if check.estimate > 0 else "better",
        reference="champion" if has_champion else "base rate",
        it="its rehearsal" if rehearsed else "it",
        its="its rehearsal's" if rehearsed else "its",
    )
    if check.status == "inconclusive":
        text += f" (95% bound {check.bound:{figure_style(name, signed=name == 'quality')}})"
    return f"where {shorten(segment[:-1])}, {text}" if segment else text


def _beats_a_stale_champion(assessment: Assessment) -> bool:
    if assessment.champion_calibration is None or assessment.champion_calibration.status != "fail":
        return False
    return all(assessment.metrics["challenger"][key] < assessment.metrics["champion"][key] for key in ("brier", "k"))
