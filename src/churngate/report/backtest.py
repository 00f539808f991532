"""A backtest for a reader: its tables, as text for a terminal and as a page with plots."""

import math
from dataclasses import dataclass

from churngate.backtesting.strategies import Backtest, Result, Strategy
from churngate.errors import shorten
from churngate.gating.result import distinct
from churngate.report.backtest_charts import backtest_figure
from churngate.report.blocks import Grid, Shown
from churngate.report.page import TEMPLATES
from churngate.report.panels import cut
from churngate.report.summary import warning_lines
from churngate.report.text import wrapped, written

# Each metric's heading and format.
_COLUMNS = {
    "brier": ("Brier", ".4f"),
    "log_loss": ("log loss", ".4f"),
    "error": ("error", ".2%"),
    "k": ("K", ".3f"),
    "profit": ("profit", ",.0f"),
    "precision": ("precision", ".1%"),
    "turnover": ("turnover", ".1%"),
    "churn": ("flips", ".2%"),
}
_OF_A_LIST = {"precision": "precision of the list", "turnover": "turnover of the list"}
# The columns of `period_table`, named in full: on a phone a figure is not beside its neighbours.
_PERIOD_LABELS = ("rows", "Brier: never", "Brier: plain", "Brier: churngate", "flips: plain", "flips: churngate")
_NAMED_CHECKS = 3
_PANELS = {
    "main": {"brier": "Brier score (lower is better)", "churn": "decisions flipped"},
    "more": {
        "log_loss": "log loss",
        "error": "wrong decisions",
        "k": "calibration error (K)",
        "held": "decisions held",
    },
}


def label(strategy: Strategy) -> str:
    """Return a strategy's name for a reader."""
    if strategy.max_churn is not None:
        return f"churngate {100 * strategy.max_churn:.4g}%"
    return "never retrain" if strategy.name == "never" else "plain retrain"


def headline(backtest: Backtest) -> str:
    """Say what was replayed."""
    periods = backtest.periods
    return (
        f"{backtest.name}: a first model on {backtest.first_rows:,} rows, then {len(periods)} periods "
        f"from {periods[0].first} to {periods[-1].last}"
    )


def rules(backtest: Backtest) -> str:
    """Say how the rows were decided, and which checks the retrains had to pass."""
    checks = dict.fromkeys(check.kind for result in backtest.strategies[2].results for check in result.checks)
    return f"policy: {backtest.policy_flags}; checks: {', '.join(checks) or 'none was reached'}"


def findings(backtest: Backtest) -> list[str]:
    """Say what each budget keeps and costs."""
    plain, sentences = backtest.strategies[1], []
    for strategy in backtest.strategies[2:]:
        budget, kept = strategy.max_churn or 0.0, backtest.gain_kept(strategy)
        quality = f"keeps {kept:.0%} of the plain retrain's gain in Brier score"
        if math.isnan(kept):
            change = backtest.mean(strategy, "brier") / max(backtest.mean(plain, "brier"), 1e-12) - 1
            side = "worse" if change > 0 else "better"
            score = f"a Brier score {abs(change):.1%} {side} than" if round(change, 3) else "the same Brier score as"
            quality = f"has {score} a plain retrain, which gains under 1% here"
        sentences.append(
            f"With a budget of {100 * budget:.4g}%, churngate {quality}. It goes over the budget in "
            f"{strategy.periods_over(budget)} of {len(backtest.periods) - 1} retrains, and a plain retrain in "
            f"{plain.periods_over(budget)}. Of its decisions {backtest.mean(strategy, 'error'):.1%} are wrong, against "
            f"{backtest.mean(plain, 'error'):.1%}."
        )
        if (limit := backtest.max_turnover) is not None:
            sentences[-1] += (
                f" Its list's turnover is over {limit:.1%} in {strategy.periods_over(limit, 'turnover')} retrains, "
                f"against {plain.periods_over(limit, 'turnover')}, at a precision of "
                f"{backtest.mean(strategy, 'precision'):.1%} against {backtest.mean(plain, 'precision'):.1%}."
            )
    return sentences


