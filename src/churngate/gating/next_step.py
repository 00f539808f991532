"""A verdict's reason, and its one cause and one next step. Each check brings its own sentences."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from churngate.errors import listing, shorten
from churngate.gating.advice import Advice, run_again
from churngate.gating.checks import CHECKS, check_of
from churngate.gating.checks.churn import Churn
from churngate.gating.result import CheckResult, distinct
from churngate.gating.verdict import Verdict
from churngate.metrics.bounds import round_up

# `rows_needed` settles a check if its estimate stays put, which is an even chance. Twice as many make it likely.
_MORE_THAN_NEEDED = 2
# Nobody waits for a table to grow more than this.
_LONGEST_WAIT = 20
_METHODS = {
    "auto": "let churngate hold the new model to the budget",
    "standalone": "train a model that has no earlier one inside it",
    "baseline": "take the new model as it is",
}


def reason_for(verdict: Verdict) -> str:
    """Say what the checks found: those that fail, or else those left open, or else the main ones."""

    def say(chosen: Sequence[CheckResult]) -> str:
        more = f"; and {len(chosen) - 3} more" if len(chosen) > 3 else ""
        return "; ".join(_finding(result, verdict) for result in chosen[:3]) + more

    results, who = distinct(verdict.checks), "The challenger" if verdict.churn else "The first model"
    if failed := [result for result in results if result.status == "fail"]:
        return f"{who} fails the gate: {say(failed)}."
    if verdict.unmet:
        return f"{verdict.rows['gate']:,} gate rows cannot settle it: {say(verdict.unmet)}."
    main = [one for one in results if check_of(one).is_headline and one.is_main]
    # One budget is enough. A list's turnover comes after its churn, and says more.
    budgets = [one for one in main if check_of(one).is_budget]
    return f"{who} passes every check: {say([one for one in main if one not in budgets[:-1]])}."


def _finding(result: CheckResult, verdict: Verdict) -> str:
    check = check_of(result)
    text = check.say(check.finding, result, verdict.context, "its rehearsal" if result.judged == "rehearsal" else "it")
    if result.status == "inconclusive":
        text += f" (95% bound {check.figures(result, None)[1]})"
    return _in_segment(result, text)


def advise(verdict: Verdict, changes: dict[str, Any], more_rows: Callable[[int], int], fewest: int = 0) -> Advice:
    """Choose the cause that must be dealt with first, name all else that is amiss, and give one step for all of it.

    `changes` are settings that were tried, and pass. `more_rows` says by how many rows the table must grow for the gate
    to get so many. With under `fewest` gate rows, the budget on churn lets a challenger change next to nothing.
    """
    if not (unmet := sorted(verdict.unmet, key=_urgency)):
        return _on_passing(verdict, tuple(cautions(verdict)))
    advice, named = _on_unmet(verdict, unmet, changes, more_rows, fewest)
    others = [result for result in unmet if result is not named]
    also = [_cause(first, verdict) + _likewise(rest) for first, *rest in _by_check(others)]
    return replace(advice, also=(*also, *cautions(verdict)))


def cautions(verdict: Verdict) -> Iterator[str]:
    """Say what speaks against the new model, although no check holds it back for that."""
    yield from verdict.features.cautions()
    for result in verdict.checks:
        yield from check_of(result).cautions(result)
    for first, *rest in _by_check(_watched(verdict)):
        check = check_of(first)
        text = _as_sentence(_in_segment(first, check.say(check.finding, first, verdict.context, "the new model")))
        chance = "" if first.status == "fail" else " On so few rows that may be chance."
        yield f"{text}{chance}{_likewise(rest)}"
    if verdict.effect and verdict.effect.direction == "worse":
        yield "Its decisions are worse than the champion's, by more than chance explains."


def _watched(verdict: Verdict) -> list[CheckResult]:
    """Return the segments' results that are over a limit and are not among the checks, the worst first."""
    gated = {result.name for result in verdict.checks}
    over = [result for segment in verdict.segments for result in segment.over_limits if result.name not in gated]
    return sorted(over, key=lambda result: (result.status != "fail", -result.estimate))


def _by_check(results: Sequence[CheckResult]) -> list[list[CheckResult]]:
    """Put a check's results in segments together, since there may be a hundred. Every other result stands alone."""
    groups: dict[tuple[str, bool], list[CheckResult]] = {}
    for result in results:
        groups.setdefault((result.kind, True) if result.segment else (result.name, False), []).append(result)
    return list(groups.values())


