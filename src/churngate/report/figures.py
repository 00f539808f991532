"""The figures of a report, as PNG. None of them holds any text of the user's."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter
from sklearn.metrics import roc_curve

from churngate.model.reading.cells import Floats
from churngate.report.panels import BLUE, GREEN, GREY, MARGINS, ORANGE, RED, as_png, chart, legend, new_figure

_METHODS = {
    "hold": BLUE,
    "standalone (soft)": ORANGE,
    "standalone (hard)": GREEN,
    "baseline": GREY,
    "champion": "black",
}


def calibration_figure(curves: dict[str, pd.DataFrame], scores: dict[str, Floats]) -> bytes:
    """Draw a reliability diagram over a histogram, for the raw scores and for the calibrated ones."""
    figure, panels = new_figure(2)
    for panel, (name, curve), colour in zip(panels, curves.items(), (ORANGE, BLUE), strict=True):
        grid = MARGINS | {"top": 0.9, "height_ratios": [4, 1], "hspace": 0.08}
        top, bottom = panel.subplots(2, sharex=True, gridspec_kw=grid)
        panel.suptitle("Raw scores" if name == "raw" else "Calibrated probabilities", fontsize=11)
        top.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="perfect")
        top.fill_between(
            curve["predicted"], curve["low"], curve["high"], color=colour, alpha=0.18, linewidth=0, label="95% range"
        )
        top.plot(curve["predicted"], curve["observed"], "o-", color=colour, markersize=4)
        top.set(ylabel="what happened", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        top.legend(loc="upper left", frameon=False)
        bottom.stairs(*np.histogram(scores[name], bins=40, range=(0, 1)), fill=True, color=colour)
        bottom.set(xlabel="what was predicted", ylabel="rows", yticks=[])
        for axis in (top.yaxis, bottom.xaxis):
            axis.set_major_formatter(PercentFormatter(1))
    return as_png(figure)


def roc_figure(labels: Floats, weights: Floats, probabilities: dict[str, Floats]) -> bytes:
    """Draw each model's ROC curve."""
    figure, (panel,) = new_figure(1)
    axes = chart(panel, "ROC curve")
    for (name, probability), colour in zip(probabilities.items(), (BLUE, ORANGE), strict=False):
        false, true, _ = roc_curve(labels, probability, sample_weight=weights)
        axes.plot(false, true, color=colour, linewidth=1.3, label=name)
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="chance")
    axes.set(xlabel="negative rows given a yes", ylabel="positive rows given a yes")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend(axes)
    return as_png(figure)


def trade_off_figure(table: pd.DataFrame, budget: float) -> bytes:
    """Draw churn against Brier score and against error, for each method, with the chosen point ringed."""
    figure, panels = new_figure(2)
    chosen = table[table["chosen"]]
    for panel, (key, title) in zip(panels, [("brier", "Brier score"), ("error", "Wrong decisions")], strict=True):
        axes = chart(panel, f"{title} (lower is better)")
        for method, points in table.sort_values("strength").groupby("method"):
            style = {"baseline": "s", "champion": "D"}.get(str(method), "o-")
            label = "plain retrain" if method == "baseline" else method
            colour = _METHODS[str(method)]
            axes.plot(points["churn"], points[key], style, color=colour, markersize=4, linewidth=1, label=label)
        ring = {"markersize": 11, "fillstyle": "none", "color": "black"}
        axes.plot(chosen["churn"], chosen[key], "o", label="challenger", **ring)
        # A budget far beyond every trial would squeeze the points into a corner.
        if budget <= 3 * table["churn"].max():
            axes.axvline(budget, color=RED, linewidth=1, label="budget")
        axes.set_xlabel("churn")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        if key == "error":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        legend(axes)
    return as_png(figure)


def threshold_figure(table: pd.DataFrame, score: str) -> bytes:
    """Draw precision, recall and the size of the list against the lowest `score` on it; and any profit beside them."""
    figure, panels = new_figure(1 + ("profit" in table))
    axes = chart(panels[0], "The list at each threshold")
    for key, label, colour in [
        ("precision", "precision", BLUE),
        ("recall", "recall", ORANGE),
        ("flagged", "rows listed", GREY),
    ]:
        axes.plot(table["threshold"], table[key], "o-", color=colour, markersize=3, label=label)
    axes.set(xlabel=f"threshold on the {score}", ylim=(0, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(axes)
    if "profit" in table:
        axes = chart(panels[1], "Estimated profit on the gate rows")
        axes.plot(table["threshold"], table["profit"], "o-", color=GREEN, markersize=3)
        axes.set_xlabel(f"threshold on the {score}")
        # The margin has room for seven characters. Beyond that the axis names a power of ten.
        if 10 <= table["profit"].abs().max() < 1e5:
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return as_png(figure)
