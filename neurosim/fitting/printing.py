"""A fit as a few lines that a person can read, or as a page."""

import math
import re
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pandas as pd

from neurosim.fitting.fits import Fit, StudyFit
from neurosim.fitting.going_on import NO_REVIEWS, Horizon
from neurosim.fitting.logs.reading import in_words
from neurosim.fitting.parameters import with_unit
from neurosim.fitting.people.ranges import RecallRange
from neurosim.fitting.review_fit import ReviewFit
from neurosim.laws.law import RECALL
from neurosim.reports.console import Printer, new_table, one_line

_ADVICE = {
    "not determined": "these data leave it open, so do not read much into its value",
    "on a bound": "the search stopped at its limit, so the model may not suit these data",
}
_MOST_RESIDUALS, _MOST_ITEMS, _MOST_LEARNERS, _SAFE = 5, 20, 100, 0.8
_THE_REST = "--out FILE writes the scenario, to run."


def verdict(fitted: Fit) -> str:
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


class Forecast:
    """What a learner asks of their fit: the `items` at risk, and with an exam the `result` of the usual schedules."""

    def __init__(self, fitted: ReviewFit, now: str | None, exam: str | None, plotted: bool) -> None:
        threads = ThreadPoolExecutor()  # the fit's tables are worked out meanwhile, as each leaves a core idle at times
        tables = [threads.submit(getattr, fitted, "estimates"), threads.submit(verdict, fitted)]
        threads.shutdown(wait=False)  # or a refusal of the exam's date would wait for them
        self._fitted, log, horizon = fitted, fitted._log, Horizon.at(fitted._log, now)
        self._horizon = horizon = horizon if exam is None else horizon.until(exam)
        self._at_last = ", at the last review" * (now is None)
        unaided = fitted._share_forecast((np.flatnonzero(log.in_use), horizon.end)) if log.in_use.any() else None
        chances = unaided.chances if unaided else np.zeros(0)
        self.items = fitted._at_risk(horizon, chances, "item")
        self._learners = fitted._at_risk(horizon, chances, "learner") if "learners" in fitted.counts else None
        self.scenario = fitted.scenario if exam is None else fitted._going_on(horizon, None, {})
        self._unaided, self.result = unaided and unaided.range(), None
        if exam is not None:
            from neurosim.api.running import run  # the simulator is slow to import
            from neurosim.reports.printing import MOST_TIMES_ACROSS

            few = {"probes.every": math.ceil(horizon.days / (MOST_TIMES_ACROSS - 1))}  # as a table shows
            self.result = run(self.scenario if plotted else self.scenario.replace(few))
        wait(tables)

    def _answer(self, date: str) -> str:
        if not self._unaided:
            return "No item is in use."
        whose = "your" if self._learners is None else "the class's"
        unaided = f"{whose} recall is {self._unaided.in_words()}"
        if not self.result:
            return f"On {date}{self._at_last}, {unaided}."
        from neurosim.reports.ranges import recall_ranges

        name, *best = next(recall_ranges(self.result._leaderboard).drop(NO_REVIEWS).itertuples())
        aided = f'{RecallRange(*best[:3]).in_words("")} under the best of the schedules below, "{name}"'
        return f"At the exam on {date}, {unaided} with no more reviews, and {aided}."

    def print(self, console: Printer, style: str) -> None:
        """The answer in that `style`, what it is about, the `verdict` on the fit, and what is at risk."""
        horizon, log = self._horizon, self._horizon.log
        horizon.print_age(console)
        console.print(self._answer(date := log.when(horizon.end)), style=style)
        omitted = f" Left out, but fitted: {in_words(log.left_out)}." * bool(log.left_out)
        if omitted := omitted + f" Left out: {log.not_started:,} not yet started." * bool(log.not_started):
            console.print(f"That is of {len(self.items):,} items.{omitted}")
        if self.result:
            console.print(f"The schedules start on {log.when(horizon.now)}{self._at_last}.")
        if self.result and self._learners is None:
            console.print("To set Anki for this exam, in the minutes that you have, run: neurosim advise")
        console.print(verdict(self._fitted))
        is_an_experiment = RECALL in log.histories.practices and self._at_last and not self.result
        if self.items.empty or is_an_experiment:
            return
        moment = f"at the exam on {date}, with no more reviews" if self.result else f"on {date}"
        days = "days since" if self._learners is None else "mean days since"
        if self._learners is not None:
            most = min(int((self._learners["recall"] < _SAFE).sum()), _MOST_LEARNERS)
            _print_at_risk(self._learners, most, f"Learners at risk {moment}", days, console)
        _print_at_risk(self.items, _MOST_ITEMS, f"Items at risk {moment}", days, console)
        if len(self.items) > _MOST_ITEMS:
            console.print(f"Shown: {_MOST_ITEMS} of {len(self.items):,}. --at-risk FILE saves them all.", style="dim")


