"""A verdict's reason, in plain words."""

import math
from dataclasses import replace

from churngate.errors import shorten
from churngate.gating.assessment import Assessment
from churngate.gating.checks import Check

SHARES = ("churn", "population_churn", "turnover", "population_turnover", "negative_flips", "error")

_FINDINGS = {
    "churn": "it flips {estimate:.2%} of the champion's decisions, against a budget of {limit:.2%}",
    "population_churn": "it flips {estimate:.2%} of the population's decisions, against a budget of {limit:.2%}",
    "turnover": "it changes {estimate:.2%} of the champion's list, against a limit of {limit:.2%}",
    "population_turnover": "it changes {estimate:.2%} of the population's list, against a limit of {limit:.2%}",
    "negative_flips": "{it} turns {estimate:.2%} of decisions from right to wrong, against a limit of {limit:.2%}",
    "calibration": "{its} calibration error is {estimate:.3f}, against a limit of {limit:.3f}",
    "quality": "{its} Brier score is {size:.4f} {direction} than the {reference}'s",
    "ece": "{its} ECE is {estimate:.3f}, against a limit of {limit:.3f}",
    "auc": "{its} AUC is {estimate:.3f}, against a floor of {limit:.3f}",
    "error": "{it} is wrong on {estimate:.2%} of rows, against a limit of {limit:.2%}",
    "serving": "the logged model, loaded back, does not give the probabilities that the gate judged",
}


def figure_style(kind: str, *, signed: bool) -> str:
    """Return the format in which a kind of check's figures are written. A share has no sign."""
    return ".2%" if kind in SHARES else f"{'+' * signed}.{4 if kind == 'quality' else 3}f"


def distinct_checks(checks: tuple[Check, ...]) -> list[Check]:
    """Leave out `population_churn` where `churn` is the very same count, and likewise for turnover."""
    repeated = [replace(check, name=f"population_{check.name}") for check in checks]
    return [check for check in checks if check not in repeated]


def reason_for(assessment: Assessment) -> str:
    """Say what the checks found: those that fail, or else those left open, or else the main ones."""
    checks = distinct_checks(assessment.checks)

    def say(chosen: list[Check]) -> str:
        more = f"; and {len(chosen) - 3} more" if len(chosen) > 3 else ""
        return "; ".join(_finding(check, has_champion=bool(assessment.churn)) for check in chosen[:3]) + more

    who = "The challenger" if assessment.churn else "The first model"
    if failed := [check for check in checks if check.status == "fail"]:
        return f"{who} fails the gate: {say(failed)}."
    if unsettled := [check for check in checks if check.status == "inconclusive"]:
        return f"{len(assessment.gate):,} gate rows cannot settle it: {say(unsettled)}."
    budget = "turnover" if any(check.name == "turnover" for check in checks) else "churn"
    main = [check for check in checks if check.name in (budget, "calibration", "quality")]
    return f"{who} passes every check: {say(main)}."


def _finding(check: Check, *, has_champion: bool) -> str:
    name, _, segment = check.name.partition("[")
    if name.endswith("turnover") and math.isnan(check.estimate):
        return "the champion says yes to none of these rows, so turnover cannot be measured"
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
