"""The table of claims as a page, with each section's plots."""

from collections.abc import Mapping, Sequence

import pandas as pd

from neurosim.memo.findings import Plot
from neurosim.memo.plots import draw_panel
from neurosim.memo.printing import NOTATION, TITLE, VERDICTS, marked, tally
from neurosim.reports.console import new_table
from neurosim.reports.page import Page
from neurosim.reports.plots import new_axes


def paper_report(claims: pd.DataFrame, plots: Mapping[str, Sequence[Plot]]) -> str:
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
        page.plots({plot.title: draw_panel(new_axes(managed=False), plot) for plot in plots[str(section)]})
        page.claims([row | {"style": VERDICTS[row["verdict"]][0]} for row in rows.to_dict("records")])
    page.heading("To run it again")
    page.code("neurosim paper --out DIR")
    return page.html()
