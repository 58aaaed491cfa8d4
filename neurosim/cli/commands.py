"""The commands. Each imports the simulator only once it runs, which keeps `--help` quick."""

import io
import sys
import tomllib
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

import neurosim as ns
from neurosim.catalogue import bundled_scenarios
from neurosim.cli.advice import advise
from neurosim.cli.fitting import fit
from neurosim.cli.montecarlo import Replicates, first_passage, probability, quantiles, sensitivity
from neurosim.cli.planning import optimize, plan
from neurosim.cli.terminal import Seed, Settings, Source, Workers, output, parse_settings, progress_bar, say
from neurosim.errors import InputError, printable, refusal, suggest
from neurosim.io.writing import write_new

app = typer.Typer(
    help="Simulate forgetting and practice. Start with: neurosim run spacing",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command("list")
def list_scenarios() -> None:
    """List the bundled scenarios."""
    scenarios = bundled_scenarios()
    for name, path in scenarios.items():
        print(f"{name:{max(map(len, scenarios))}}  {tomllib.loads(path.read_text(encoding='utf-8'))['title']}")


@app.command()
def init(
    name: Annotated[str, typer.Argument(help="A name from `neurosim list`.")],
    path: Annotated[Path | None, typer.Argument(help="The file to write. The default is NAME.toml.")] = None,
) -> None:
    """Copy a bundled scenario, with its comments, to edit as your own."""
    scenarios = bundled_scenarios()
    if name not in scenarios:
        raise refusal("NAME", name, f"is not a bundled scenario. {suggest(name, scenarios)}")
    source = scenarios[name]
    target = path / source.name if path and path.is_dir() else path or Path(source.name)
    copies = {target: source} | {target.with_name(data.name): data for data in source.parent.glob(f"{name}-*")}
    for copy, original in copies.items():
        if copy.exists() and (copy == target or copy.read_bytes() != original.read_bytes()):
            raise InputError(f"{copy} already exists. Move it, or name another file: neurosim init {name} mine.toml")
    write_new({copy: original.read_bytes() for copy, original in copies.items() if not copy.exists()})
    say(f"Wrote {', '.join(map(str, copies))}. Edit the scenario, then: neurosim run {target}")


@app.command()
def run(
    scenario: Source,
    replicates: Replicates = None,
    precision: Annotated[
        float | None,
        typer.Option(help="In place of --replicates: run until the first metric is known to ± this, such as 0.005."),
    ] = None,
    max_replicates: Annotated[
        int | None, typer.Option(help="The limit for --precision. The default is 100,000.")
    ] = None,
    seed: Seed = None,
    workers: Workers = None,
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Store the run in a folder, or resume or extend the one there.")
    ] = None,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster whose scheduler is there.")
    ] = None,
) -> None:
    """Simulate a scenario, print its results and check them against the theory."""
    from neurosim.reports.printing import print_result

    # All changes at once, since each `replace` would check every cell of a sweep again.
    options = {"replicates": replicates, "precision": precision, "max_replicates": max_replicates, "seed": seed}
    changes = parse_settings(settings) | {key: value for key, value in options.items() if value is not None}
    loaded = ns.load(scenario, changes)
    if dask is not None:
        from neurosim.runs.cluster import connect  # Dask is an extra
    with nullcontext() if dask is None else connect(dask) as executor, progress_bar() as progress:
        result = ns.run(loaded, workers=workers, out=out, executor=executor, progress=progress)
    print_result(result, output(), stored=bool(out))
    if out:
        say(f"\nStored in {out}; the report is {out / 'report.html'}.")
    raise typer.Exit(int((result.checks["verdict"] == "violated").any()))


for command in (optimize, plan, fit, advise, quantiles, first_passage, probability, sensitivity):
    app.command()(command)


@app.command()
def replay(
    scenario: Source,
    replicate: Annotated[int, typer.Option(help="The replicate's number, from 0.")] = 0,
    schedule: Annotated[str | None, typer.Option(help="The schedule's name. The default is the first.")] = None,
    seed: Seed = None,
    settings: Settings = None,
) -> None:
    """Print one replicate's events, neuron by neuron. Redirect it to a file to get them all, as CSV."""
    from neurosim.io.spreadsheets import csv_pieces

    loaded = ns.load(scenario, parse_settings(settings))
    with progress_bar():
        events = ns.replay(loaded, replicate, schedule, seed)
    if sys.stdout.isatty():
        say(events.to_string(index=False, max_rows=40))
        name = schedule or next(iter(loaded.schedules), "none")
        say(f"\n{len(events):,} events of {name}. Add > events.csv for all.")
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # like every CSV file of ours, whatever the locale
        sys.stdout.writelines(map(printable, csv_pieces(events)))  # a pipe often ends at a terminal


@app.command()
def paper(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Store a report, the table and its plots in a new folder.")
    ] = None,
) -> None:
    """Put each claim of CBMM Memo 071 to simulation, and print its verdict."""
    from neurosim.memo.printing import print_claims

    with progress_bar() as progress:
        claims = ns.paper(out, progress=progress)
    print_claims(claims, output())
    if out:
        say(f"\nStored in {out}; the report is {out / 'report.html'}.")
    raise typer.Exit(int((claims["verdict"] == "violated").any()))
