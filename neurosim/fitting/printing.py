"""A fit's tables as a few lines that a person can read."""

import pandas as pd

from neurosim.fitting.fits import Fit, StudyFit
from neurosim.fitting.going_on import when
from neurosim.fitting.logs.reading import in_words
from neurosim.fitting.parameters import with_unit
from neurosim.fitting.review_fit import ReviewFit
from neurosim.reports.console import Printer, new_table, one_line

_ADVICE = {
    "not determined": "these data leave it open, so do not read much into its value",
    "on a bound": "the search stopped at its limit, so the model may not suit these data",
}
_MOST_RESIDUALS = 5


def answer(fitted: Fit) -> str:
    """How well the fit predicts."""
    model, constant = fitted.scores[["model", "constant"]].to_numpy()[1]
    errors = f"root mean square error is {100 * model:.1f} points, against {100 * constant:.1f}"
    caution = backtest = ""
    if isinstance(fitted, ReviewFit):
        errors, caution = f"log loss is {model:.3f}, against {constant:.3f}", fitted.caution
        if len(tests := fitted.backtest):
            miss = 100 * (tests["forecast"] - tests["recalled"]).abs().mean()
            backtest = f"In backtests its forecast missed by {miss:.1f} points on average, "
            backtest += f"and the 95% range held in {tests['held'].sum()} of {len(tests)}."
    scores = _doubt(fitted.scores) or f"On held-out rows the model's {errors} for a constant."
    return f"{caution} {scores} {backtest}".strip()


def _doubt(scores: pd.DataFrame) -> str:
    model, constant = scores[["model", "constant"]].to_numpy()[1]
    verdict = "The model does no better than a constant" if model >= constant else "There is too little to test it"
    return "" if model < constant else f"{verdict} on held-out rows. Do not rely on this fit."


def print_details(fitted: StudyFit | ReviewFit, console: Printer) -> None:
    if isinstance(fitted, StudyFit):
        _print_study(fitted, console)
    else:
        _print_log(fitted, console)


def _print_study(fitted: StudyFit, console: Printer) -> None:
    if len(fitted.experiments) > 1:
        errors = ", ".join(f"{name} {100 * error:.1f}" for name, error in fitted.experiments["rmse"].items())
        console.print(
            f"Root mean square error by experiment, in points: {errors}. A scenario takes the first's values."
        )
    _print_estimates(fitted.estimates, console)
    _print_scores(fitted.scores, "Root mean square error, in points", 100, 1, console)
    console.print("\nThe largest residuals", style="bold")
    rows = fitted.residuals.sort_values("residual", key=abs, ascending=False).head(_MOST_RESIDUALS)
    named = [name for name in ("experiment", "condition", "practices") if name in rows]
    table = new_table(*named, "practice days", "test day", "recall", "predicted", "points")
    for row in rows.to_dict("records"):
        shares = f"{row['recall']:.1%}", f"{row['predicted']:.1%}", f"{100 * row['residual']:+.1f}"
        table.add_row(*(one_line(row[name]) for name in named), row["practice_days"], f"{row['test_day']:.4g}", *shares)
    console.print(table)


def _print_log(fitted: ReviewFit, console: Printer) -> None:
    log, held_out = fitted._log, bool(fitted.scores["n"]["held out"])
    if fitted.dropped:
        console.print(f"Rows dropped: {in_words(fitted.dropped)}.")
    if earlier := len(log.logged) - fitted.counts["reviews"]:
        console.print(f"Kept as history, but not fitted: {earlier:,} reviews before {when(log, log.logged.since)}.")
    if log.old.any():
        console.print(f"Items that were learned before the log begins, and are given a usual past: {log.old.sum():,}.")
    _print_estimates(fitted.estimates, console)
    scored = "every answer" if "learners" in fitted.counts else "reviews 6 hours or more after the item's last"
    _print_scores(fitted.scores, f"Log loss, on {scored}", 1, 3, console)
    console.print(f"\nCalibration, on the {'held-out' if held_out else 'fitted'} reviews", style="bold")
    table = new_table("predicted", "recalled", "95% interval", "reviews", numbers_first=True)
    for row in fitted.calibration(held_out).to_dict("records"):
        table.add_row(*"{predicted:.1%}|{recall:.1%}|{ci_low:.1%} to {ci_high:.1%}|{n:,}".format_map(row).split("|"))
    console.print(table)
    if len(fitted.backtest):
        console.print("\nBacktest: the log up to a day forecasts each item's next review", style="bold")
        table = new_table("day", "reviews", "forecast", "95% range", "recalled", "")
        for start, count, forecast, low, high, recalled, held in fitted.backtest.itertuples(index=False):
            shares = f"{forecast:.1%}", f"{low:.1%} to {high:.1%}", f"{recalled:.1%}"
            day = f"{start:%Y-%m-%d}" if log.dated else f"{start:.6g}"
            table.add_row(day, f"{count:,}", *shares, "" if held else "missed")
        console.print(table)


def _print_estimates(estimates: pd.DataFrame, console: Printer) -> None:
    table = new_table("parameter", "value", "95% interval", "")
    for name, value, low, high, status in estimates.itertuples():
        interval = "" if status == "fixed" else f"{low:.3g} to {high:.3g}"
        table.add_row(with_unit(name), f"{value:.3g}", interval, status.replace("fitted", ""))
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