def _print_at_risk(rows: pd.DataFrame, most: int, title: str, days: str, console: Printer) -> None:
    names = [*["text"] * ("text" in rows), rows.columns[0]]
    console.print(f"\n{title}", style="bold")
    console.print(f"{(rows['recall'] < _SAFE).sum():,} of {len(rows):,} have a chance below {_SAFE:.0%}.")
    table = new_table(*names, "recall", "reviews", days)
    for row in rows.head(most).to_dict("records"):
        figures = f"{row['recall']:.1%}", f"{row['reviews']:,}", f"{row['days_since']:.1f}"
        table.add_row(*(one_line(row[name]) for name in names), *figures)
    console.print(table if most else "")


def print_fit(fitted: StudyFit | ReviewFit, forecast: Forecast | None, console: Printer) -> None:
    """A log has a `forecast`."""
    if forecast:
        forecast.print(console, "bold")
        if result := forecast.result:
            from neurosim.reports import printing  # which imports the simulator

            console.print(f"\n{forecast.scenario.title}", style="bold")
            printing.print_size(result, console)
            console.print("\nAt the exam", style="bold")
            console.print(printing.ranking_table(result))
            printing.print_ranges(result, console)
            printing.print_over_time(result, console, _THE_REST)
        console.print()
    console.print(fitted._subject, style="bold")
    _print_details(fitted, console)


def fit_report(fitted: StudyFit | ReviewFit, forecast: Forecast | None, scenario: str, notes: list[str]) -> str:
    """`scenario` is the fitted memory as TOML, with no history: a page is passed on."""
    from neurosim.reports.page import Page
    from neurosim.reports.plots import new_axes  # matplotlib is slow to import
    from neurosim.reports.report import add_run

    page = Page(fitted._subject)
    for note in notes:
        page.print(note, style="yellow")
    if forecast:
        forecast.print(page, "answer")
        if forecast.result:
            page.heading(forecast.scenario.title)
            add_run(page, forecast.result, _THE_REST)
        page.heading("The fit")
    else:
        page.answer(verdict(fitted))
    page.plots({"The data against the model": fitted.plot(new_axes(managed=False, size=(5.2, 5.2)))})
    page.heading("Parameters")
    _print_details(fitted, page)
    page.heading("The fitted scenario")
    page.code(re.sub(r"\d+\.\d{9,}(e-\d+)?", lambda number: f"{float(number[0]):.6g}", scenario))
    return page.html()


def _print_details(fitted: StudyFit | ReviewFit, console: Printer) -> None:
    if isinstance(fitted, StudyFit):
        _print_study(fitted, console)
    else:
        _print_log(fitted, console)


def _print_study(fitted: StudyFit, console: Printer) -> None:
    if len(fitted.experiments) > 1:
        errors = ", ".join(f"{name} {100 * error:.1f}" for name, error in fitted.experiments["rmse"].items())
        first = "A scenario takes the first's values."
        console.print(f"Root mean square error by experiment, in points: {errors}. {first}")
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
        console.print(f"Kept as history, but not fitted: {earlier:,} reviews before {log.when(log.logged.since)}.")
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
