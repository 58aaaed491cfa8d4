"""`neurosim advise`."""

from pathlib import Path
from typing import Annotated

import typer

import neurosim as ns
from neurosim.cli.fitting import Columns, DateFormat, Encoding, Now, Report, require_ending, table_options
from neurosim.cli.terminal import output, progress_bar, require_new, say
from neurosim.errors import InputError
from neurosim.io.writing import write_new


def advise(
    log: Annotated[Path, typer.Argument(help="Your reviews: a collection or an export of Anki's, or a table.")],
    exam: Annotated[
        str | None, typer.Option(metavar="TIME", help="In so many days, or on that date. The default is in 90 days.")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="Your minutes a day. The default is what going on as now takes.")
    ] = None,
    deck: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this deck and its subdecks. May be repeated.")
    ] = None,
    holiday: Annotated[
        tuple[str, str] | None, typer.Option(metavar="FIRST LAST", help="Take days off: two dates, or days from now.")
    ] = None,
    now: Now = None,
    report: Report = None,
    column: Columns = None,
    date_format: DateFormat = None,
    encoding: Encoding = None,
) -> None:
    """Say how to set Anki for your exam and your minutes a day, and which cards to review today."""
    from neurosim.fitting.advice.printing import advice_report, answer, assumptions, print_cards, print_plans

    require_new({"--report": report})
    require_ending("--report", report, ".html", ".htm")
    with progress_bar("Comparing plans"):
        fitted = ns.fit(log, **table_options(column, date_format, encoding))
        if not isinstance(fitted, ns.ReviewFit):
            raise InputError(f"{log} is a study table. Give a log of your reviews, or see `neurosim fit`.")
        advice = fitted.advise(exam, minutes, deck or None, now, holiday)
    assumed = "; ".join(assumptions(advice, exam, minutes))
    notes = [assumed and f"Assumed: {assumed}.", fitted.caution]
    if report:
        write_new({report: advice_report(advice, fitted.source, notes, now is None).encode()})
    console = output()
    console.print(f"{answer(advice)}\n", style="bold")
    print_plans(advice, notes, now is None, console)
    print_cards(advice, console, most=5)
    for line in filter(None, [advice.search, f"\nWrote {report}." * bool(report)]):
        say(line)
