"""`neurosim optimize` and `neurosim plan`."""

from pathlib import Path
from typing import Annotated

import typer

import neurosim as ns
from neurosim.cli.fitting import Columns, DateFormat, Encoding, require_ending, table_options
from neurosim.cli.terminal import (
    Seed,
    Settings,
    Source,
    output,
    parse_settings,
    parted,
    progress_bar,
    require_new,
    say,
    scenario_files,
)
from neurosim.io.writing import write_new


def optimize(
    scenario: Source,
    sessions: Annotated[int, typer.Option(help="The number of sessions to place.")],
    exam: Annotated[str, typer.Option(metavar="TIME", help='When the exam is: 60, "8 weeks", or with --start a date.')],
    after: Annotated[
        list[str] | None,
        typer.Option(metavar="TIME", help="A fixed session, such as the lesson at 0, or a date. May be repeated."),
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="DATE", help="The first day for a session: 2027-03-01, or today. Gives dates.")
    ] = None,
    lead: Annotated[str, typer.Option(metavar="TIME", help="The least time from a session to the exam.")] = "1 day",
    min_gap: Annotated[str, typer.Option(metavar="TIME", help="The least time between sessions.")] = "1 day",
    seed: Seed = None,
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a scenario with the best, massed and uniform times.")
    ] = None,
) -> None:
    """Find the times of practice that give the most recall at an exam."""
    from neurosim.planning.optimizing import print_optimum

    require_new({"--out": out})
    loaded = ns.load(scenario, parse_settings(settings or []))
    with progress_bar():
        optimum = ns.optimize(loaded, sessions, exam, lead, min_gap, after=after or (), start=start, seed=seed)
    write_new(files := scenario_files(out, optimum.scenario) if out else {})
    print_optimum(optimum, output())
    if out:
        say(f"\nWrote {', '.join(map(str, files))}. To simulate the three schedules: neurosim run {out}")


def plan(
    slots: Annotated[
        list[str], typer.Option(metavar="TIMES", help="When there is time to review: times or dates, as in 3,10,17.")
    ],
    exam: Annotated[str, typer.Option(metavar="TIME", help='When the exam is: 91, "13 weeks", or a date.')],
    scenario: Annotated[
        str, typer.Argument(metavar="SCENARIO", help="A TOML file, a name from `neurosim list`, or a preset.")
    ] = "facts",
    lessons: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of the items, and the time or date of each lesson.")
    ] = None,
    every: Annotated[
        str | None, typer.Option(metavar="TIME", help="Repeat the slots, as in 7, until the exam.")
    ] = None,
    holiday: Annotated[
        list[str] | None, typer.Option(metavar="FIRST,LAST", help="Days without slots. May be repeated.")
    ] = None,
    per_slot: Annotated[int, typer.Option(help="The most items to review in a slot.")] = 1,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the reviews, as CSV.")] = None,
    seed: Seed = None,
    settings: Settings = None,
    column: Columns = None,
    date_format: DateFormat = None,
    encoding: Encoding = None,
) -> None:
    """Choose which items to review in which slot, for the most recall at an exam."""
    from neurosim.io.spreadsheets import csv_pieces
    from neurosim.planning.review_plan import memory_of, print_plan

    require_new({"--out": out})
    require_ending("--out", out, ".csv")
    loaded = memory_of(scenario, lessons).replace(parse_settings(settings or []))
    times, options = parted(",".join(slots)), table_options(column, date_format, encoding)
    options["holidays"] = list(map(parted, holiday or ()))
    with progress_bar("Planning"):
        best = ns.plan(loaded, lessons, slots=times, exam=exam, per_slot=per_slot, every=every, seed=seed, **options)
    reviews = best.table.astype({"date": str})[["date", "item"]] if "date" in best.table else best.table
    write_new({out: "".join(csv_pieces(reviews)).encode()} if out else {})
    print_plan(best, output())
    if out:
        say(f"\nWrote {out}.")
