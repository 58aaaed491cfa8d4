"""A fit's tables as a few lines that a person can read."""

import re
from typing import NamedTuple

import pandas as pd

from neurosim.fitting.logs.reading import Log
from neurosim.fitting.parameters import is_duration
from neurosim.io.dates import date_tick
from neurosim.io.durations import DAY
from neurosim.reports.console import Printer, new_table
from neurosim.reports.page import Page

_ADVICE = {
    "not determined": "these data leave it open, so do not read much into its value",
    "on a bound": "the search stopped at its limit, so the model may not suit these data",
}
_MOST_ROWS = 5
_LONG_AGO = 2 * DAY
_BLANKS_AND_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


class Findings(NamedTuple):
    """A study has `residuals`, and a review log a `calibration`."""

    subject: str
    estimates: pd.DataFrame
    scores: pd.DataFrame
    residuals: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    backtest: pd.DataFrame | None = None
    caution: str = ""
    scored: str = ""
    """Which reviews the scores are of."""


def notebook_view(subject: str, parameters: dict[str, float]) -> str:
    """The values alone, since intervals and scores take further fits."""
    page, table = Page(subject), new_table("parameter", "value")
    for name, value in parameters.items():
        table.add_row(_with_unit(name), f"{value:.3g}")
    page.print(table)
    page.print("`estimates` has their intervals, and `scores` says how well they predict.", style="dim")
    return page.html(whole=False)


def one_line(text: object, longest: int = 60) -> str:
    """A card may hold a page of text, and codes that a terminal would obey."""
    line = _BLANKS_AND_CONTROLS.sub(" ", str(text)).strip()
    return line if len(line) <= longest else f"{line[: longest - 3]}..."


def print_age(log: Log, end: int, has_plans: bool, console: Printer) -> None:
    if log.dated and (age := date_tick("now", "today") - end) > _LONG_AGO:
        past = ", so the plans count on reviews on days that are past" * has_plans
        console.print(f"The log ended {age // DAY:,} days ago{past}. For today, add --now today.", style="yellow")


def _with_unit(parameter: str) -> str:
    return parameter + " (days)" * is_duration(parameter)


def answer(findings: Findings) -> str:
    """How well the fit predicts."""
    model, constant = findings.scores[["model", "constant"]].to_numpy()[1]
    if findings.residuals is not None:
        errors = f"root mean square error is {100 * model:.1f} points, against {100 * constant:.1f}"
    else:
        errors = f"log loss is {model:.3f}, against {constant:.3f}"
    scores = _doubt(findings.scores) or f"On held-out rows the model's {errors} for a constant."
    return " ".join(filter(None, [findings.caution, scores, _backtest_in_short(findings.backtest)]))


def _backtest_in_short(tests: pd.DataFrame | None) -> str:
    if tests is None or tests.empty:
        return ""
    miss, held = 100 * (tests["forecast"] - tests["recalled"]).abs().mean(), f"{tests['held'].sum()} of {len(tests)}"
    return f"In backtests its forecast missed by {miss:.1f} points on average, and the 95% range held in {held}."


def _doubt(scores: pd.DataFrame) -> str:
    model, constant = scores[["model", "constant"]].to_numpy()[1]
    verdict = "The model does no better than a constant" if model >= constant else "There is too little to test it"
    return "" if model < constant else f"{verdict} on held-out rows. Do not rely on this fit."


def print_details(findings: Findings, console: Printer) -> None:
    for note in findings.notes:
        console.print(note)
    _print_estimates(findings.estimates, console)
    if findings.residuals is not None:
        _print_scores(findings.scores, "Root mean square error, in points", 100, 1, console)
        _print_residuals(findings.residuals, console)
    if findings.calibration is not None:
        _print_scores(findings.scores, f"Log loss, on {findings.scored}", 1, 3, console)
        _print_calibration(findings.calibration, "held-out" if findings.scores["n"]["held out"] else "fitted", console)
    if findings.backtest is not None and len(findings.backtest):
        _print_backtest(findings.backtest, console)


def _print_backtest(tests: pd.DataFrame, console: Printer) -> None:
    console.print("\nBacktest: the log up to a day forecasts each item's next review", style="bold")
    table = new_table("day", "reviews", "forecast", "95% range", "recalled", "")
    for start, count, forecast, low, high, recalled, held in tests.itertuples(index=False):
        shares = f"{forecast:.1%}", f"{low:.1%} to {high:.1%}", f"{recalled:.1%}"
        day = f"{start:%Y-%m-%d}" if isinstance(start, pd.Timestamp) else f"{start:.6g}"
        table.add_row(day, f"{count:,}", *shares, "" if held else "missed")
    console.print(table)


def _print_calibration(groups: pd.DataFrame, reviews: str, console: Printer) -> None:
    console.print(f"\nCalibration, on the {reviews} reviews", style="bold")
    table = new_table("predicted", "recalled", "95% interval", "reviews", numbers_first=True)
    for row in groups.to_dict("records"):
        table.add_row(*"{predicted:.1%}|{recall:.1%}|{ci_low:.1%} to {ci_high:.1%}|{n:,}".format_map(row).split("|"))
    console.print(table)


def _print_estimates(estimates: pd.DataFrame, console: Printer) -> None:
    table = new_table("parameter", "value", "95% interval", "")
    for name, value, low, high, status in estimates.itertuples():
        interval = "" if status == "fixed" else f"{low:.3g} to {high:.3g}"
        table.add_row(_with_unit(name), f"{value:.3g}", interval, status.replace("fitted", ""))
    console.print()
    console.print(table)
    for status, advice in _ADVICE.items():
        if (estimates["status"] == status).any():
            console.print(f"{status.capitalize()}: {advice}.", style="yellow")


def _print_scores(scores: pd.DataFrame, title: str, scale: int, decimals: int, console: Printer) -> None:
    console.print(f"\n{title} (lower is better)", style="bold")
    table = new_table("", "rows", "model", "a constant")
    for name, count, *errors in scores.dropna().itertuples():
        table.add_row(name, f"{count:,}", *(f"{scale * error:.{decimals}f}" for error in errors))
    console.print(table)
    if doubt := _doubt(scores):
        console.print(doubt, style="yellow")


def _print_residuals(rows: pd.DataFrame, console: Printer) -> None:
    console.print("\nThe largest residuals", style="bold")
    named = [name for name in ("experiment", "practices") if name in rows]
    table = new_table(*named, "practice days", "test day", "recall", "predicted", "points")
    for row in rows.sort_values("residual", key=abs, ascending=False).head(_MOST_ROWS).to_dict("records"):
        shares = f"{row['recall']:.1%}", f"{row['predicted']:.1%}", f"{100 * row['residual']:+.1f}"
        table.add_row(*(str(row[name]) for name in named), row["practice_days"], f"{row['test_day']:.4g}", *shares)
    console.print(table)
