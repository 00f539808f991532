"""The page of a name's whole history. Its figure shows which version was in use, and how good each one was."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from churngate.gating.checks import Calibration, Churn
from churngate.report.history import Entry, headline, move_sentence, pause_sentence, standing
from churngate.report.origin import Origin
from churngate.report.page import TEMPLATES
from churngate.report.panels import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, as_png, chart, cut, legend, new_figure

_TITLES = {"churn": "Churn: decisions changed", "k": "Calibration error K", "brier": "Quality: Brier score"}
_MOVES = {
    "promote": ("promoted", "o", BLUE),
    "approve": ("approved", "^", GREEN),
    "rollback": ("rollback", "v", RED),
    "adopt": ("adopted", "s", PURPLE),
    "outside": ("by hand", "X", GREY),
}


def as_page(history: Entry, reports: Mapping[int, str]) -> str:
    """Return one HTML page that makes no request and runs no script. `reports` has addresses, by version."""
    versions, moves = [_with_figures(version) for version in history["versions"]], history["moves"]
    return TEMPLATES.get_template("history.html").render(
        headline=headline(history),
        pause=pause_sentence(moves),
        reports=reports,
        versions=[
            version
            | {
                "origin": Origin(**version["origin"]),
                "standing": standing(version["version"], version["outcome"], moves),
            }
            for version in versions
        ],
        moves=[move | {"sentence": move_sentence(move)} for move in moves],
        pictures={"history": cut(_history_figure(versions, moves))} if any(one["checks"] for one in versions) else {},
    )


def _with_figures(version: Entry) -> dict[str, Any]:
    """Add `figures`: for churn, K and the Brier score, the version's `own`, the `champion`'s and the `limit`."""
    checks, metrics = {check["name"]: check for check in version["checks"]}, version["metrics"]
    churn, calibration = checks.get(Churn.name, {}), checks.get(Calibration.name, {})
    own, champion = metrics.get("challenger", {}), metrics.get("champion", {})
    figures = {
        "churn": {"own": version["churn"], "champion": None, "limit": churn.get("limit")},
        "k": {"own": calibration.get("estimate"), "champion": champion.get("k"), "limit": calibration.get("limit")},
        "brier": {"own": own.get("brier"), "champion": champion.get("brier"), "limit": None},
    }
    return {**version, "figures": figures}


def _history_figure(versions: Sequence[Entry], moves: Sequence[Entry]) -> bytes:
    """Draw a panel for each of the versions' `figures`, and one for the moves of the alias."""
    figure, panels = new_figure(4)
    # A version is marked by the way in which it first became the champion, unless it was then rolled back.
    marks = {move["version"]: _MOVES[move["action"]] for move in reversed(moves)}
    rolled_back = {move["previous"] for move in moves if move["action"] == "rollback"}
    for panel, (key, title) in zip(panels, _TITLES.items(), strict=False):
        axes, series = chart(panel, title), dict[tuple[str, str, str], list[tuple[int, float]]]()
        for version in versions:
            number, found = version["version"], version["figures"][key]
            own = ("rolled back", "v", RED) if number in rolled_back else marks.get(number, ("not used", "x", "black"))
            for mark, value in [
                (("champion", "_", ORANGE), found["champion"]),
                (("limit", "_", GREY), found["limit"]),
                (own, found["own"]),
            ]:
                if value is not None:
                    series.setdefault(mark, []).append((number, value))
        _plot(axes, series)
        axes.set(xlabel="version", xlim=(versions[0]["version"] - 0.5, versions[-1]["version"] + 0.5))
        if key != "brier":
            axes.set_ylim(0, axes.get_ylim()[1] * 1.05 if series else 1)
        if key == "churn":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    _plot_moves(chart(panels[3], "The version in use"), moves)
    return as_png(figure)


def _plot_moves(axes: Axes, moves: Sequence[Entry]) -> None:
    series = dict[tuple[str, str, str], list[tuple[int, float]]]()
    made = [(at, move) for at, move in enumerate(moves, 1) if move["version"]]
    for at, move in made:
        series.setdefault(_MOVES[move["action"]], []).append((at, move["version"]))
    axes.step([at for at, _ in made], [move["version"] for _, move in made], where="post", color=GREY, linewidth=1)
    _plot(axes, series)
    axes.set(xlabel="change of champion", ylabel="version", xlim=(0.5, max(len(moves), 1) + 0.5))
    axes.yaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))


def _plot(axes: Axes, series: Mapping[tuple[str, str, str], list[tuple[int, float]]]) -> None:
    """Draw points, which are grouped by their label, marker and colour."""
    for (label, marker, colour), points in series.items():
        size = 12 if marker == "_" else 6
        axes.plot(
            *zip(*points, strict=True), marker, color=colour, markersize=size, mew=1.6, label=label, clip_on=False
        )
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    if series:
        legend(axes)
    else:
        axes.text(0.5, 0.5, "none yet", color=GREY, ha="center", transform=axes.transAxes)
        axes.set_yticks([])
