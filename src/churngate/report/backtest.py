"""A backtest for a reader: its tables, as text for a terminal and as a page with plots."""

from dataclasses import dataclass
from typing import Any

from churngate.backtesting.strategies import Backtest, Result, Strategy
from churngate.errors import shorten
from churngate.gating.result import distinct
from churngate.report.backtest_charts import decisions_figure, gains_figure, probabilities_figure
from churngate.report.backtest_sentences import WORDINGS, conclusion, findings, headline, label, notes, rules
from churngate.report.blocks import Grid, Shown
from churngate.report.page import TEMPLATES
from churngate.report.panels import cut
from churngate.report.summary import warning_lines
from churngate.report.text import wrapped, written

# The heading and format of each metric in the table of means.
_MEANS = {
    "error": ("error", ".2%"),
    "precision": ("precision", ".1%"),
    "turnover": ("turnover", ".1%"),
    "held": ("held", ".2%"),
    "brier": ("Brier", ".4f"),
    "log_loss": ("log loss", ".4f"),
    "k": ("K", ".3f"),
}
_OF_A_LIST = ("precision", "turnover")
_NAMED_CHECKS = 3


def ranking_table(backtest: Backtest) -> list[list[str]]:
    """Return a header, and what each strategy's decisions gave and flipped. The budgets go from best to worst."""
    words, retrains = WORDINGS[backtest.measure], len(backtest.periods) - 1
    changes = _change_metrics(backtest)
    rows = [["strategy", backtest.measure, "gain", "95% interval", "kept", "flips", "most flips", *changes, "promoted"]]
    for one in (*backtest.strategies[:2], *map(backtest.with_budget, backtest.recommendation.ranking)):
        gain = [words.gain(one.decision_gain.estimate), words.interval(one.decision_gain)]
        rows.append(
            [
                label(one),
                written(backtest.figure(one), words.style),
                *(["", ""] if one.name == "never" else gain),
                written(backtest.decision_gain_kept(one), "z.0%") if one.max_churn is not None else "",
                written(backtest.mean(one, "churn"), ".2%"),
                written(max(one.series("churn")[1:]), ".2%"),
                *(written(backtest.mean(one, metric), ".2%") for metric in changes),
                f"{one.promoted} of {retrains}" if one.max_churn is not None else "",
            ]
        )
    return rows


def _change_metrics(backtest: Backtest) -> list[str]:
    return [backtest.change_metric] if backtest.change_metric else []


def ranking_title(backtest: Backtest) -> str:
    """Say what the ranking's gains are in."""
    words = WORDINGS[backtest.measure]
    return f"budgets ranked by {words.name}, with the gain{words.unit and ' in' + words.unit} over never retraining"


def means_table(backtest: Backtest) -> list[list[str]]:
    """Return a header, and each strategy's other metrics, as means over the periods."""
    left_out = {backtest.measure, *(_OF_A_LIST if backtest.max_turnover is None else ())}
    shown = {metric: column for metric, column in _MEANS.items() if metric not in left_out}
    rows = [["strategy", *(heading for heading, _ in shown.values()), "Brier gain kept"]]
    for one in backtest.strategies:
        means = [written(backtest.mean(one, metric), style) for metric, (_, style) in shown.items()]
        rows.append([label(one), *means, "" if one.max_churn is None else written(backtest.gain_kept(one), ".0%")])
    return rows


def period_table(backtest: Backtest, strategy: Strategy) -> list[list[str]]:
    """Return a header and a row for each period: what the decisions gave, the flips, and one budget's verdict."""
    (never, plain), measure = backtest.strategies[:2], backtest.measure
    changes = _change_metrics(backtest)
    headings = [f"{measure}: never", "plain", "churngate", "flips: plain", "churngate", *changes]
    rows = [["from", "rows", *headings, "verdict"]]
    for at, (period, result) in enumerate(zip(backtest.periods, strategy.results, strict=True)):
        figures = [written(one.series(measure)[at], WORDINGS[measure].style) for one in (never, plain, strategy)]
        flips = [written(one.series("churn")[at], ".2%") for one in (plain, strategy)]
        changed = [written(strategy.series(metric)[at], ".2%") for metric in changes]
        rows.append([period.first, f"{period.rows:,}", *figures, *flips, *changed, _outcome(result)])
    return rows


def _outcome(result: Result) -> str:
    """Return a period's verdict, with the first few checks that held its retrain back."""
    outcome = str(result.outcome).replace("_", " ")
    names = [shorten(check.name, 30) for check in distinct(result.checks) if not check.passed]
    if len(names) > _NAMED_CHECKS:
        names[_NAMED_CHECKS:] = [f"{len(names) - _NAMED_CHECKS} more"]
    return f"{outcome}: {', '.join(names)}" if names else outcome


@dataclass(frozen=True, repr=False)
class BacktestResult(Shown, Backtest):
    """A backtest, and where its page is, if one was written."""

    report: str | None = None

    def blocks(self) -> list[str | Grid]:
        remarks = [wrapped(f"note: {note}", "      ") for note in notes(self)]
        closing = list(map(wrapped, [conclusion(self), *findings(self)]))
        return [
            "\n".join([wrapped(headline(self)), wrapped(rules(self)), *warning_lines(self.warnings), *remarks]),
            *(Grid(period_table(self, one), title=label(one)) for one in self.strategies[2:]),
            Grid(means_table(self), (0,), "means over the periods"),
            Grid(ranking_table(self), (0,), ranking_title(self)),
            "\n".join([*closing, f"report: {self.report}"] if self.report else closing),
        ]

    def pictures(self) -> list[bytes]:
        return [decisions_figure(self), gains_figure(self)]

    def to_dict(self) -> dict[str, Any]:
        found = super().to_dict()
        found["recommendation"]["reason"] = " ".join([conclusion(self), *findings(self)])
        return found


def as_page(backtest: Backtest) -> str:
    """Return one HTML page that makes no request and runs no script."""
    figures = {"decisions": decisions_figure, "gains": gains_figure, "probabilities": probabilities_figure}
    # The columns of `period_table`, named in full: on a phone a figure is not beside its neighbours.
    labels = [f"{backtest.measure}: {name}" for name in ("never", "plain", "churngate")]
    return TEMPLATES.get_template("backtest.html").render(
        backtest=backtest,
        measure=WORDINGS[backtest.measure].name,
        headline=headline(backtest),
        conclusion=conclusion(backtest),
        rules=rules(backtest),
        findings=findings(backtest),
        notes=notes(backtest),
        ranking=ranking_table(backtest),
        means=means_table(backtest),
        period_labels=["rows", *labels, "flips: plain", "flips: churngate", *_change_metrics(backtest)],
        budgets=[(label(one), period_table(backtest, one), one.results) for one in backtest.strategies[2:]],
        pictures={name: cut(draw(backtest)) for name, draw in figures.items()},
    )
