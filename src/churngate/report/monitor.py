"""What `monitor` found, for the terminal and as a page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from churngate.data.profile.distance import Drift
from churngate.errors import listing, shorten
from churngate.gating.result import CheckResult
from churngate.monitoring.health import Health
from churngate.monitoring.past_checks import PastCheck
from churngate.monitoring.rates import Rate
from churngate.report.blocks import Grid, Shown
from churngate.report.decisions import band_table, list_health
from churngate.report.page import TEMPLATES
from churngate.report.segments import segment_blocks
from churngate.report.text import percent, wrapped, written

_REFERENCES = {
    "table": "the rows of the champion's table",
    "newest": "the newest rows of the champion's table",
    "population": "the population that the champion was made for",
}
_SHARES = {
    "positive_rate": "positive rows",
    "flagged": "decided yes",
    "error": "error",
    "precision": "precision",
    "recall": "recall",
}
_MONEY = {"value_at_risk": "value at risk", "profit": "estimated profit"}
_WORDS = {"pass": "pass", "fail": "breach", "inconclusive": "inconclusive"}
_IN_TERMINAL, _PICTURED, _MOST_PICTURED = 8, 2, 8


@dataclass(frozen=True, kw_only=True, repr=False)
class MonitorResult(Shown, Health):
    """What `monitor` found, and the limit on drift that it was held to."""

    max_drift: float

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_dict().items() if key != "max_drift"}

    def blocks(self) -> list[str | Grid]:
        limit = self.max_drift
        drifts = [self.scores, *self.features[:_IN_TERMINAL]]
        checks = [["check", "found", "limit", "result"]]
        if check := self.calibration:
            checks.append(["calibration (K)", f"{check.estimate:.3f}", f"{check.limit:.3f}", _k_result(check)])
        checks += [[f"positives in {r.group}", percent(r.observed), _range(r), _WORDS[r.status]] for r in self.rates]
        if self.treated.unchecked:
            checks.append([f"positives in {self.treated.named}", "", "", "not checked"])
        checks += [
            [f"drift of {shorten(d.column, 40)}", f"{d.index:.3f}", f"{limit:.3f}", _result(d, limit)] for d in drifts
        ]
        changes = [f"{shorten(drift.column, 40)}: {drift.change}" for drift in drifts if drift.breach]
        blocks: list[str | Grid] = [
            self.summary,
            Grid(checks),
            "\n".join([f"compared with {_REFERENCES[self.reference]}", *changes, *map(str, self.new_categories)]),
            Grid(_results_table(self), left=(0,)),
            wrapped(_assumptions(self)),
        ]
        blocks += [Grid(band_table(self.bands), left=(0, 1))] if self.bands else []
        blocks += [wrapped(list_health(self.top))] if self.top else []
        blocks += segment_blocks(self.segments)
        notes = [wrapped(f"note: {note}", "      ") for note in self.notes]
        return [*blocks, "\n".join([*notes, f"report: {self.report}"])]


def health_page(health: Health, limit: float, checks: Sequence[PastCheck]) -> str:
    """Render the page. `checks` are this one and those before it."""
    shown = min(max(_PICTURED, sum(drift.breach for drift in health.features)), _MOST_PICTURED)
    return TEMPLATES.get_template("monitor.html").render(
        health=health,
        headline=f"{health.name}: version {health.champion} "
        + ("needs a look" if health.breaches else "shows no breach"),
        findings=list(_findings(health, limit)),
        results=_results_table(health),
        k_result=_k_result(health.calibration) if health.calibration else "",
        rates=[(rate, _range(rate), _WORDS[rate.status]) for rate in health.rates],
        assumptions=_assumptions(health),
        reference=_REFERENCES[health.reference],
        limit=limit,
        drifts=[(drift, _result(drift, limit)) for drift in (health.scores, *health.features)],
        pictured=[*health.features[:shown], health.scores],
        bands=band_table(health.bands) if health.bands else [],
        top=list_health(health.top) if health.top else "",
        checks=checks,
    )


def _k_result(check: CheckResult) -> str:
    """Where the rates gave the check its status, K alone did not fail."""
    return "no breach" if check.rule else _WORDS[check.status]


def _range(rate: Rate) -> str:
    return f"{percent(rate.low)} to {percent(rate.high)}"


def _result(drift: Drift, limit: float) -> str:
    if drift.moves_with_time:
        return "ok: moves with time"
    if drift.breach:
        return "breach: stuck" if drift.stuck and drift.index <= limit else "breach"
    return "ok: may be chance" if drift.index > limit else "ok"


def _results_table(health: Health) -> list[list[str]]:
    """Return a header and a row for each result. Where only some rows are checked, those get a column of their own."""
    columns = {"expected": health.expected}
    if health.observed and health.checked_rows < health.rows:
        columns = {
            "expected, all rows": health.expected,
            f"expected, {_checked(health)}": health.expected_where_labelled,
        }
    columns |= {"observed": health.observed} if health.observed else {}
    rows = [[words, *(percent(one[key]) for one in columns.values())] for key, words in _SHARES.items()]
    money = {key: words for key, words in _MONEY.items() if key in health.expected}
    rows += [[words, *(written(one[key], ",.0f", "n/a") for one in columns.values())] for key, words in money.items()]
    return [["result", *columns], *rows]


def _checked(health: Health) -> str:
    """Return the word for the rows that the observed results are for."""
    return "checked" if health.treated.unchecked else "labelled"


def _assumptions(health: Health) -> str:
    text = health.assumes
    if health.calibration and health.calibration.status == "fail":
        text += " Here the labels do show it."
    elif any(drift.breach for drift in health.features):
        text += " Here they are less sure, since columns have drifted or broken."
    return " ".join(filter(None, [text, health.profit_assumes]))


def _findings(health: Health, limit: float) -> Iterator[str]:
    """Yield the sentences at the top of the page."""
    if drifted := [drift.column for drift in health.features if drift.breach]:
        yield f"These {health.rows:,} rows differ from those that the model was made for, in {listing(drifted, 5)}."
    elif any(drift.index > limit and not drift.moves_with_time for drift in health.features):
        yield f"Some columns look different, but on {health.rows:,} rows that may be chance. Check more rows."
    else:
        yield f"No column of these {health.rows:,} rows has drifted far from those that the model was made for."
    if moved := [drift.column for drift in health.features if drift.moves_with_time]:
        yield f"Time has moved {listing(moved, 5)} on, which is no drift."
    yield from (f"The {new}." for new in health.new_categories[:_MOST_PICTURED])
    if health.scores.breach:
        yield f"The model's probabilities have shifted: {health.scores.change}."
    expected = f"The model should be wrong on about {percent(health.expected['error'])} of the rows"
    if health.top and "precision" in health.expected:
        expected = f"About {percent(health.expected['precision'])} of the model's list should be positive"
    if not (check := health.calibration):
        why = (
            "Every row with a label was treated, so none can" if health.labelled_rows else "There are no labels yet to"
        )
        yield f"{expected}, if its probabilities still hold. {why} confirm that."
    else:
        real, same = (percent(one["error"]) for one in (health.observed, health.expected_where_labelled))
        verdict = {
            "pass": "Its probabilities match what happened, within the limit.",
            "fail": "Its probabilities no longer match what happened.",
            "inconclusive": "The labels do not yet settle whether its probabilities still hold.",
        }[check.status]
        checked = f"{health.checked_rows:,} {_checked(health)} rows"
        was = "With nobody treated, it would have been" if health.treated.rows > health.treated.unchecked else "It was"
        yield f"{was} wrong on {real} of the {checked}, against {same} expected."
        off = sorted((rate for rate in health.rates if rate.status != "pass"), key=lambda rate: rate.status != "fail")
        yield f"{verdict} {off[0]}." if off else verdict
        if health.treated.unchecked:
            yield f"That says nothing of the {health.treated.named}."
    if health.breaches:
        yield "First check that the export is right. If the change is real, retrain on a table with recent rows."
