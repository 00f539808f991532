"""The figures of a backtest, as PNG. None of them holds any text of the user's."""

from collections.abc import Sequence
from itertools import chain, cycle

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from churngate.backtesting.strategies import Backtest
from churngate.report.panels import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, as_png, chart, legend, new_figure


def backtest_figure(backtest: Backtest, labels: Sequence[str], titles: dict[str, str]) -> bytes:
    """Draw each strategy's metrics, period by period. `titles` has a title for each metric."""
    (figure, panels), periods = new_figure(len(titles)), np.arange(len(backtest.periods)) + 1
    for panel, (metric, title) in zip(panels, titles.items(), strict=True):
        axes, colours = chart(panel, title), chain([GREY, ORANGE], cycle([BLUE, GREEN, PURPLE, RED, "black"]))
        for strategy, label, colour in zip(backtest.strategies, labels, colours, strict=False):
            kept = np.array([result.outcome not in (None, "promoted", "first_model") for result in strategy.results])
            values = np.array(strategy.series(metric))
            # The plain retrain's line is the wider, so that it still shows where churngate's lies on top of it.
            width = 3 if strategy.name == "plain" else 1.3
            axes.plot(periods, values, "o-", color=colour, markersize=width + 1.7, linewidth=width, label=label)
            axes.plot(periods[kept], values[kept], "x", color=colour, markersize=8)
            budget = strategy.max_churn
            if (
                metric == "churn"
                and budget is not None
                and budget <= 3 * max(backtest.strategies[1].series(metric)[1:])
            ):
                axes.axhline(budget, color=colour, linestyle=":", linewidth=1.2)
        axes.set(xlabel="period", xlim=(0.6, len(periods) + 0.4))
        axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
        if metric in ("churn", "error", "held", "turnover", "precision"):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        legend(axes)
    return as_png(figure)
