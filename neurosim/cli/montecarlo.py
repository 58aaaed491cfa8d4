"""The commands for Monte Carlo questions. Their options are the arguments of the functions of the same names."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import neurosim as ns
from neurosim.cli.terminal import Seed, Settings, Source, Workers, output, parse_settings, progress_bar, require_new
from neurosim.errors import InputError
from neurosim.io.writing import write_new

if TYPE_CHECKING:
    from pandas import DataFrame

Metric = Annotated[str, typer.Argument(help="Such as recall or retained.")]
Level = Annotated[float | None, typer.Option(help="The level, such as 0.5. Give either --below or --above.")]
Time = Annotated[str | None, typer.Option(help='Such as 30 or "1 year". The default is the last probe.')]
Replicates = Annotated[int | None, typer.Option(help="Runs of each schedule, in place of the scenario's.")]
Most = Annotated[int, typer.Option(help="The most replicates to spend on each schedule.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the whole table as CSV.")]


def _show(heading: str, shown: "DataFrame", whole: "DataFrame", out: Path | None) -> None:
    from neurosim.io.spreadsheets import csv_pieces
    from neurosim.reports.console import new_table

    write_new({out: "".join(csv_pieces(whole)).encode()} if out else {})
    table, console = new_table(*map(str, shown.columns)), output()
    for row in shown.itertuples(index=False):
        table.add_row(*(format(cell, ".3g" if isinstance(cell, float) else "") for cell in row))
    console.print(heading, style="bold")
    console.print(table)


def _ask(function: Any, heading: str, options: dict[str, Any], shorten: Callable[["DataFrame"], "DataFrame"]) -> None:
    require_new({"--out": (out := options.pop("out"))})
    scenario = ns.load(options.pop("scenario"), parse_settings(options.pop("settings")))
    with progress_bar() as progress:
        table = function(scenario, **options, progress=progress)
    level = "".join(f"{side} {options[side]:g}" for side in ("below", "above") if options.get(side) is not None)
    when = f"{scenario.time_unit} {table.attrs['time']:g}; seed {table.attrs['seed']}"
    _show(f"{heading.format(options['metric'], level)} {when}", shorten(table), table, out)


def quantiles(
    scenario: Annotated[str, typer.Argument(help="A TOML file, a name from `neurosim list`, or a run folder.")],
    shares: Annotated[list[float] | None, typer.Argument(help="The default is 0.05 0.5 0.95.")] = None,
    replicates: Replicates = None, seed: Seed = None, workers: Workers = None, settings: Settings = None,
    out: Out = None,
) -> None:  # fmt: skip
    """Show how widely single replicates spread."""
    from neurosim.runs.stores import checked_quantiles

    wanted = sorted(set(checked_quantiles(shares or [0.05, 0.5, 0.95])))
    require_new({"--out": out})
    if (stored := (Path(scenario) / "manifest.json").is_file()) and (settings or {replicates, seed} != {None}):
        raise InputError(f"{scenario} holds a finished run. Remove --replicates, --seed and --set.")
    with progress_bar() as progress:
        run: dict[str, Any] = {"replicates": replicates, "seed": seed, "workers": workers, "progress": progress}
        result = ns.read_result(scenario) if stored else ns.run(ns.load(scenario, parse_settings(settings)), **run)
        table = result.quantiles(wanted, progress=progress)
    wide = table.iloc[:: len(wanted), :-2].copy()
    wide[[f"{100 * share:g}%" for share in wanted]] = table["value"].to_numpy().reshape(len(wide), -1)
    last = wide.drop_duplicates([*result.scenario.sweep, "schedule", "metric"], keep="last")
    _show(f"Quantiles at the last probe; seed {result.seed}", last.astype({"time": str}), table, out)


def first_passage(
    scenario: Source, metric: Metric, below: Level = None, above: Level = None,
    start: Annotated[str, typer.Option(help="The time from which to watch.")] = "0", until: Time = None,
    replicates: Replicates = None, seed: Seed = None, workers: Workers = None, settings: Settings = None,
    out: Out = None,
) -> None:  # fmt: skip
    """Find when a metric first crosses a level, in each replicate."""
    _ask(ns.first_passage, "When {} is first {}, up to", dict(locals()), _spread_of_times)


def _spread_of_times(table: "DataFrame") -> "DataFrame":
    times = table["time"].fillna(math.inf).groupby(table["schedule"], sort=False)
    shown = times.agg(crossed=lambda own: f"{(own < math.inf).mean():.1%}")
    for share in (0.05, 0.5, 0.95):
        shown[f"{share:.0%} by"] = times.quantile(share, "higher").map("{:.5g}".format).replace("inf", "later")
    return shown.reset_index()


def probability(
    scenario: Source, metric: Metric, below: Level = None, above: Level = None, time: Time = None,
    precision: Annotated[float, typer.Option(help="How far the interval may reach, as a share of the answer.")] = 0.1,
    max_replicates: Most = 1_000_000, seed: Seed = None, workers: Workers = None, settings: Settings = None,
    out: Out = None,
) -> None:  # fmt: skip
    """Estimate the chance that a metric is past a level, however rare that is."""
    _ask(ns.probability, "The chance that {} is {} at", dict(locals()), lambda table: table)


def sensitivity(
    scenario: Source, metric: Metric, time: Time = None,
    precision: Annotated[float, typer.Option(help="How far the interval of an index may reach.")] = 0.02,
    max_replicates: Most = 1_000_000, seed: Seed = None, workers: Workers = None, settings: Settings = None,
    out: Out = None,
) -> None:  # fmt: skip
    """Find which of the parameters with distributions drive a metric."""
    _ask(ns.sensitivity, "Shares of the variance of expected {} at", dict(locals()), _with_intervals)


def _with_intervals(table: "DataFrame") -> "DataFrame":
    text = "{:.2f} ({:.2f} to {:.2f})".format
    indices = {name: [text(*own) for own in table.filter(like=name).to_numpy()] for name in ("first_order", "total")}
    return table[["schedule", "key"]].assign(**indices)
