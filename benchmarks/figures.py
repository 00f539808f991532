"""Draw the manual's diagrams into `docs/images/`: the rehearsal, and holding."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import retrain, shuffled

IMAGES = Path(__file__).parents[1] / "docs" / "images"
BLUE, ORANGE, GREY = "#1f6fb2", "#d9730d", "#9ca3af"


def rehearsal():
    figure = Figure(figsize=(9, 2.5), layout="constrained")
    axes = figure.subplots()
    bars = {"champion": (60, "scored"), "rehearsal": (80, "judged"), "challenger": (100, "")}
    for at, (end, words) in enumerate(bars.values()):
        axes.barh(at, end, 0.6, color=BLUE)
        axes.text(2, at, "learns from these rows", color="white", va="center")
        if words:
            axes.barh(at, 20, 0.6, left=80, color=ORANGE)
            axes.text(90, at, "compared, with labels", color="white", ha="center", va="center", fontsize=9)
    axes.text(98, 2, "served, if its flips are within budget", color="white", ha="right", va="center")
    axes.set_yticks(range(3), bars)
    axes.set_xticks([0, 60, 80, 100], ["oldest row", "champion's cut-off", "first gate row", "newest row"])
    axes.grid(axis="x", color=GREY, linestyle=":")
    axes.set(xlim=(0, 100), ylim=(2.5, -0.5), axisbelow=True, frame_on=False)
    return figure


def holding():
    frame, settings = shuffled("telco", 0), {"target": "y", "id": "id"}
    run = retrain(frame, retrain(frame.head(2000), **settings), **settings)
    old, new, band = run.splits.gate.champion, run.assessment.served, run.model.links[0].band
    flipped = old.decision != new.decision
    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.axhspan(0.5 - band, 0.5 + band, color=BLUE, alpha=0.1, linewidth=0, label="the band")
    for rows, colour, words in [
        (~flipped & ~new.held, GREY, "agree"),
        (new.held, BLUE, "held"),
        (flipped, ORANGE, "flip"),
    ]:
        axes.plot(
            old.probability[rows], new.probability[rows], ".", color=colour, label=f"{words}: {np.mean(rows):.1%}"
        )
    for line in (axes.axhline, axes.axvline):
        line(0.5, color="black", linewidth=0.8)
    axes.set(xlabel="the champion's probability", ylabel="the baseline's probability", xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="upper left", frameon=False)
    return figure


if __name__ == "__main__":
    for draw in (rehearsal, holding):
        draw().savefig(IMAGES / f"{draw.__name__}.png", dpi=110, metadata={"Software": None})
