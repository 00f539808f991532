"""What `audit` found, for the terminal and as a page."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from churngate.auditing.audit import Audit
from churngate.auditing.campaign import Campaign
from churngate.auditing.results import PeriodResult
from churngate.errors import pluralize
from churngate.report.audit_campaign import caveats, overall_table, parts_table
from churngate.report.audit_charts import audit_figures
from churngate.report.blocks import Grid, Shown
from churngate.report.page import TEMPLATES
from churngate.report.panels import cut
from churngate.report.segments import segment_blocks
from churngate.report.text import percent, wrapped

_NO_OFFERS = (
    "These figures take it that nobody was acted on, since an offer that works makes a yes look wrong. If some were, "
    "say who with --treated COL, and score with --control 10% to learn what the campaign earns."
)
_LEFT_ALONE = "Error, precision and calibration are as if nobody had got an offer"
_REASONS = {"version": "the budget for flips", "changes": "max_changes", "cooldown": "cooldown"}
_MARKS = {"fail": " off", "inconclusive": "?", "pass": ""}
_IN_TERMINAL = 12
# A campaign's tables take the room of some periods.
_BESIDE_CAMPAIGN = 4


@dataclass(frozen=True, kw_only=True, repr=False)
class AuditResult(Shown, Audit):
    """An audit, which prints as the command does."""

    def blocks(self) -> list[str | Grid]:
        measured = self.campaign if self.campaign and self.campaign.overall else None
        shown = self.periods[-(_BESIDE_CAMPAIGN if measured else _IN_TERMINAL) :]
        more = f"; the report has {len(self.periods) - len(shown)} earlier lines" if shown != self.periods else ""
        advice = [f"to go back: {self.command}"] if self.command else []
        first, *others = self.findings
        blocks: list[str | Grid] = [
            "\n".join([*map(wrapped, [f"{self.name}: {first}", *others]), *advice]),
            *(_campaign_blocks(measured) if measured else []),
            Grid(_period_table(shown), left=(0,), title=_coverage(self) + more),
        ]
        if self.comparisons:
            blocks.append(Grid(_comparison_table(self), title="each retrain against the version before it"))
        if self.held_rows:
            blocks.append(Grid(_held_table(self), left=(0, 1, -1), title="held rows that have an outcome"))
        notes = [wrapped(f"note: {note}", "      ") for note in [*self.notes, *_cautions(self)]]
        return [
            *blocks,
            *segment_blocks(self.segments),
            *([wrapped(_about_offers(self))] if self.outcomes else []),
            "\n".join([*notes, f"report: {self.report}"]),
        ]

    def pictures(self) -> Sequence[bytes]:
        return list(audit_figures(self).values())


def _campaign_blocks(campaign: Campaign) -> Iterator[str | Grid]:
    yield Grid(overall_table(campaign))
    parts = [*campaign.by_risk, *campaign.by_segment]
    more = f"the report has {len(parts) - _IN_TERMINAL} more of these lines" if parts[_IN_TERMINAL:] else ""
    if parts:
        yield Grid(parts_table(parts[:_IN_TERMINAL]), left=(0,), title=more)
    if text := " ".join(caveats(campaign)):
        yield wrapped(text)


def audit_page(audit: Audit) -> str:
    """Render the page."""
    advice = {"rollback": "roll back to", "keep": "keep", "cannot_tell": "no verdict on"}[audit.outcome]
    version = audit.rollback_to or audit.champion
    headline = f"{audit.name}: {advice} version {version}" if version else f"{audit.name}: {audit.reason}"
    tables = {}
    if (campaign := audit.campaign) and campaign.overall:
        parts = {"risk": campaign.by_risk, "parts": campaign.by_segment, "times": campaign.by_period}
        tables = {"overall": overall_table(campaign)} | {key: parts_table(some) for key, some in parts.items() if some}
        if not audit.command:
            headline = f"{audit.name}: {campaign.answer.partition(':')[0]}"
    return TEMPLATES.get_template("audit.html").render(
        audit=audit,
        headline=headline,
        tone=_tone(audit),
        campaign=tables,
        caveats=list(caveats(campaign)) if campaign else [],
        coverage=_coverage(audit),
        notes=[*audit.notes, *_cautions(audit)],
        offers=_about_offers(audit),
        periods=_period_table(audit.periods),
        comparisons=_comparison_table(audit),
        held=_held_table(audit),
        pictures={name: cut(png) for name, png in audit_figures(audit).items()},
    )


def _tone(audit: Audit) -> str:
    """Return the class that colours the page's header."""
    campaign = audit.campaign if audit.campaign and audit.campaign.overall else None
    result = campaign.result if campaign else None
    if audit.command or result in ("lost", "harmed"):
        return "rejected"
    is_good = result in ("paid", "worked") if campaign else audit.outcome == "keep"
    return "" if audit.warning else "passed" if is_good else "neutral"


