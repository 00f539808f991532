"""The figures of a backtest, as PNG. None of them holds any text of the user's."""

from collections.abc import Iterator
from itertools import chain, cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from churngate.backtesting.strategies import Backtest, Strategy
from churngate.metrics.gain import IN_MONEY, LOWER_IS_BETTER
from churngate.model.reading.cells import Floats
from churngate.report.backtest_sentences import WORDINGS, label, share
from churngate.report.panels import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, as_png, chart, legend, new_figure

_TITLES = {
    "error": "wrong decisions (lower is better)",
    "precision": "precision of the list",
    "profit": "estimated profit",
    "cost": "cost of mistakes (lower is better)",
    "churn": "decisions flipped",
    "turnover": "turnover of the list",
    "changes": "returning ids whose decision changed",
    "replaced": "new names on the list",
    "brier": "Brier score (lower is better)",
    "log_loss": "log loss",
    "k": "calibration error (K)",
    "held": "decisions held",
}
_SHARES = ("churn", "error", "held", "turnover", "precision", "changes", "replaced")


def decisions_figure(backtest: Backtest) -> bytes:
    """Draw what the served decisions gave in each period, and how many of them flipped or changed."""
    of_list = ["error" if backtest.measure == "precision" else "precision", "turnover"]
    metrics = [backtest.measure, "churn", *(() if backtest.max_turnover is None else of_list)]
    return _by_period(backtest, [*metrics, backtest.change_metric] if backtest.change_metric else metrics)


def probabilities_figure(backtest: Backtest) -> bytes:
    """Draw how good the probabilities were in each period, and how many decisions were held against them."""
    return _by_period(backtest, ["brier", "log_loss", "k", "held"])


def gains_figure(backtest: Backtest) -> bytes:
    """Draw each strategy's gain over never retraining: in each period, and over all of them with its interval."""
    (figure, panels), measure, words = new_figure(2), backtest.measure, WORDINGS[backtest.measure]
    each, whole = chart(panels[0], "gain in each period"), chart(panels[1], "gain overall, with its 95% interval")
    never, scale = (
        np.array(backtest.strategies[0].series(measure)),
        words.scale * (-1 if measure in LOWER_IS_BETTER else 1),
    )
    for strategy, colour in _coloured(backtest):
        _line(each, strategy, scale * (strategy.series(measure) - never), colour)
    _label_periods(each, backtest)
    others = list(_coloured(backtest))[1:]
    for at, (strategy, colour) in enumerate(others):
        gain = strategy.decision_gain
        whole.plot([at, at], [words.scale * gain.low, words.scale * gain.high], color=colour, linewidth=2)
        whole.plot(at, words.scale * gain.estimate, "o", color=colour)
    whole.axhline(0, color=GREY, linewidth=1.3, label="never retrain")
    whole.set_xticks(range(len(others)), ["plain", *(share(one.max_churn) for one, _ in others[1:])])
    whole.set(xlim=(-0.5, len(others) - 0.5), xlabel="budget")
    legend(whole)
    for axes in (each, whole):
        if measure in IN_MONEY:
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        else:
            axes.set_ylabel("points")
    return as_png(figure)


def _by_period(backtest: Backtest, metrics: list[str]) -> bytes:
    figure, panels = new_figure(len(metrics))
    for panel, metric in zip(panels, metrics, strict=True):
        axes = chart(panel, _TITLES[metric])
        for strategy, colour in _coloured(backtest):
            _line(axes, strategy, np.array(strategy.series(metric)), colour)
            limit = {"churn": strategy.max_churn, "turnover": backtest.max_turnover}.get(metric)
            # A limit far beyond every period would squeeze the lines together.
            if strategy.max_churn and limit and limit <= 3 * max(backtest.strategies[1].series(metric)[1:]):
                axes.axhline(limit, color=colour, linestyle=":", linewidth=1.2)
        if metric in _SHARES:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        elif metric in IN_MONEY:
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        _label_periods(axes, backtest)
    return as_png(figure)


def _coloured(backtest: Backtest) -> Iterator[tuple[Strategy, str]]:
    return zip(backtest.strategies, chain([GREY, ORANGE], cycle([BLUE, GREEN, PURPLE, RED, "black"])), strict=False)


def _line(axes: Axes, strategy: Strategy, values: Floats, colour: str) -> None:
    """Draw a value for each period, with a cross where the gate kept the champion."""
    periods = np.arange(len(values)) + 1
    kept = np.array([result.outcome not in (None, "promoted", "first_model") for result in strategy.results])
    # The plain retrain's line is the wider, so that it still shows where churngate's lies on top of it.
    width = 3 if strategy.name == "plain" else 1.3
    axes.plot(periods, values, "o-", color=colour, markersize=width + 1.7, linewidth=width, label=label(strategy))
    axes.plot(periods[kept], values[kept], "x", color=colour, markersize=8)


def _label_periods(axes: Axes, backtest: Backtest) -> None:
    axes.set(xlabel="period", xlim=(0.6, len(backtest.periods) + 0.4))
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    legend(axes)
