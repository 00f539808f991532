"""One cause and one next step for each verdict. The terminal, the report, Prefect and the event all show them."""

import math
import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from churngate.config.flags import FORM_FIELD, as_flags
from churngate.config.strict import as_percent
from churngate.errors import shorten
from churngate.gating.checks import Check, round_up
from churngate.gating.limits import budget_key
from churngate.gating.reason import distinct_checks
from churngate.gating.verdict import Advice, Verdict

# `rows_needed` settles a check if its estimate stays put, which is an even chance. Twice as many make it likely.
_MORE_THAN_NEEDED = 2
# Nobody waits for a table to grow more than this.
_LONGEST_WAIT = 20
_FIRST = ("serving", "auc", "error", "ece", "quality", "calibration")

_CHANGES = "The new model changes {estimate:.2%} of the champion's decisions, and the budget is {limit:.2%}."
_REPLACES = "The new model replaces {estimate:.1%} of the champion's list, and the limit is {limit:.1%}."
_BROKEN = {
    "churn": _CHANGES,
    "turnover": _REPLACES,
    "negative_flips": "The new model gets {estimate:.2%} of rows wrong that the champion gets right, and the limit is "
    "{limit:.2%}.",
    "calibration": "The new model's probabilities are too far from what really happens: its calibration error is "
    "{estimate:.3f}, and the limit is {limit:.3f}.",
    "ece": "The new model's probabilities are too far from what really happens: its ECE is {estimate:.3f}, and the "
    "limit is {limit:.3f}.",
    "auc": "The new model ranks the rows less well than was asked: its AUC is {estimate:.3f}, and the floor is "
    "{limit:.3f}.",
    "error": "The new model decides {estimate:.2%} of rows wrongly, and the limit is {limit:.2%}.",
    "quality": "The new model predicts no better than {rival}.",
    "serving": "The stored model, loaded back, does not give the probabilities that were checked.",
}
_UNPROVEN = {
    "churn": "that the new model stays within the budget of {limit:.2%}",
    "turnover": "that the new model replaces at most {limit:.1%} of the champion's list",
    "negative_flips": "that the new model turns at most {limit:.2%} of decisions from right to wrong",
    "calibration": "that the new model's probabilities can be trusted",
    "ece": "that the new model's ECE is within {limit:.3f}",
    "auc": "that the new model's AUC is at least {limit:.3f}",
    "error": "that the new model decides at most {limit:.2%} of rows wrongly",
    "quality": "that the new model predicts at least as well as {rival}",
}
_METHODS = {"auto": "let churngate hold the new model to the budget", "baseline": "take the new model as it is"}
_BUDGETS = {
    "max_churn": "the budget",
    "max_turnover": "the limit on turnover",
    "max_negative_flips": "the limit on right decisions made wrong",
    "max_segment_churn": "each segment's budget",
}


def advise(verdict: Verdict, remedy: dict[str, Any], more_rows: Callable[[int], int], fewest: int = 0) -> Advice:
    """Choose the cause that must be dealt with first, and a step that deals with every check.

    `remedy` are settings that were tried, and pass. `more_rows` says by how many rows the table must grow for the gate
    to get so many. With under `fewest` gate rows, the budget lets a challenger change next to nothing.
    """
    checks = sorted((c for c in distinct_checks(verdict.checks) if c.status != "pass"), key=_urgency)
    if not checks:
        return _on_passing(verdict)
    first = checks[0]
    if first.name == "serving":
        step = "Make the model give the same probabilities each time that it is loaded, and run again."
        return Advice("change_settings", _cause(first, verdict), step)
    if remedy:
        blamed = next((check for check in checks if budget_key(check.name)), None)
        held = "The budget holds back so many of the new model's decisions that it no longer passes on quality."
        return Advice("change_settings", _cause(blamed, verdict) if blamed else held, _change(remedy), settings=remedy)
    if verdict.stale_champion:
        cause = "The champion's probabilities no longer match what happens, and the new model's are better."
        return _decision(f"{cause} But it does not pass the gate.", first, verdict)
    if not _is_hopeless(first, verdict):
        cause = _cause(first, verdict)
        needed = max(_MORE_THAN_NEEDED * (check.rows_needed or 0) for check in checks)
        rows = round_up(more_rows(max(needed, fewest * any(check.name == "churn" for check in checks))))
        step = (
            f"Wait until the table has about {rows:,} more labelled rows, and run again. That is likely to settle it."
        )
        return Advice("wait", cause, step, rows=rows)
    cause = _cause(first, verdict, is_broken=first.status == "fail" or not _is_inside(first))
    if first.name == "quality" and not verdict.churn:
        cause = "The new model cannot be shown to predict better than the overall rate, given to every row."
        return Advice("fix_data", cause, "Check the labels, or add columns that bear on the outcome, and run again.")
    if first.name == "quality" and not _is_inside(first) and verdict.warnings:
        return Advice(
            "fix_data", cause, "Keep the champion. Fix any data that a warning shows to be wrong, and run again."
        )
    if first.name == "quality" and not _is_inside(first):
        return Advice("nothing", cause, "Nothing to do: keep the champion, and run again when there is new data.")
    return _decision(cause, first, verdict)


