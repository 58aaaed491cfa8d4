"""`neurosim fit`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

import neurosim as ns
from neurosim.cli.terminal import output, parse_settings, progress_bar, require_new, say, scenario_files, scenario_text
from neurosim.errors import refusal
from neurosim.io.writing import Contents, write_new

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="ROLE=HEADER", help="Name a column's role, as in item=kanji. May be repeated."),
]
DateFormat = Annotated[
    str | None, typer.Option(metavar="FORMAT", help="How the dates are written, as in %d/%m/%Y, or serial.")
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="The file's encoding, as in cp1251.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a report, as one HTML file.")]


def require_ending(option: str, path: Path | None, *endings: str) -> None:
    if path and path.suffix.lower() not in endings:
        raise refusal(option, str(path), f"should end in {' or '.join(endings)}.")


def table_options(columns: list[str] | None, date_format: str | None, encoding: str | None) -> dict[str, Any]:
    for pair in columns or ():
        if "=" not in pair:
            raise refusal("--column", pair, "should be ROLE=HEADER, such as item=kanji.")
    named = {role.strip(): header.strip() for role, header in (pair.split("=", 1) for pair in columns or ())}
    return {"columns": named, "date_format": date_format, "encoding": encoding}


@contextmanager
def noting(file: Path) -> Iterator[list[str]]:
    """Keep, for a report, what is said on standard error of how the file was read."""
    notes, logger = list[str](), logging.getLogger("neurosim")

    def keep(record: logging.LogRecord) -> bool:
        notes.append(record.getMessage().replace(str(file), file.name))
        return True

    logger.addFilter(keep)
    try:
        yield notes
    finally:
        logger.removeFilter(keep)


def fit(
    data: Annotated[
        Path,
        typer.Argument(help="A study table or a review log: CSV, xlsx, Parquet, - for a pipe, or a file of Anki's."),
    ],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a scenario with the fitted memory.")] = None,
    preset: Annotated[
        str | None, typer.Option(help="Where to start. The default is lab for a study, and flashcards for a log.")
    ] = None,
    free: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="The parameters to fit, as in stability,gain.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Hold a key, as in forgetting.exponent=0.5. May be repeated."),
    ] = None,
    exam: Annotated[
        str | None, typer.Option(metavar="TIME", help="Go on from the log, to an exam in so many days or on that date.")
    ] = None,
    now: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="When to go on from: a date, or today. The default is the last review."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Fit only the reviews from then on. The rest is history.")
    ] = None,
    at_risk: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write each item's chance of recall, now or at the exam, as CSV."),
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the data against the model, as PNG.")] = None,
    report: Report = None,
    column: Columns = None,
    date_format: DateFormat = None,
    encoding: Encoding = None,
) -> None:
    """Fit the model to a study table or to your own reviews, and say how well it predicts."""
    from neurosim.fitting.printing import Forecast, fit_report, print_fit, verdict
    from neurosim.io.spreadsheets import csv_pieces

    require_new({"--out": out, "--at-risk": at_risk, "--plot": plot, "--report": report})
    require_ending("--at-risk", at_risk, ".csv")
    require_ending("--plot", plot, ".png", ".svg", ".pdf")
    require_ending("--report", report, ".html", ".htm")
    names = None if free is None else ",".join(free).replace(",", " ").split()
    with progress_bar("Fitting"), noting(data) as notes:
        changes, layout = parse_settings(settings or []), table_options(column, date_format, encoding)
        fitted = ns.fit(data, cast(Any, preset), names, changes, since=since, **layout)
        for option, value in {"--exam": exam, "--now": now, "--at-risk": at_risk}.items():
            if value is not None and isinstance(fitted, ns.StudyFit):
                problem = f"has no effect: {data} is a study table, and only a review log has a history. Remove it."
                raise refusal(option, str(value), problem)
        forecast = Forecast(fitted, now, exam, bool(report)) if isinstance(fitted, ns.ReviewFit) else None
        _ = verdict(fitted), fitted.estimates  # these take further fits
    # Files come first, so that a reader who quits `less` or pipes into `head` still gets them.
    files: dict[Path, Contents] = {}
    if forecast and at_risk:
        files[at_risk] = "".join(csv_pieces(forecast.items)).encode()
    if plot:
        files[plot] = partial(cast("Figure", fitted.plot().figure).savefig, format=plot.suffix[1:].lower(), dpi=150)
    if report:
        files[report] = fit_report(fitted, forecast, scenario_text(fitted.scenario), notes).encode()
    if out:
        files |= scenario_files(out, (forecast or fitted).scenario)
    write_new(files)
    print_fit(fitted, forecast, output())
    for path in filter(None, (at_risk, plot, report)):
        say(f"\nWrote {path}.")
    if out:
        say(f"\nWrote {out}. Edit its schedules, then: neurosim run {out}")
