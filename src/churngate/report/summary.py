"""A verdict in brief: its advice and its table of checks, for the terminal, for Prefect and for the page."""

from collections.abc import Iterator, Sequence

from churngate.errors import shorten
from churngate.findings.finding import Finding
from churngate.gating.checks import check_of
from churngate.gating.checks.segment_ratio import SegmentRatio
from churngate.gating.result import CheckResult, distinct
from churngate.gating.verdict import Verdict
from churngate.report.decisions import band_table, decision_facts
from churngate.report.overview import source_in_brief
from churngate.report.segments import segment_blocks, segment_findings, segment_table
from churngate.report.text import aligned, markdown_literal, wrapped

_SHOWN_WARNINGS = 3


def check_table(verdict: Verdict, results: Sequence[CheckResult]) -> list[list[str]]:
    """Return a header and a row for each result."""
    others = [name for name in ("champion", "baseline") if name in verdict.metrics and "challenger" in verdict.metrics]
    is_rehearsed = any(result.judged == "rehearsal" for result in verdict.checks)
    rows = [["check", "judged", *others, "challenger" if others else "baseline", "95% bound", "limit", "result"]]
    for result in results:
        symbol = check_of(result).symbol
        label = f"{result.name} ({symbol})" if symbol and not result.segment else shorten(result.name, 40)
        rows.append([label, str(result.judged), *verdict.figures(result, others), result.status])
    return rows if is_rehearsed else [[row[0], *row[2:]] for row in rows]


def facts(verdict: Verdict) -> list[str]:
    """Return a line each on which rows judged which model in time order, on the decisions, and on the backlog."""
    lines, timeline, backlog = [], verdict.timeline, verdict.backlog
    if timeline:
        line = f"gate rows: {verdict.rows['gate']:,}, from {timeline['gate_from']} to {timeline['gate_to']}"
        if timeline["refit_rows"]:
            line += (
                f". They judged a rehearsal that learnt from {verdict.rows['train']:,} other rows; "
                f"the challenger is the same recipe, fitted on all {timeline['refit_rows']:,}"
            )
        if timeline["half_life"]:
            line += f". A row's weight halves with every {timeline['half_life']:,} newer ones"
        lines.append(line)
    lines += [*decision_facts(verdict), *_on_ratio(verdict)]
    lines += [f"tuning: {one.sentence}" for one in verdict.tuning]
    if backlog.get("held"):
        cost = f"{backlog['error']:+.2%} in error"
        if "profit" in backlog:
            cost = f"{backlog['profit']:,.0f} in profit on {backlog['rows']:,} rows"
        advice = "; run --catch-up spends another budget on them" if verdict.method == "hold" else ""
        lines.append(f"backlog: {backlog['held']:.2%} of decisions are held, at an expected cost of {cost}{advice}")
    elif backlog:
        lines.append("backlog: no decision is held")
    return lines


def _on_ratio(verdict: Verdict) -> Iterator[str]:
    """Say which decision the segment ratio compared."""
    for result in verdict.checks:
        if isinstance(check := check_of(result), SegmentRatio):
            yield check.say("segment_ratio compares the {outcome}: {pair}", result, verdict.context)


def effect_lines(verdict: Verdict) -> list[str]:
    """Return how many decisions change and whether for the better, and what those figures rest on."""
    if not (effect := verdict.effect):
        return []
    lines = [verdict.changes, effect.results(), source_in_brief(verdict, effect), effect.profit_assumes]
    return list(filter(None, lines))


def as_text(verdict: Verdict) -> str:
    """Return the verdict for a terminal, on one screen: of the segments' checks, only the first that do not pass."""
    lines = [verdict.headline, *warning_lines(verdict.warnings)]
    if advice := verdict.advice:
        said = [f"why:  {advice.cause}", *(f"also: {drawback}" for drawback in advice.also), f"next: {advice.step}"]
        lines += [wrapped(line, " " * 6) for line in said]
        # A command stays on one line, so that it can be copied.
        lines += [f"      {advice.command}"] if advice.command else []
    if verdict.effect:
        lines += ["", *map(wrapped, effect_lines(verdict))]
    if verdict.checks:
        shown = [result for result in distinct(verdict.checks) if not result.segment]
        shown += [result for result in verdict.unmet if result.segment][:5]
        lines += ["", aligned(check_table(verdict, shown)), ""]
    if verdict.bands:
        lines += [aligned(band_table(verdict.bands["rates"]), left=(0, 1)), ""]
    if verdict.segments:
        lines += [*map(str, segment_blocks(verdict.segments)), ""]
    lines += map(wrapped, facts(verdict))
    lines += [wrapped(f"note: {note}", "      ") for note in verdict.notes]
    return "\n".join([*lines, f"report: {verdict.report}"] if verdict.report else lines)


def warning_lines(warnings: Sequence[Finding]) -> list[str]:
    """Return the first warnings, for a terminal."""
    return [wrapped(f"warning: {message}", " " * 9) for message in first_warnings(warnings)]


def first_warnings(warnings: Sequence[Finding]) -> list[str]:
    """Return as many of the warnings as leave the next step in sight."""
    messages = [warning.message for warning in warnings]
    more = len(messages) - _SHOWN_WARNINGS
    return messages if more < 2 else [*messages[:_SHOWN_WARNINGS], f"and {more} more, in the report"]


def as_markdown(verdict: Verdict, *, for_forms: bool = False) -> str:
    """Return the verdict for a pull request, or for Prefect, where the next step is taken in a form."""
    lines = [f"## {markdown_literal(verdict.headline)}", ""]
    for message in first_warnings(verdict.warnings):
        lines += [f"**Warning:** {markdown_literal(message)}", ""]
    if advice := verdict.advice:
        how = advice.form if for_forms else advice.command
        lines += [f"**Why:** {markdown_literal(advice.cause)}", ""]
        for drawback in advice.also:
            lines += [f"**Also:** {markdown_literal(drawback)}", ""]
        lines += [f"**Next:** {markdown_literal(advice.step)}" + (f" ({markdown_literal(how)})" if how else ""), ""]
    if verdict.effect:
        lines += [as_paragraphs(effect_lines(verdict)), ""]
    if verdict.checks:
        lines += _markdown_table(check_table(verdict, distinct(verdict.checks)))
    if verdict.bands:
        lines += _markdown_table(band_table(verdict.bands["rates"]))
    if verdict.segments:
        lines += ["By segment, in % with 95% margins:", "", *_markdown_table(segment_table(verdict.segments))]
    remarks = (*segment_findings(verdict.segments), *facts(verdict), *verdict.notes)
    return "\n".join(lines + [f"- {markdown_literal(remark)}" for remark in remarks])


def _markdown_table(table: Sequence[Sequence[str]]) -> list[str]:
    header, *rows = ("| " + " | ".join(map(markdown_literal, row)) + " |" for row in table)
    return [header, "|" + " --- |" * len(table[0]), *rows, ""]


def as_sentences(lines: Sequence[str]) -> str:
    """Return lines that stay apart where line breaks are not shown, as in the message of a Prefect run."""
    return "\n".join([*(line if line.endswith(".") else f"{line}." for line in lines[:-1]), *lines[-1:]])


def as_paragraphs(lines: Sequence[str]) -> str:
    """Return lines of plain text for a Prefect artifact."""
    return "\n\n".join(map(markdown_literal, lines))
