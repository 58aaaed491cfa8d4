"""The plots of a section, side by side."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurosim.memo.findings import Plot

_MOST_COLUMNS = 3
_STYLES: dict[str, dict[str, Any]] = {
    "line": {},
    "dots": {"marker": "o", "markersize": 4, "linestyle": ""},
    "steps": {"drawstyle": "steps-post"},
    "theory": {"color": "0.3", "linewidth": 1, "zorder": 1},
}


def draw(section: str, plots: Sequence[Plot]) -> Figure:
    """Simulations are in colour, and formulas in grey."""
    columns = min(len(plots), _MOST_COLUMNS)
    rows = -(-len(plots) // columns)
    figure = Figure(figsize=(5 * columns, 3.8 * rows + 0.3), layout="constrained")
    figure.suptitle(section, fontweight="bold")
    for number, plot in enumerate(plots, 1):
        draw_panel(figure.add_subplot(rows, columns, number), plot)
    return figure


def draw_panel(axes: Axes, plot: Plot) -> Axes:
    dashes = cycle(["--", ":", "-"])
    for curve in plot.curves:
        style: dict[str, Any] = _STYLES[curve.style] | ({"linestyle": next(dashes)} if curve.style == "theory" else {})
        axes.plot(curve.x, curve.y, **style)[0].set_label(curve.label)
    axes.set(xlabel=plot.x_label, ylabel=plot.y_label, **{f"{axis}scale": "log" for axis in plot.log})
    if "x" not in plot.log:
        axes.locator_params("x", steps=[1, 2, 5, 10])
    axes.set_title(plot.title, fontsize="medium", wrap=True)
    axes.legend(frameon=False, fontsize="small")
    axes.spines[["top", "right"]].set_visible(False)
    return axes
