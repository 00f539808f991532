"""A verdict in brief: the headline and the table of checks, for the terminal, for Prefect and for the page."""

import math
from collections.abc import Sequence

from churngate.errors import shorten
from churngate.gating.checks import Check
from churngate.gating.reason import distinct_checks, figure_style
from churngate.gating.verdict import Verdict
from churngate.report.decisions import band_table, decision_facts
from churngate.report.text import aligned, markdown_literal, wrapped

# The metric that each check is about, where the other models have it too.
_METRIC = {
    "churn": "churn",
    "turnover": "turnover",
    "calibration": "k",
    "quality": "brier",
    "ece": "ece",
    "auc": "auc",
    "error": "error",
}
_SHOWN_WARNINGS = 3
_LABELS = {"calibration": "calibration (K)", "quality": "quality (Brier)"}


def headline(verdict: Verdict) -> str:
    """Return the outcome in one line."""
    name, version = verdict.name, verdict.version
    if verdict.outcome == "promoted":
        return f"{name}: version {version} promoted" + (
            f" (was {verdict.judged_against})" if verdict.judged_against else ""
        )
    if verdict.checks and not verdict.method:
        return f"{shorten(name, 200)}: {verdict.outcome}"
    stays = f"version {verdict.champion} stays champion" if verdict.champion else "there is no champion yet"
    if version is None:
        return f"{name}: {verdict.outcome.replace('_', ' ')}; {stays}"
    outcome = "passed, and waits for sign-off" if verdict.outcome == "passed" else verdict.outcome
    return f"{name}: version {version} {outcome}; {stays}"


def figure(check: str, value: float | None, *, signed: bool = False) -> str:
    """Format a figure in the unit of its check."""
    kind = check.partition("[")[0]
    if value is None or math.isnan(value):
        return "" if value is None else "n/a"
    if kind == "serving":
        return f"{value:.0e}" if value else "0"
    return format(value, figure_style(kind, signed=signed))


def check_table(verdict: Verdict, checks: Sequence[Check] | None = None) -> list[list[str]]:
    """Return a header and a row for each check. The bound and limit of `quality` are on the change in Brier score."""
    others = [name for name in ("champion", "baseline") if name in verdict.metrics and "challenger" in verdict.metrics]
    candidate = "challenger" if others else "baseline"
    rehearsed = any(check.judged == "rehearsal" for check in verdict.checks)
    rows = [["check", *["judged"] * rehearsed, *others, candidate, "95% bound", "limit", "result"]]
    for check in distinct_checks(verdict.checks) if checks is None else checks:
        key, is_change = _METRIC.get(check.name, ""), check.name == "quality"
        before = [
            None if model == "champion" and key in ("churn", "turnover") else verdict.metrics[model].get(key)
            for model in others
        ]
        estimate = verdict.metrics[candidate]["brier"] if is_change else check.estimate
        bound = None if check.name == "serving" else check.bound
        rows.append(
            [
                _LABELS.get(check.name, shorten(check.name, 40)),
                *[str(check.judged)] * rehearsed,
                *(figure(check.name, value) for value in (*before, estimate)),
                *(figure(check.name, value, signed=is_change) for value in (bound, check.limit)),
                check.status,
            ]
        )
    return rows


def facts(verdict: Verdict) -> list[str]:
    """Return a line each on which rows judged which model in time order, on the decisions, and on the backlog."""
    lines, timeline, backlog = [], verdict.timeline, verdict.backlog
    if timeline:
        line = f"gate rows: {verdict.rows['gate']:,}, from {timeline['gate_from']} to {timeline['gate_to']}"
        if timeline["refit_rows"]:
            line += (
                f". They judged a rehearsal that learnt from {verdict.rows['train']:,} older rows; "
                f"the challenger is the same recipe, fitted on all {timeline['refit_rows']:,}"
            )
        if timeline["half_life"]:
            line += f". A row's weight halves with every {timeline['half_life']:,} newer ones"
        lines.append(line)
    lines += decision_facts(verdict)
    if backlog.get("held"):
        cost = f"{backlog['error']:+.2%} in error"
        if "profit" in backlog:
            cost = f"{backlog['profit']:,.0f} in profit on {backlog['rows']:,} rows"
        advice = "; run --catch-up spends another budget on them" * (verdict.method == "hold")
        lines.append(f"backlog: {backlog['held']:.2%} of decisions are held, at an expected cost of {cost}{advice}")
    elif backlog:
        lines.append("backlog: no decision is held")
    return lines


def as_text(verdict: Verdict) -> str:
    """Return the verdict for a terminal, on one screen: of the segments' checks, only the first that do not pass."""
    lines = [headline(verdict), *(wrapped(f"warning: {message}", " " * 9) for message in first_warnings(verdict))]
    if advice := verdict.advice:
        lines += [wrapped(f"why:  {advice.cause}", " " * 6), wrapped(f"next: {advice.step}", " " * 6)]
        # A command stays on one line, so that it can be copied.
        lines += [f"      {advice.command}"] if advice.command else []
    if verdict.checks:
        shown = [check for check in distinct_checks(verdict.checks) if "[" not in check.name]
        shown += [check for check in verdict.checks if "[" in check.name and check.status != "pass"][:5]
        lines += ["", aligned(check_table(verdict, shown)), ""]
    if verdict.bands:
        lines += [aligned(band_table(verdict.bands["rates"]), left=(0, 1)), ""]
    lines += map(wrapped, facts(verdict))
    if money := verdict.profit.get("calibrated"):
        lines.append(f"on the gate rows: {money['offers']:,.0f} offers, for a profit of {money['profit']:,.0f}")
    lines += [wrapped(f"note: {note}", "      ") for note in verdict.notes]
    return "\n".join([*lines, f"report: {verdict.report}"] if verdict.report else lines)


def first_warnings(verdict: Verdict) -> list[str]:
    """Return as many of the warnings as leave the next step in sight."""
    messages = [warning.message for warning in verdict.warnings]
    more = len(messages) - _SHOWN_WARNINGS
    return messages if more < 2 else [*messages[:_SHOWN_WARNINGS], f"and {more} more, in the report"]


def as_markdown(verdict: Verdict, *, for_forms: bool = False) -> str:
    """Return the verdict for a pull request, or for Prefect, where the next step is taken in a form."""
    lines = [f"## {markdown_literal(headline(verdict))}", ""]
    for message in first_warnings(verdict):
        lines += [f"**Warning:** {markdown_literal(message)}", ""]
    if advice := verdict.advice:
        how = advice.form if for_forms else advice.command
        lines += [f"**Why:** {markdown_literal(advice.cause)}", ""]
        lines += [f"**Next:** {markdown_literal(advice.step)}" + (f" ({markdown_literal(how)})" if how else ""), ""]
    if verdict.checks:
        header, *rows = ("| " + " | ".join(map(markdown_literal, row)) + " |" for row in check_table(verdict))
        lines += [header, "|" + " --- |" * len(check_table(verdict)[0]), *rows, ""]
    return "\n".join(lines + [f"- {markdown_literal(note)}" for note in (*facts(verdict), *verdict.notes)])


def as_sentences(lines: Sequence[str]) -> str:
    """Return lines that stay apart where line breaks are not shown, as in the message of a Prefect run."""
    return "\n".join([*(line if line.endswith(".") else f"{line}." for line in lines[:-1]), *lines[-1:]])


def as_paragraphs(lines: Sequence[str]) -> str:
    """Return lines of plain text for a Prefect artifact."""
    return "\n\n".join(map(markdown_literal, lines))
