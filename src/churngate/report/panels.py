"""A figure is a grid of equal panels, each with its own title and legend, so that a phone can stack them."""

from base64 import b64encode
from functools import lru_cache
from io import BytesIO
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from PIL import Image

BLUE, ORANGE, GREEN, GREY, PURPLE, RED = "#1f6fb2", "#d9730d", "#2a8a5b", "#6b7280", "#7c4dbb", "#b42318"
MARGINS: dict[str, Any] = {"left": 0.18, "right": 0.95, "top": 0.79, "bottom": 0.13}
# A panel's size in pixels. On a phone 390 pixels wide, type of 10 points then comes out 12 pixels high.
_WIDTH, _HEIGHT, _DPI = 640, 600, 160


def new_figure(count: int) -> tuple[Figure, list[SubFigure]]:
    """Return a figure and its panels, two to a line."""
    lines, columns = (count + 1) // 2, min(count, 2)
    figure = Figure(figsize=(columns * _WIDTH / _DPI, lines * _HEIGHT / _DPI), dpi=_DPI)
    return figure, list(figure.subfigures(lines, columns, squeeze=False).flat)[:count]


def chart(panel: SubFigure, title: str) -> Axes:
    """Give a panel its title and its axes, with room for a legend between them."""
    panel.suptitle(title, fontsize=11)
    axes = panel.subplots(gridspec_kw=MARGINS)
    axes.ticklabel_format(useOffset=False, scilimits=(-5, 5))
    return axes


def legend(axes: Axes) -> None:
    """Put the legend above the axes, where it hides no point."""
    labels = axes.get_legend_handles_labels()[1]
    axes.legend(
        loc="lower center",
        bbox_to_anchor=(0.42, 0.99),
        ncols=3 if len(labels) > 4 or max(map(len, labels)) < 14 else 2,
        frameon=False,
        fontsize=9,
        labelspacing=0.15,
        columnspacing=0.8,
        handletextpad=0.4,
        handlelength=1.3,
        borderpad=0,
    )


def as_png(figure: Figure) -> bytes:
    """Return the whole figure as a file."""
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=_DPI, metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


# The page of a promotion is written twice: as a draft, and once the alias has moved.
@lru_cache(maxsize=4)
def cut(png: bytes) -> list[str]:
    """Return each of a figure's panels in base 64, for a page."""
    whole, panels = Image.open(BytesIO(png)).convert("RGB"), []
    for top in range(0, whole.height, _HEIGHT):
        for left in range(0, whole.width, _WIDTH):
            panel, buffer = whole.crop((left, top, left + _WIDTH, top + _HEIGHT)), BytesIO()
            # An odd number of panels leaves the last place in one colour.
            if panel.getcolors(maxcolors=1):
                continue
            panel.save(buffer, "png", compress_level=3)
            panels.append(b64encode(buffer.getvalue()).decode())
    return panels