def _about_offers(audit: Audit) -> str:
    """Say how the figures on the model allow for offers."""
    if not audit.campaign:
        return _NO_OFFERS
    if always := sum(result.always_treated for result in audit.periods):
        return (
            f"{_LEFT_ALONE}. They leave out {pluralize(always, 'row')} that no control stands for: the risk of a row "
            "that is always treated cannot be known."
        )
    return f"{_LEFT_ALONE}: the controls stand for the treated."


def _coverage(audit: Audit) -> str:
    return f"{audit.outcomes:,} of the ledger's {audit.rows:,} rows have an outcome"


def _cautions(audit: Audit) -> Iterator[str]:
    """Yield what the marks in the table of periods mean, where there are any."""
    statuses = {result.calibration for result in audit.periods}
    if "fail" in statuses:
        yield 'where K is marked "off", the probabilities were clearly too far from what happened'
    if "inconclusive" in statuses:
        yield 'where K is marked "?", the outcomes do not settle whether the probabilities held'


def _period_table(results: Sequence[PeriodResult]) -> list[list[str]]:
    real = ["error", "expected", "precision", "expected", "K"]
    return [["period", "version", "rows", "outcomes", *real, "changes", "flips", "held"], *map(_period_row, results)]


def _period_row(result: PeriodResult) -> list[str]:
    real, expected = result.observed, result.expected
    figures = [percent(one.get(key)) for key in ("error", "precision") for one in (real, expected)]
    k = f"{real['k']:.3f}{_MARKS[result.calibration]}" if result.calibration else "n/a"
    served = [percent(result.changes), _flips(result), percent(result.held)]
    cells = [
        result.period,
        str(result.version),
        f"{result.rows:,}",
        percent(result.outcome_share, 0),
        *figures,
        k,
        *served,
    ]
    return ["-" if cell == "n/a" else cell for cell in cells]


def _flips(result: PeriodResult) -> str:
    """Write the flips beside their budget. A list's budget is on its turnover, unless only the other is broken."""
    if not (flips := result.flips):
        return "n/a"
    found, limit, unit = flips.share, flips.max_churn, ""
    if flips.max_turnover is not None and (flips.turnover > flips.max_turnover or not flips.is_over):
        found, limit, unit = flips.turnover, flips.max_turnover, "list "
    if limit is None:
        return percent(found)
    return f"{unit}{percent(found)} {'over' if flips.is_over else 'of'} {100 * limit:g}%"


def _interval(low: float, high: float, style: str) -> str:
    return f"{low:{style}} to {high:{style}}" if math.isfinite(high - low) else "too few ids"


def _comparison_table(audit: Audit) -> list[list[str]]:
    rows = [
        [
            f"{one.version} against {one.previous}",
            f"{one.rows:,}",
            f"{percent(one.error)}, {percent(one.previous_error)}",
            f"{one.brier:.4f}, {one.previous_brier:.4f}",
            f"{one.loss:+.1%}",
            _interval(one.low, one.high, "+.1%"),
            one.result,
        ]
        for one in audit.comparisons
    ]
    return [["versions", "outcomes", "errors", "Brier scores", "change", "99% interval", "result"], *rows]


def _held_table(audit: Audit) -> list[list[str]]:
    rows = [
        [
            str(one.version),
            _REASONS.get(one.reason, one.reason),
            f"{one.rows:,}",
            percent(one.error),
            percent(one.unheld_error),
            _interval(100 * one.low, 100 * one.high, "+.0f"),
            one.result,
        ]
        for one in audit.held_rows
    ]
    return [["version", "held by", "rows", "wrong", "if not held", "gain, in points", "result"], *rows]
