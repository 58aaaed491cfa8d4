"""A result as a few lines that a person can read."""

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from neurosim.reports.result import Result
from neurosim.runs.tables import SHARES

_MOST_TIMES = 10


def print_result(result: Result, console: Console) -> None:
    """The console should have markup off, since titles and names are the user's text."""
    scenario, summary = result.scenario, result.summary
    if scenario.title:
        console.print(scenario.title, style="bold")
    console.print(f"{scenario.replicates:,} replicates, seed {result.seed}. Means ± their 95% intervals.")
    times = summary["time"].unique()
    shown = summary[summary["time"].isin(times[_spread_out(len(times))])]
    if summary["schedule"].nunique() == 1:
        console.print(_table(shown, "time", "metric", scenario.time_unit))
    else:
        for metric, rows in shown.groupby("metric", sort=False):
            console.print(f"\n{metric}", style="bold")
            wide = rows["schedule"].nunique() > min(4, rows["time"].nunique())
            console.print(_table(rows, *(("schedule", "time") if wide else ("time", "schedule")), scenario.time_unit))
    if len(times) > _MOST_TIMES:
        console.print(f"\nShown: {shown['time'].nunique()} of {len(times):,} probes. --out DIR stores them all.")
    print_checks(result.checks, console)


def _spread_out(count: int) -> list[int]:
    """Evenly spaced probes, and the last."""
    steps = (digit * 10**power for power in range(7) for digit in (1, 2, 3, 5))
    step = next(step for step in steps if count <= step * (_MOST_TIMES - 1) + 1)
    return [*range(0, count - 1, step), count - 1]


def _table(rows: pd.DataFrame, down: str, across: str, unit: str) -> Table:
    def label(key: str, value: object) -> str:
        return f"{value:.6g}" if key == "time" else str(value)

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(unit if down == "time" else down, justify="right" if down == "time" else "left", overflow="fold")
    for name in rows[across].unique():
        table.add_column(
            f"{unit} {label(across, name)}" if across == "time" else name, justify="right", overflow="fold"
        )
    for name, cells in rows.groupby(down, sort=False):
        figures = cells[["metric", "mean", "ci_low", "ci_high"]].itertuples(index=False)
        table.add_row(label(down, name), *(_figure(*row) for row in figures))
    return table


def _figure(metric: str, mean: float, low: float, high: float) -> str:
    margin = max(mean - low, high - mean)
    if metric in SHARES:
        return f"{mean:.1%} ±{100 * margin:.1f}"
    return f"{mean:.4g} ±{margin:.2g}" if margin > 0 else f"{mean:.4g}"


def print_checks(checks: pd.DataFrame, console: Console) -> None:
    """A line for each claim that was tested, and then one for each reason why others were not."""
    console.print("\nChecks against the theory", style="bold")

    def where(rows: pd.DataFrame) -> str:
        schedules = rows["schedule"].unique()
        return "" if len(schedules) == checks["schedule"].nunique() else f" [{', '.join(schedules[:5])}]"

    tested = checks["verdict"] != "not applicable"
    for (claim, verdict), rows in checks[tested].groupby(["claim", "verdict"], sort=False):
        line, worst = f"  {verdict}: {claim}{where(rows)}", rows.iloc[0]
        if verdict == "violated":
            line += (
                f" ({worst['reason']}; at {worst['time']:g}, {worst['observed']:.6g} against {worst['expected']:.6g})"
            )
        console.print(line, style="green" if verdict == "holds" else "bold red")
    for reason, rows in checks[~tested].groupby("reason", sort=False):
        names = rows["claim"].drop_duplicates()
        names = names if len(names) == 1 else names.str.partition(":")[0].drop_duplicates()
        console.print(f"  not applicable: {', '.join(names)}{where(rows)} ({reason})", style="dim")
