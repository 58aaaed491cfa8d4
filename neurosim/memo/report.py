"""The files of `paper --out`: the table of claims, a page with it and the plots, and a picture of each section."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurosim.io.spreadsheets import csv_pieces
from neurosim.io.writing import Contents
from neurosim.memo.notes import Notes, Plot
from neurosim.memo.printing import NOTATION, TITLE, VERDICTS, marked, tally
from neurosim.reports.console import new_table
from neurosim.reports.page import Page
from neurosim.reports.plots import new_axes, new_figure

_MOST_COLUMNS = 3
_STYLES: dict[str, dict[str, Any]] = {
    "line": {},
    "dots": {"marker": "o", "markersize": 4, "linestyle": ""},
    "steps": {"drawstyle": "steps-post"},
    "theory": {"color": "0.3", "linewidth": 1, "zorder": 1},
}


def report_files(claims: pd.DataFrame, notes: Mapping[str, Notes]) -> dict[str, Contents]:
    table = "".join(csv_pieces(claims.drop(columns="values"))).encode("utf-8-sig")  # Excel needs the mark
    files: dict[str, Contents] = {"claims.csv": table, "report.html": _page(claims, notes).encode()}
    for section, own in notes.items():
        name = f"{section.lower().replace(' ', '-')}.png"
        files[name] = partial(draw(section, own.plots).savefig, format="png", dpi=130)
    return files


def _page(claims: pd.DataFrame, notes: Mapping[str, Notes]) -> str:
    page, counts = Page(TITLE), tally(claims)
    verdicts = ", ".join(f"{count} “{name}”" for name, (count, _) in counts.items())
    page.answer(f"Verdicts on {(claims['source'] == 'memo').sum()} claims of the memo: {verdicts}.")
    legend = new_table("verdict", "the memo's", "ours (+)", "meaning")
    legend.columns[-1].justify = "left"
    for verdict, both in counts.items():
        legend.add_row(verdict, *map(str, both), VERDICTS[verdict][1])
    page.print(legend)
    page.print(f"{NOTATION} Simulations are drawn in colour, and formulas in grey.", style="dim")
    for section, rows in marked(claims).groupby("section", sort=False):
        page.heading(str(section))
        page.plots({plot.title: _draw_panel(new_axes(managed=False), plot) for plot in notes[str(section)].plots})
        page.claims([row | {"style": VERDICTS[row["verdict"]][0]} for row in rows.to_dict("records")])
    page.heading("To run it again")
    page.code("neurosim paper --out DIR")
    return page.html()


def draw(section: str, plots: Sequence[Plot]) -> Figure:
    """Simulations are in colour, and formulas in grey."""
    columns = min(len(plots), _MOST_COLUMNS)
    rows = -(-len(plots) // columns)
    figure = new_figure(managed=False, width=5 * columns, height=3.8 * rows + 0.3)
    figure.suptitle(section, fontweight="bold")
    for number, plot in enumerate(plots, 1):
        _draw_panel(figure.add_subplot(rows, columns, number), plot)
    return figure


def _draw_panel(axes: Axes, plot: Plot) -> Axes:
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