def _urgency(check: Check) -> tuple[bool, bool, int, int]:
    """A failure comes before a doubt, and what more rows cannot mend before what they can. No budget mends quality."""
    kind = check.name.partition("[")[0]
    rank = _FIRST.index(kind) if kind in _FIRST else len(_FIRST)
    waits = check.outlook == "pass"
    return check.status != "fail", waits, -(check.rows_needed or 0) * waits, rank


def _is_hopeless(check: Check, verdict: Verdict) -> bool:
    return check.outlook != "pass" or (check.rows_needed or 0) > _LONGEST_WAIT * verdict.rows["gate"]


def _is_inside(check: Check) -> bool:
    """Tell whether a check's estimate, though not its bound, is on the right side of the limit."""
    if check.name == "quality":
        return check.estimate < 0 or check.outlook == "pass"
    return check.estimate >= check.limit if check.name == "auc" else not check.estimate > check.limit


def _cause(check: Check, verdict: Verdict, *, is_broken: bool | None = None) -> str:
    kind, _, segment = check.name.removeprefix("population_").partition("[")
    if kind == "turnover" and math.isnan(check.estimate):
        return "The champion says yes to none of these rows, so there is no list to compare with."
    if is_broken is None:
        is_broken = check.status == "fail" or (check.outlook != "pass" and not _is_inside(check))
    rival = "the champion" if verdict.churn else "the overall rate, given to every row"
    text = (_BROKEN if is_broken else _UNPROVEN)[kind].format(estimate=check.estimate, limit=check.limit, rival=rival)
    text = text if is_broken else f"The {verdict.rows['gate']:,} rows that judged it are too few to prove {text}."
    return f"Where {shorten(segment[:-1])}, {text[0].lower()}{text[1:]}" if segment else text


def _change(remedy: dict[str, Any]) -> str:
    parts = [_METHODS[remedy["method"]]] if "method" in remedy else []
    parts += [f"raise {words} to {remedy[key] * 100:g}%" for key, words in _BUDGETS.items() if key in remedy]
    text = " and ".join(parts)
    return f"{text[0].upper()}{text[1:]}, and run again. On this table it then passes every check."


def _decision(cause: str, check: Check, verdict: Verdict) -> Advice:
    first_in_time = verdict.timeline and not verdict.churn and check.name == "calibration"
    why = "Under drift a first model may never pass this. " if first_in_time else ""
    keep = "keep the champion" if verdict.churn else "go without a model"
    # `gate` has no registry to approve in, and its verdict has no method.
    return Advice(
        "decide",
        cause,
        f"{why}Decide: {keep}, or accept that and {'approve' if verdict.method else 'use'} the new model.",
    )


def _on_passing(verdict: Verdict) -> Advice:
    cause = "The new model passed every check."
    if any(warning.kind in ("too_good", "leaning") for warning in verdict.warnings):
        step = "Check the columns in the warning before anyone acts on it. Drop any that leaks, and run again."
        return Advice("fix_data", f"{cause} But it may have learnt from what is known only afterwards.", step)
    return Advice(
        "nothing",
        cause,
        "Nothing to do" + ", unless a warning shows the data to be wrong" * bool(verdict.warnings) + ".",
    )


def for_sign_off(verdict: Verdict, why: str) -> Advice:
    """Return the advice on a challenger that has passed, and that is left for a person."""
    if verdict.advice and verdict.advice.action == "fix_data":
        return verdict.advice
    cause = f"The new model passed every check, but {why}."
    if verdict.version is None:
        return run_again(cause, "To release it, run again, and not as a dry run.", dry_run=False)
    return Advice("decide", cause, "Decide, and approve the new model to have it served.")


def run_again(cause: str, step: str, **settings: Any) -> Advice:
    """Return the advice to start another run."""
    return Advice("change_settings" if settings else "run_again", cause, step, settings=settings)


def with_directions(verdict: Verdict) -> Verdict:
    """Say how to take the next step, in a terminal and in Prefect's forms."""
    advice, command, form = verdict.advice, None, None
    if advice is None:
        return verdict
    if advice.settings:
        command = f"add {as_flags(advice.settings)}"
        shares = {key: as_percent(value) for key, value in advice.settings.items() if isinstance(value, float)}
        form = f'in the retrain form, put {as_flags(advice.settings | shares)} in "{FORM_FIELD}"'
    elif advice.action == "decide" and verdict.version:
        reason = "signed off" if verdict.outcome == "passed" else "accepted despite the gate"
        command = shlex.join(["churngate", "approve", str(verdict.version), "--name", verdict.name, "--reason", reason])
        form = f"in the approve form, give version {verdict.version} and a reason"
    elif advice.action == "decide" and verdict.method:
        command, form = "run again with --no-dry-run, then approve", 'run again with "Dry run" off, then approve'
    return replace(verdict, advice=replace(advice, command=command, form=form))
