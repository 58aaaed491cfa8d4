"""A result as a few lines that a person can read."""

from typing import Literal, Protocol

import pandas as pd
from rich.table import Table

from neurosim.reports.console import Printer, new_table
from neurosim.reports.leaderboard import Leaderboard
from neurosim.reports.ranges import recall_ranges
from neurosim.reports.wording import difference, spread_out, written
from neurosim.runs.collect import Precision
from neurosim.runs.tables import COSTS, SHARES
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.sweep import as_text, described

_MOST_TIMES_DOWN, MOST_TIMES_ACROSS = 13, 6
_MOST_LINES = 40
_SLIGHT_COST = 0.01  # as a share of the cost: enough replicates make any difference significant


class FinishedRun(Protocol):
    """What printouts and pages read of a run's result."""

    scenario: Scenario
    precision: Precision | None
    _leaderboard: Leaderboard

    @property
    def summary(self) -> pd.DataFrame: ...

    @property
    def checks(self) -> pd.DataFrame: ...

    def summary_by(self, level: Literal["layer", "item"]) -> pd.DataFrame: ...


def print_result(result: FinishedRun, console: Printer, stored: bool = False) -> None:
    scenario, rest = result.scenario, "summary.csv has them all." if stored else "--out DIR stores them all."
    if scenario.title:
        console.print(scenario.title, style="bold")
    print_size(result, console)
    if scenario.sweep:
        print_sweep(result, console, rest)
    else:
        if len(scenario.schedules) > 1:
            console.print(f"\n{answer(result)}", style="bold")
            console.print(ranking_table(result))
        print_ranges(result, console)
        print_over_time(result, console, rest)
    print_checks(result.checks, console)


def print_ranges(result: FinishedRun, console: Printer) -> None:
    """If the run goes on from someone's history, then what they want to know is where they alone may land."""
    scenario, leaderboard = result.scenario, result._leaderboard
    if not getattr(scenario.network, "history", None) or leaderboard.metric != "recall" or scenario.replicates < 2:
        return
    ranges = recall_ranges(leaderboard)
    table = new_table("schedule", "recall", "95% range", *["points from the best", "95% range"] * (len(ranges) > 1))
    for place, (name, recall, low, high, *gaps) in enumerate(ranges.itertuples()):
        points, least, most = (f"{100 * gap:+.1f}" for gap in gaps)
        behind = [points, f"{least} to {most}"] if place else []
        table.add_row(name, f"{recall:.1%}", f"{low:.1%} to {high:.1%}", *behind)
    console.print("\nWhere one person may land, at the last probe", style="bold")
    console.print(table)
    console.print("These ranges hold 95% of replicates. A ± is only the simulation's error in a mean.", style="dim")


def print_size(result: FinishedRun, console: Printer) -> None:
    scenario = result.scenario
    cells = f"{len(result._leaderboard.study.labels):,} cells" if scenario.sweep else ""
    if result._leaderboard.is_exact:
        console.print(f"{cells}{'. ' * bool(cells)}Exact values: the run is deterministic.")
        return
    plural = "s" if scenario.replicates > 1 else ""
    size = "" if "replicates" in scenario.sweep else f"{scenario.replicates:,} replicate{plural}"
    seed = "" if "seed" in scenario.sweep else f", seed {scenario.seed}"
    console.print(f"{' of '.join(filter(None, [cells, size]))}{seed}. Means ± their 95% intervals.")
    if result.precision:
        console.print(_precision(result.precision), style="" if result.precision.reached else "bold yellow")


