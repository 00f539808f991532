"""The figures of an audit, as PNG. None of them holds any text of the user's."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from churngate.auditing.audit import Audit
from churngate.auditing.campaign import Campaign
from churngate.auditing.results import PeriodResult
from churngate.gating.checks.quality import QUALITY_MARGIN
from churngate.report.panels import BLUE, GREEN, GREY, ORANGE, RED, as_png, chart, legend, new_figure

_COLOURS = {"worse": RED, "better": GREEN, "alike": BLUE, "unclear": GREY}
_MOST_TICKS = 3


def audit_figures(audit: Audit) -> dict[str, bytes]:
    """Return the figures that there is something to draw in, by name."""
    figures = {}
    if audit.campaign and audit.campaign.by_period:
        figures["campaign"] = _campaign(audit.campaign)
    figures["steadiness"] = _steadiness(audit)
    if audit.reliability:
        figures["results"] = _results(audit)
    if audit.comparisons:
        figures["comparisons"] = _comparisons(audit)
    return figures


def _campaign(campaign: Campaign) -> bytes:
    figure, panels = new_figure(2)
    axes, bands = chart(panels[0], "positive rows, by band of risk"), campaign.by_risk
    places = np.arange(len(bands))
    axes.bar(places - 0.2, [part.control_rate for part in bands], 0.4, color=GREY, label="left alone")
    axes.bar(places + 0.2, [part.treated_rate for part in bands], 0.4, color=BLUE, label="treated")
    axes.set_xticks(
        places,
        [part.value.replace(" to ", " to\n").replace("under ", "under\n").replace(" and", "\nand") for part in bands],
        fontsize=9,
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(axes)

    periods = campaign.by_period
    what = "profit" if periods[0].profit else "customers saved"
    axes = chart(panels[1], f"{'estimated ' if campaign.assumes else ''}{what} in each period")
    found = [part.profit or part.saved for part in periods]
    axes.axhline(0, color=GREY, linewidth=1)
    axes.vlines(
        range(len(found)),
        [one.low for one in found],
        [one.high for one in found],
        BLUE,
        alpha=0.4,
        label="95% interval",
    )
    axes.plot([one.estimate for one in found], "o", color=BLUE, markersize=4, label="estimate")
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    _name_periods(axes, [part.value for part in periods])
    return as_png(figure)


def _results(audit: Audit) -> bytes:
    figure, panels = new_figure(4)
    titles = {"error": "wrong decisions (lower is better)", "precision": "precision", "positive_rate": "positive rows"}
    for panel, (key, title) in zip(panels, titles.items(), strict=False):
        axes = chart(panel, title)
        _line(axes, audit, lambda result, key=key: result.observed.get(key), BLUE, "real")  # type: ignore[misc]
        _line(axes, audit, lambda result, key=key: result.expected.get(key), GREY, "expected", "o--")  # type: ignore[misc]
        _label_periods(axes, audit)
    axes = chart(panels[3], "calibration, over all periods")
    predicted, observed = ([one[key] for one in audit.reliability] for key in ("predicted", "observed"))
    most = 1.05 * max(*predicted, *observed)
    axes.plot([0, most], [0, most], "--", color=GREY, linewidth=1, label="perfect")
    axes.plot(predicted, observed, "o-", color=BLUE, markersize=4, label="real")
    axes.set(xlabel="what was predicted")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend(axes)
    return as_png(figure)


def _steadiness(audit: Audit) -> bytes:
    figure, panels = new_figure(2)
    moved, known = chart(panels[0], "changes and flips"), chart(panels[1], "rows with an outcome")
    _line(moved, audit, lambda result: result.changes, ORANGE, "changes")
    _line(moved, audit, lambda result: result.flips.share if result.flips else None, BLUE, "flips")
    _line(moved, audit, lambda result: result.flips.max_churn if result.flips else None, RED, "budget", "_:")
    _line(known, audit, lambda result: result.outcome_share, BLUE, "share")
    known.set_ylim(-0.03, 1.03)
    moved.set_ylim(bottom=0)
    for axes in (moved, known):
        _label_periods(axes, audit)
    return as_png(figure)


def _comparisons(audit: Audit) -> bytes:
    figure, (panel,) = new_figure(1)
    axes = chart(panel, "change in Brier score (lower is better)")
    for one in audit.comparisons:
        axes.plot([one.version] * 2, [one.low, one.high], color=_COLOURS[one.result], linewidth=2)
        axes.plot(one.version, one.loss, "o", color=_COLOURS[one.result])
    axes.axhline(0, color=GREY, linewidth=1.3, label="the version before")
    axes.axhline(QUALITY_MARGIN, color=RED, linestyle=":", linewidth=1.2, label="tolerated")
    axes.set(xlabel="version", xlim=(audit.comparisons[0].version - 0.6, audit.comparisons[-1].version + 0.6))
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(axes)
    return as_png(figure)


def _names(audit: Audit) -> list[str]:
    return list(dict.fromkeys(result.period for result in audit.periods))


def _line(
    axes: Axes, audit: Audit, value: Callable[[PeriodResult], float | None], colour: str, label: str, style: str = "o-"
) -> None:
    names = _names(audit)
    values = np.array([value(result) for result in audit.periods], dtype=np.float64)
    places = [names.index(result.period) for result in audit.periods]
    axes.plot(places, values, style, color=colour, markersize=3.5, linewidth=1.3, label=label)


def _label_periods(axes: Axes, audit: Audit) -> None:
    """Name a few periods, and draw a faint line before each in which a version began to serve."""
    names, starts = _names(audit), dict[int, int]()
    for result in audit.periods:
        starts.setdefault(result.version, names.index(result.period))
    for start in set(starts.values()) - {0}:
        axes.axvline(start - 0.5, color=GREY, linewidth=0.6, alpha=0.4)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _name_periods(axes, names)


def _name_periods(axes: Axes, names: list[str]) -> None:
    ticks = range(0, len(names), -(-len(names) // _MOST_TICKS))
    axes.set_xticks(ticks, [names[at] for at in ticks], fontsize=9)
    axes.set_xlim(-0.5, len(names) - 0.5)
    legend(axes)