def summary_table(backtest: Backtest) -> list[list[str]]:
    """Return a header, and each strategy's means over the periods."""
    known = backtest.strategies[0].results[-1].metrics.keys() - (_OF_A_LIST if backtest.max_turnover is None else ())
    metrics = [metric for metric in _COLUMNS if metric in known]
    rows = [["strategy", *(_COLUMNS[metric][0] for metric in metrics), "most flips", "gain kept", "promoted"]]
    for strategy in backtest.strategies:
        promoted = sum(result.outcome == "promoted" for result in strategy.results)
        rows.append(
            [
                label(strategy),
                *(written(backtest.mean(strategy, metric), _COLUMNS[metric][1]) for metric in metrics),
                written(max(strategy.series("churn")[1:]), ".2%"),
                written(backtest.gain_kept(strategy), ".0%"),
                "" if strategy.max_churn is None else f"{promoted} of {len(backtest.periods) - 1}",
            ]
        )
    return rows


def period_table(backtest: Backtest, strategy: Strategy) -> list[list[str]]:
    """Return a header and a row for each period: the Brier scores, the flips, and one budget's verdict."""
    never, plain = backtest.strategies[:2]
    columns = {
        "Brier: never": (never, "brier"),
        "plain": (plain, "brier"),
        "churngate": (strategy, "brier"),
        "flips: plain": (plain, "churn"),
        "churngate ": (strategy, "churn"),
    }
    rows = [["from", "rows", *map(str.strip, columns), "verdict"]]
    for at, (period, result) in enumerate(zip(backtest.periods, strategy.results, strict=True)):
        cells = [written(one.series(metric)[at], _COLUMNS[metric][1]) for one, metric in columns.values()]
        rows.append([period.first, f"{period.rows:,}", *cells, _outcome(result)])
    return rows


def _outcome(result: Result) -> str:
    """Return a period's verdict, with the first few checks that held its retrain back."""
    outcome = str(result.outcome).replace("_", " ")
    names = [shorten(check.name, 30) for check in distinct(result.checks) if not check.passed]
    if len(names) > _NAMED_CHECKS:
        names[_NAMED_CHECKS:] = [f"{len(names) - _NAMED_CHECKS} more"]
    return f"{outcome}: {', '.join(names)}" if names else outcome


def notes(backtest: Backtest) -> list[str]:
    """Return the backtest's own notes, after the first reason for which data was refused, if any was."""
    refusals = [
        f"the retrain before {period.first} was refused: {result.reason}. If that is real change, add --redraft"
        for strategy in backtest.strategies
        for period, result in zip(backtest.periods, strategy.results, strict=True)
        if result.outcome == "invalid_data"
    ]
    return [*refusals[:1], *backtest.notes]


@dataclass(frozen=True, repr=False)
class BacktestResult(Shown, Backtest):
    """A backtest, and where its page is, if one was written."""

    report: str | None = None

    def blocks(self) -> list[str | Grid]:
        closing = [*map(wrapped, findings(self)), *(wrapped(f"note: {note}", "      ") for note in notes(self))]
        return [
            "\n".join([wrapped(headline(self)), wrapped(rules(self)), *warning_lines(self.warnings)]),
            *(Grid(period_table(self, one), title=label(one)) for one in self.strategies[2:]),
            Grid(summary_table(self), (0,), "means over the periods"),
            "\n".join([*closing, f"report: {self.report}"] if self.report else closing),
        ]

    def pictures(self) -> list[bytes]:
        return [picture(self)]


def picture(backtest: Backtest, panels: str = "main") -> bytes:
    """Draw the Brier score and the flips in each period, or with `more` the other metrics."""
    titles = _PANELS[panels] | (_OF_A_LIST if panels == "main" and backtest.max_turnover is not None else {})
    return backtest_figure(backtest, [label(strategy) for strategy in backtest.strategies], titles)


def as_page(backtest: Backtest) -> str:
    """Return one HTML page that makes no request and runs no script."""
    return TEMPLATES.get_template("backtest.html").render(
        backtest=backtest,
        headline=headline(backtest),
        rules=rules(backtest),
        findings=findings(backtest),
        notes=notes(backtest),
        summary=summary_table(backtest),
        period_labels=_PERIOD_LABELS,
        budgets=[(label(one), period_table(backtest, one), one.results) for one in backtest.strategies[2:]],
        pictures={name: cut(picture(backtest, name)) for name in _PANELS},
    )