def _likewise(results: Sequence[CheckResult]) -> str:
    return f" Other segments of concern: {listing(result.segment for result in results)}." if results else ""


def _on_unmet(
    verdict: Verdict,
    unmet: Sequence[CheckResult],
    changes: dict[str, Any],
    more_rows: Callable[[int], int],
    fewest: int,
) -> tuple[Advice, CheckResult | None]:
    """Return the advice, and the result that its cause gives in full, if any."""
    check, context = check_of(first := unmet[0]), verdict.context
    if check.is_essential:
        return check.remedy(first, _cause(first, verdict), context), first
    if changes:
        blamed = next((result for result in unmet if _is_from_holding(result)), None)
        held = f"The budget holds back so many of the new model's decisions that it no longer passes on {check.name}."
        return run_again(_cause(blamed, verdict) if blamed else held, _step_for(changes), **changes), blamed
    if verdict.stale_champion:
        cause = "The champion's probabilities no longer match what happens, and the new model's are better."
        return context.left_to_a_person(f"{cause} But it does not pass the gate."), None
    if first.outlook != "pass" or (first.rows_needed or 0) > _LONGEST_WAIT * verdict.rows["gate"]:
        return check.remedy(first, _cause(first, verdict), context), first
    needed = max(_MORE_THAN_NEEDED * (result.rows_needed or 0) for result in unmet)
    rows = round_up(more_rows(max(needed, fewest) if verdict.unmet_for(Churn.setting) else needed))
    step = f"Wait until the table has about {rows:,} more labelled rows, and run again. That is likely to settle it."
    return Advice("wait", _cause(first, verdict), step, rows=rows), first


def _is_from_holding(result: CheckResult) -> bool:
    return check_of(result).is_budget or check_of(result).blames_ancestors(result)


def _urgency(result: CheckResult) -> tuple[bool, bool, bool, int, int]:
    """A failure comes before a doubt, and what more rows cannot mend before what they can. Budgets come last."""
    check, waits = check_of(result), result.outlook == "pass"
    rank = 1 if check.is_budget else -CHECKS.index(check)
    return not check.is_essential, result.status != "fail", waits, -(result.rows_needed or 0) if waits else 0, rank


def _cause(result: CheckResult, verdict: Verdict) -> str:
    check, context = check_of(result), verdict.context
    if result.status != "fail" and (result.outlook == "pass" or check.is_inside(result)):
        sentence = f"the {verdict.rows['gate']:,} rows that judged it are too few to prove that {check.claim}"
    else:
        sentence = check.fault or check.finding
    text = _in_segment(result, check.say(sentence, result, context, "the new model"))
    if sentence == check.fault and check.quotes_finding:
        text += f": {check.say(check.finding, result, context)}"
    return _as_sentence(text)


def _in_segment(result: CheckResult, text: str) -> str:
    return f"where {shorten(result.segment)}, {text}" if result.segment else text


def _as_sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _step_for(changes: dict[str, Any]) -> str:
    budgets = {key: words for check in CHECKS for key, words in check.budgets.items() if key in changes}
    parts = [_METHODS[changes["method"]]] if "method" in changes else []
    parts += [f"raise {words} to {changes[key] * 100:g}%" for key, words in budgets.items()]
    return _as_sentence(f"{' and '.join(parts)}, and run again. On this table it then passes every check")


def _on_passing(verdict: Verdict, also: tuple[str, ...]) -> Advice:
    cause = "The new model passed every check."
    if any(warning.kind in ("too_good", "leaning") for warning in verdict.warnings):
        step = "Check the columns in the warning before anyone acts on it. Drop any that leaks, and run again."
        return Advice(
            "fix_data", f"{cause} But it may have learnt from what is known only afterwards.", step, also=also
        )
    if also:
        step = "Look into that before anyone acts on its decisions."
        if not _watched(verdict) or verdict.segments[0].is_gated:
            return Advice("nothing", cause, step, also=also)
        step += " Segments are only watched: gate them to hold later models to their limits."
        return replace(run_again(cause, step, gate_segments=True), action="nothing", also=also)
    unless = ", unless a warning shows the data to be wrong" if verdict.warnings else ""
    return Advice("nothing", cause, f"Nothing to do{unless}.")
