"""The figures, as PNG. None of them holds any text of the user's."""

from collections.abc import Sequence
from io import BytesIO
from itertools import chain, cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import roc_curve

from churngate.core.backtest import Backtest
from churngate.model.reading.cells import Floats

_BLUE, _ORANGE, _GREEN, _GREY = "#1f6fb2", "#d9730d", "#2a8a5b", "#6b7280"
_METHODS = {
    "hold": _BLUE,
    "standalone (soft)": _ORANGE,
    "standalone (hard)": _GREEN,
    "baseline": _GREY,
    "champion": "black",
}


def calibration_figure(curves: dict[str, pd.DataFrame], scores: dict[str, Floats]) -> bytes:
    """Draw a reliability diagram over a histogram, for the raw scores and for the calibrated ones."""
    figure = Figure(figsize=(9, 4.6))
    grid = {
        "height_ratios": [3, 1],
        "left": 0.08,
        "right": 0.98,
        "top": 0.93,
        "bottom": 0.11,
        "hspace": 0.08,
        "wspace": 0.08,
    }
    axes = figure.subplots(2, 2, sharex=True, sharey="row", gridspec_kw=grid)
    for (top, bottom), (name, curve), colour in zip(axes.T, curves.items(), (_ORANGE, _BLUE), strict=True):
        top.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=1, label="perfect")
        top.fill_between(
            curve["predicted"],
            curve["low"],
            curve["high"],
            color=colour,
            alpha=0.18,
            linewidth=0,
            label="95% band",
        )
        top.plot(curve["predicted"], curve["observed"], "o-", color=colour, markersize=4)
        top.set(
            title="Raw scores" if name == "raw" else "Calibrated probabilities",
            xlim=(-0.02, 1.02),
            ylim=(-0.02, 1.02),
        )
        top.legend(loc="upper left", frameon=False)
        bottom.stairs(*np.histogram(scores[name], bins=40, range=(0, 1)), fill=True, color=colour)
        bottom.set_xlabel("predicted")
    axes[0, 0].set_ylabel("observed rate")
    axes[1, 0].set_ylabel("gate rows")
    return _png(figure)


def roc_figure(labels: Floats, weights: Floats, probabilities: dict[str, Floats]) -> bytes:
    """Draw each model's ROC curve."""
    figure = Figure(figsize=(4.6, 4.2))
    axes = figure.subplots(gridspec_kw={"left": 0.14, "right": 0.97, "top": 0.97, "bottom": 0.12})
    axes.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=1)
    for (name, probability), colour in zip(probabilities.items(), (_BLUE, _ORANGE), strict=False):
        false, true, _ = roc_curve(labels, probability, sample_weight=weights)
        axes.plot(false, true, color=colour, linewidth=1.3, label=name)
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    axes.legend(loc="lower right", frameon=False)
    return _png(figure)


def trade_off_figure(table: pd.DataFrame, budget: float) -> bytes:
    """Draw churn against Brier score and against error, for each method, with the chosen point ringed."""
    figure = Figure(figsize=(9, 3.9))
    panels = figure.subplots(
        1, 2, gridspec_kw={"left": 0.1, "right": 0.98, "top": 0.88, "bottom": 0.14, "wspace": 0.27}
    )
    chosen = table[table["chosen"]]
    for axes, (key, label) in zip(panels, [("brier", "Brier score"), ("error", "error")], strict=True):
        for method, points in table.sort_values("strength").groupby("method"):
            style = {"baseline": "s", "champion": "D"}.get(str(method), "o-")
            axes.plot(
                points["churn"],
                points[key],
                style,
                color=_METHODS[str(method)],
                markersize=4,
                linewidth=1,
                label=method,
            )
        axes.plot(chosen["churn"], chosen[key], "o", markersize=13, fillstyle="none", color="black", label="chosen")
        # A budget far beyond every trial would squeeze the points into a corner.
        if budget <= 3 * table["churn"].max():
            axes.axvline(budget, color="#b42318", linewidth=1, label="budget")
        axes.set(xlabel="churn", ylabel=label)
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="upper center",
        ncols=8,
        frameon=False,
        columnspacing=0.9,
        handletextpad=0.4,
        handlelength=1.4,
    )
    return _png(figure)


def threshold_figure(table: pd.DataFrame, score: str) -> bytes:
    """Draw precision, recall and the size of the list against the lowest `score` on it; and any profit beside them."""
    has_money = "profit" in table
    figure = Figure(figsize=(9 if has_money else 6, 3.4), layout="constrained")
    panels = figure.subplots(1, 1 + has_money, squeeze=False)[0]
    for key, label, colour in [
        ("precision", "precision", _BLUE),
        ("recall", "recall", _ORANGE),
        ("flagged", "rows listed", _GREY),
    ]:
        panels[0].plot(table["threshold"], table[key], "o-", color=colour, markersize=3, label=label)
    panels[0].set(xlabel=f"threshold on the {score}", ylim=(0, 1.03))
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    if has_money:
        panels[1].plot(table["threshold"], table["profit"], "o-", color=_GREEN, markersize=3)
        panels[1].set(xlabel=f"threshold on the {score}", ylabel="profit on the gate rows")
    return _png(figure)


def backtest_figure(backtest: Backtest, labels: Sequence[str], panels: dict[str, str]) -> bytes:
    """Draw each strategy's metrics, period by period. `panels` gives each metric's title."""
    figure = Figure(figsize=(9, 0.5 + 1.55 * len(panels)), layout="constrained")
    grid, periods = figure.subplots(len(panels) // 2, 2, squeeze=False), np.arange(len(backtest.periods)) + 1
    colours = [_GREY, _ORANGE], cycle([_BLUE, _GREEN, "#7c4dbb", "#b42318", "black"])
    for strategy, label, colour in zip(backtest.strategies, labels, chain(*colours), strict=False):
        kept = np.array([result.outcome not in (None, "promoted", "first_model") for result in strategy.results])
        for axes, metric in zip(grid.flat, panels, strict=True):
            values = np.array(strategy.series(metric))
            axes.plot(periods, values, "o-", color=colour, markersize=3, linewidth=1.3, label=label)
            axes.plot(periods[kept], values[kept], "x", color=colour, markersize=8)
            if metric == "churn" and (strategy.max_churn or 1) <= 3 * max(backtest.strategies[1].series(metric)[1:]):
                axes.axhline(strategy.max_churn or 0, color=colour, linestyle=":", linewidth=1.2)
    for axes, (metric, title) in zip(grid.flat, panels.items(), strict=True):
        axes.set_title(title, fontsize=11)
        axes.set(xlabel="period", xlim=(0.6, len(periods) + 0.4))
        axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
        if metric in ("churn", "error", "held", "turnover", "precision"):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return _png(figure)


def _png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()
