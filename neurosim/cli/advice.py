"""`neurosim advise`."""

from pathlib import Path
from typing import Annotated

import typer

import neurosim as ns
from neurosim.cli.fitting import Columns, DateFormat, Encoding, Report, noting, require_ending, table_options
from neurosim.cli.terminal import output, parted, progress_bar, require_new, say
from neurosim.errors import InputError
from neurosim.io.writing import write_new


def advise(
    log: Annotated[Path, typer.Argument(help="Your reviews: a collection or an export of Anki's, or a table.")],
    exam: Annotated[
        str | None, typer.Option(metavar="TIME", help="In so many days, or on that date. The default is in 90 days.")
    ] = None,
    minutes: Annotated[
        str | None, typer.Option(metavar="M", help="Your minutes a day. The default is what going on as now takes.")
    ] = None,
    deck: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this deck and its subdecks. May be repeated.")
    ] = None,
    holiday: Annotated[
        str | None, typer.Option(metavar="FIRST,LAST", help="Take days off: two dates, or days from now.")
    ] = None,
    now: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="When to start: by default the last review, or today for a dated exam."),
    ] = None,
    report: Report = None,
    column: Columns = None,
    date_format: DateFormat = None,
    encoding: Encoding = None,
) -> None:
    """Say how to set Anki for your exam and your minutes a day, and which cards to review today."""
    from neurosim.io.durations import TICKS, ticks
    from neurosim.scenario.settings import checked

    require_new({"--report": report})
    require_ending("--report", report, ".html", ".htm")
    budget = None if minutes is None else checked("--minutes", minutes, ticks, "minute") / TICKS["minute"]
    with progress_bar("Comparing plans"), noting(log) as readings:
        fitted = ns.fit(log, **table_options(column, date_format, encoding))
        if not isinstance(fitted, ns.ReviewFit):
            raise InputError(f"{log} is a study table. Give a log of your reviews, or see `neurosim fit`.")
        advice = fitted.advise(exam, budget, deck or None, now, None if holiday is None else parted(holiday))
    assumed = "; ".join(advice._assumptions(exam, minutes))
    notes = [assumed and f"Assumed: {assumed}.", fitted.caution]
    if report:
        from neurosim.reports.page import Page

        advice._print(page := Page(f"Advice from {fitted.source}"), notes + readings, as_page=True)
        if advice.search:
            page.code(advice.search)
        write_new({report: page.html().encode()})
    advice._print(output(), notes)
    for line in filter(None, [advice.search, f"\nWrote {report}." * bool(report)]):
        say(line)
