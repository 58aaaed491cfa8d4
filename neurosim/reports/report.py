"""A run as a page: the answer, the plots, the paired comparisons, the checks and the scenario."""

import numpy as np

from neurosim.reports import printing
from neurosim.reports.charts import Chart
from neurosim.reports.console import new_table
from neurosim.reports.leaderboard import Leaderboard
from neurosim.reports.page import Page
from neurosim.reports.printing import FinishedRun
from neurosim.reports.wording import difference, spread_out
from neurosim.runs.blocks import Series
from neurosim.runs.tables import COSTS, SHARES
from neurosim.scenario.sweep import described

_MOST_RANKED = 20
_MOST_DRAWN = 10  # as many as there are colours
_MOST_PAIRS = 12
_MOST_PLOTS = 2


def run_report(result: FinishedRun, scenario: str) -> str:
    """`scenario` is the text of its file."""
    page = Page(result.scenario.title or "A run of neurosim")
    add_run(page, result, "summary.csv has them all.")
    page.heading("The scenario")
    page.print("To run it again: neurosim run scenario.toml", style="dim")
    page.code(scenario)
    return page.html()


def notebook_view(result: FinishedRun) -> str:
    page = Page(result.scenario.title)
    _add_findings(page, result, "`summary` has them all.", plots=1)
    return page.html(whole=False)


def add_run(page: Page, result: FinishedRun, rest: str) -> None:
    """`rest` says where the figures are that the page leaves out."""
    _add_findings(page, result, rest, _MOST_PLOTS)
    if result.scenario.sweep:
        _add_pairs_of_a_sweep(page, result._leaderboard)
    elif len(result.scenario.schedules) > 1:
        _add_pairs_over_time(page, result)
    if "layer" in result.scenario.probes.by and not result.scenario.sweep:
        _add_layers(page, result)
    printing.print_checks(result.checks, page)


def _add_layers(page: Page, result: FinishedRun) -> None:
    """The first metric that layers have, under the best schedule."""
    rows, best = result.summary_by("layer"), result._leaderboard.at_the_end()["schedule"].iloc[0]
    if 1 < rows["layer"].nunique() <= _MOST_DRAWN:
        page.heading(f"By layer, under {best}" if result.scenario.schedules else "By layer")
        page.chart(Chart(rows[rows["schedule"] == best], result._leaderboard.study))


def _add_findings(page: Page, result: FinishedRun, rest: str, plots: int) -> None:
    page.answer(printing.answer(result))
    printing.print_size(result, page)
    if not result._leaderboard.is_exact:
        page.print("A ± is the simulation's sampling error only, not the doubt about the model.", style="dim")
    if result.scenario.sweep:
        _add_plots(page, result, most=1)  # before the table, which is long
        printing.print_sweep(result, page, rest)
        return
    if (count := len(result.scenario.schedules)) > 1:
        page.print(printing.ranking_table(result, _MOST_RANKED))
        if count > _MOST_RANKED:
            page.print(f"Shown: the best {_MOST_RANKED} of {count:,} schedules. {rest}", style="dim")
    else:
        printing.print_over_time(result, page, rest)
    printing.print_ranges(result, page)
    _add_plots(page, result, plots)


def _add_plots(page: Page, result: FinishedRun, most: int) -> None:
    """The first metric with its costs, and then the next ones."""
    summary, leaderboard = result.summary, result._leaderboard
    if crowded := len(leaderboard.study.schedule_names) > _MOST_DRAWN:
        summary = summary[summary["schedule"].isin(leaderboard.at_the_end()["schedule"].unique()[:_MOST_DRAWN])]
    first, *others = summary["metric"].unique()
    for metric in [first, *(name for name in others if name not in COSTS)][:most]:
        rows = summary if metric == first else summary[summary["metric"] == metric]
        page.chart(Chart(rows, leaderboard.study, metric))
    if crowded:
        page.print(f"Drawn: the best {_MOST_DRAWN} schedules.", style="dim")


def _start_pairs(page: Page, leaderboard: Leaderboard, what: str) -> None:
    page.heading("Paired comparisons")
    points = ", in points" if leaderboard.metric in SHARES else ""
    how = "" if leaderboard.is_exact else " All ran on the same draws, so their replicates are compared in pairs."
    page.print(f"Differences in {leaderboard.metric}{points}: {what}.{how}")


def _add_pairs_over_time(page: Page, result: FinishedRun) -> None:
    leaderboard, times = result._leaderboard, result.summary["time"].unique()
    best, *others = leaderboard.at_the_end()["schedule"]
    chosen = spread_out(len(times), printing.MOST_TIMES_ACROSS)
    _start_pairs(page, leaderboard, f"each schedule minus {best}")
    table = new_table("schedule", *(f"{result.scenario.time_unit} {time:.6g}" for time in times[chosen]))
    for name in others[: _MOST_RANKED - 1]:
        gaps = leaderboard.gap((0, name), (0, best))[chosen]
        table.add_row(name, *(difference(leaderboard.metric, *gap) for gap in gaps))
    page.print(table)


def _add_pairs_of_a_sweep(page: Page, leaderboard: Leaderboard) -> None:
    """In some cells, the best schedule against the next. A cell with one schedule is compared with the first cell."""
    study, pairs = leaderboard.study, list[tuple[Series, Series]]()
    cells = spread_out(len(study.labels), _MOST_PAIRS)
    for cell in cells:
        ranked = [(cell, name) for name in leaderboard.at_the_end(cell)["schedule"]]
        if len(ranked) > 1:
            pairs.append((ranked[0], ranked[1]))
        elif cell and ranked and np.array_equal(study.probes(cell), study.probes(0)):
            pairs.append((ranked[0], (0, study.schedules[0][0])))
    if not pairs:
        return
    within = [first[0] == second[0] for first, second in pairs]
    what = ["the best schedule minus the next"] * any(within)
    what += [f"a cell with one schedule minus that with {described(study.labels[0])}"] * (not all(within))
    _start_pairs(page, leaderboard, f"at the last probe, {', or '.join(what)}")
    table = new_table("cell", *["schedules"] * any(within), "paired difference")
    for (first, second), in_one_cell in zip(pairs, within, strict=True):
        names = [f"{first[1]} − {second[1]}" * in_one_cell] * any(within)
        gap = difference(leaderboard.metric, *leaderboard.gap(first, second)[-1])
        table.add_row(described(study.labels[first[0]]), *names, gap)
    page.print(table)
    if len(cells) < len(study.labels):
        page.print(f"Shown: {len(cells)} of {len(study.labels):,} cells. `compare` gives any pair.", style="dim")