def print_sweep(result: FinishedRun, console: Printer, rest: str) -> None:
    """A line for each schedule in each cell, at its last probe."""
    keys, summary = list(result.scenario.sweep), result.summary
    ends = summary.groupby(keys)["time"].transform("max")
    last = _with_peak_backlog(summary[summary["time"] == ends], summary, keys)
    numbers, cells = last.groupby(keys, sort=False).ngroup(), len(result._leaderboard.study.labels)
    chosen = spread_out(cells, max(2, _MOST_LINES // last["schedule"].nunique()))
    one_time = last["time"].nunique() == 1 and "time_unit" not in keys
    if one_time:
        console.print(f"\nAt {result.scenario.time_unit} {last['time'].iloc[0]:.6g}", style="bold")
    names = [*keys, *(["schedule"] if last["schedule"].nunique() > 1 else []), *([] if one_time else ["time"])]
    metrics = last["metric"].unique()
    table = new_table(*names, *map(_header, metrics), numbers_first=True)
    before: object = None
    for labels, rows in written(last[numbers.isin(chosen)]).groupby(names, sort=False):
        repeated = len(keys) if labels[: len(keys)] == before else 0
        texts = [""] * repeated + list(map(as_text, labels[repeated:]))
        table.add_row(*texts, *rows.set_index("metric")["text"].reindex(metrics, fill_value=""))
        before = labels[: len(keys)]
    console.print(table)
    shown = f"{len(chosen)} of {cells:,} cells, at the last probe" if len(chosen) < cells else "the last probe"
    console.print(f"Shown: {shown}. {rest}", style="dim")


def _header(metric: str) -> str:
    return f"peak {metric}" if metric == "backlog" else metric


def _with_peak_backlog(last: pd.DataFrame, summary: pd.DataFrame, swept: list[str]) -> pd.DataFrame:
    """The rows of the last probe, but with the backlog at its peak: it has often cleared by the end."""
    backlogs, figures = summary[summary["metric"] == "backlog"], ["mean", "ci_low", "ci_high"]
    peaks = backlogs.loc[backlogs.groupby([*swept, "schedule"], sort=False)["mean"].idxmax()]
    last = last.copy()
    last.loc[last["metric"] == "backlog", figures] = peaks[figures].to_numpy()
    return last


def print_over_time(result: FinishedRun, console: Printer, rest: str) -> None:
    scenario, summary, unit = result.scenario, result.summary, result.scenario.time_unit
    times, metric, several = summary["time"].unique(), summary["metric"].iloc[0], len(scenario.schedules) > 1
    times_across = len(scenario.schedules) > min(5, len(times))
    chosen = times[spread_out(len(times), MOST_TIMES_ACROSS if times_across else _MOST_TIMES_DOWN)]
    shown = summary[summary["time"].isin(chosen)]
    if not several:
        console.print(_table(shown, "time", "metric", unit))
    if several and len(times) > 1:
        console.print(f"\n{metric.capitalize()} over time", style="bold")
        down, across = ("schedule", "time") if times_across else ("time", "schedule")
        console.print(_table(shown[shown["metric"] == metric], down, across, unit))
    if len(chosen) < len(times):
        console.print(f"Shown: {len(chosen)} of {len(times):,} probes. {rest}", style="dim")


def _precision(precision: Precision) -> str:
    scale, points = (100, " points") if precision.metric in SHARES else (1, "")
    asked = f"±{scale * precision.asked:g}{points} of {precision.metric}"
    if precision.reached:
        return f"Precision reached: every mean and difference is within {asked}."
    if precision.widest == float("inf"):
        return f"Precision not reached: no replicate differed in {precision.metric}, so it has no interval."
    widest = f"±{scale * precision.widest:.3g}"
    return f"Precision not reached: the widest interval is {widest}, not {asked}. Raise max_replicates."


def ranking_table(result: FinishedRun, most: int | None = None) -> Table:
    """The schedules at the last probe, best first, each compared with the best."""
    leaderboard, summary = result._leaderboard, result.summary
    metric, last = leaderboard.metric, summary[summary["time"] == summary["time"].max()]
    ranked = leaderboard.at_the_end()["schedule"].tolist()[:most]
    rest = sorted(last["metric"].unique()[1:], key=lambda name: name not in COSTS)
    table = new_table("schedule", metric, "paired difference", *map(_header, rest))
    last = _with_peak_backlog(last, summary, []) if "backlog" in rest else last
    figures = written(last).set_index(["schedule", "metric"])["text"].to_dict()
    for name in ranked:
        gap = "" if name == ranked[0] else difference(metric, *leaderboard.gap((0, name), (0, ranked[0]))[-1])
        table.add_row(name, figures[name, metric], gap, *(figures[name, other] for other in rest))
    return table


def answer(result: FinishedRun) -> str:
    """What a run found at its last probe, in one sentence."""
    scenario, metric, rows = result.scenario, result._leaderboard.metric, written(result._leaderboard.at_the_end())
    best, worst = rows.iloc[0], rows.iloc[-1]
    if scenario.sweep:
        keys = [*(["schedule"] if rows["schedule"].nunique() > 1 else []), *scenario.sweep]
        first, last = (f"{row['text']} ({described({key: row[key] for key in keys})})" for row in (best, worst))
        if best["mean"] == worst["mean"]:
            return f"At the last probe, {metric} is {best['text']} in every cell."
        return f"At the last probe, {metric} ranges from {first} to {last}."
    found = _lead(result, *rows["schedule"].iloc[:2]) if len(rows) > 1 else f"{metric} is {best['text']}"
    return f"At {scenario.time_unit} {best['time']:.6g}, {found}."


def _lead(result: FinishedRun, best: str, second: str) -> str:
    metric, (gap, low, high) = result._leaderboard.metric, result._leaderboard.gap((0, second), (0, best))[-1]
    if low == high == 0:
        return f"{best} and {second} have the same {metric}"
    if not (low > 0 or high < 0):
        return f"this run cannot tell {best} from {second} by {metric}"
    size = difference(metric, gap, low, high)[1:] + (" points" if metric in SHARES else "")
    lead = f"{best} has {size} {'less' if gap > 0 else 'more'} {metric} than {second}"
    costs = result.summary[result.summary["metric"] == "practices"].groupby("schedule")["mean"].last()
    if costs.empty or metric == "practices":
        return lead
    extra = round(costs[best] - costs[second], 9)
    if not extra:
        return f"{lead}, at equal cost"
    _, low, high = result._leaderboard.gap((0, best), (0, second), "practices")[-1]
    if low <= 0 <= high or abs(extra) < _SLIGHT_COST * costs[best]:
        return f"{lead}, at about equal cost"
    return f"{lead}, with {abs(extra):.3g} {'more' if extra > 0 else 'fewer'} practices an item"


def _table(rows: pd.DataFrame, down: str, across: str, unit: str) -> Table:
    headers = [f"{unit} {name:.6g}" if across == "time" else name for name in rows[across].unique()]
    table = new_table(unit if down == "time" else down, *headers, numbers_first=down == "time")
    for name, cells in written(rows).groupby(down, sort=False):
        table.add_row(f"{name:.6g}" if down == "time" else str(name), *cells["text"])
    return table


def print_checks(checks: pd.DataFrame, console: Printer) -> None:
    """A line for each claim that was tested, and then one for each reason why others were not."""
    console.print("\nChecks against the theory", style="bold")
    swept = list(checks.columns[: list(checks.columns).index("claim")])

    def where(rows: pd.DataFrame) -> str:
        schedules = rows["schedule"].unique()
        named = "" if len(schedules) == checks["schedule"].nunique() else f" [{', '.join(schedules[:5])}]"
        some, every = (len(table[swept].drop_duplicates()) for table in (rows, checks))
        return f"{named} in {some:,} of {every:,} cells" if swept and some < every else named

    tested = checks["verdict"] != "not applicable"
    for (claim, verdict), rows in checks[tested].groupby(["claim", "verdict"], sort=False):
        line, worst = f"  {verdict}: {claim}{where(rows)}", rows.iloc[0]
        if verdict == "violated":
            line += " ({reason}; at {time:g}, {observed:.6g} against {expected:.6g})".format_map(worst)
            line += f", first with {described({key: worst[key] for key in swept})}" if swept else ""
        console.print(line, style="green" if verdict == "holds" else "bold red")
    for reason, rows in checks[~tested].groupby("reason", sort=False):
        names = rows["claim"].drop_duplicates()
        names = names if len(names) == 1 else names.str.partition(":")[0].drop_duplicates()
        console.print(f"  not applicable: {', '.join(names)}{where(rows)} ({reason})", style="dim")
