"""What a learner asks of their fit: how much they will recall, now or at an exam, and which items are at risk."""

import math
from typing import Any

import numpy as np
import pandas as pd

from neurosim.api.running import run
from neurosim.fitting.going_on import NO_REVIEWS, print_age, tick_of_exam, tick_of_now, when
from neurosim.fitting.logs.reading import in_words
from neurosim.fitting.review_fit import ReviewFit
from neurosim.io.dates import is_today
from neurosim.io.durations import DAY
from neurosim.laws.law import RECALL
from neurosim.reports.console import Printer, new_table, one_line
from neurosim.reports.printing import MOST_TIMES_ACROSS, print_over_time, print_ranges, print_size, ranking_table
from neurosim.reports.ranges import recall_ranges

_MOST_ITEMS, _MOST_LEARNERS, _SAFE = 20, 100, 0.8


class Forecast:
    """The `items` at risk, and with an exam the `result` of the usual schedules up to it."""

    def __init__(self, fitted: ReviewFit, now: Any, exam: str | None, plotted: bool) -> None:
        self._log = log = fitted._log
        self._now, self._from_the_log = tick_of_now(log, now), now is None
        if is_today(now):  # the clock is read once, so that all figures are of one moment
            now = log.times(np.array([self._now]))[0]
        self._end = self._now if exam is None else tick_of_exam(log, self._now, exam)
        self.items = fitted.at_risk(now, exam)
        self.scenario = fitted.scenario if exam is None else fitted.going_on(exam, now=now)
        self._unaided = None if self.items.empty else fitted._unaided(self._end).range()
        self.learners = fitted.at_risk(now, exam, "learner") if "learners" in fitted.counts else None
        few = {"probes.every": math.ceil((self._end - self._now) / DAY / (MOST_TIMES_ACROSS - 1))}  # as a table shows
        self.result = None if exam is None else run(self.scenario if plotted else self.scenario.replace(few))

    def print_age(self, console: Printer) -> None:
        print_age(self._log, self._now, bool(self.result), console)

    def answer(self) -> str:
        if self._unaided is None:
            return "No item is in use."
        date, whose = when(self._log, self._end), "your" if self.learners is None else "the class's"
        unaided = "{:.0%} (95% range: {:.0%} to {:.0%})".format(*self._unaided)
        if not self.result:
            return f"On {date}{', at the last review' * self._from_the_log}, {whose} recall is {unaided}."
        name, recall, low, high, *_ = next(recall_ranges(self.result._leaderboard).drop(NO_REVIEWS).itertuples())
        aided = f'{recall:.0%} ({low:.0%} to {high:.0%}) under the best of the schedules below, "{name}"'
        return f"At the exam on {date}, {whose} recall is {unaided} with no more reviews, and {aided}."

    def print_premises(self, console: Printer) -> None:
        """Which items the answer is about, and from when."""
        log = self._log
        omitted = f" Left out, but fitted: {in_words(log.left_out)}." * bool(log.left_out)
        if omitted := omitted + f" Left out: {log.not_started:,} not yet started." * bool(log.not_started):
            console.print(f"That is of {len(self.items):,} items.{omitted}")
        if self.result:
            console.print(
                f"The schedules start on {when(log, self._now)}{', at the last review' * self._from_the_log}."
            )
        if self.result and self.learners is None:
            console.print("To set Anki for this exam, in the minutes that you have, run: neurosim advise")

    def print_items(self, console: Printer) -> None:
        is_an_experiment = RECALL in self._log.histories.practices and self._from_the_log and not self.result
        if self.items.empty or is_an_experiment:
            return
        date = when(self._log, self._end)
        moment = f"at the exam on {date}, with no more reviews" if self.result else f"on {date}"
        days = "days since" if self.learners is None else "mean days since"
        if self.learners is not None:
            most = min(int((self.learners["recall"] < _SAFE).sum()), _MOST_LEARNERS)
            _print_at_risk(self.learners, most, f"Learners at risk {moment}", days, console)
        _print_at_risk(self.items, _MOST_ITEMS, f"Items at risk {moment}", days, console)
        if len(self.items) > _MOST_ITEMS:
            console.print(f"Shown: {_MOST_ITEMS} of {len(self.items):,}. --at-risk FILE saves them all.", style="dim")

    def print_schedules(self, console: Printer) -> None:
        if self.result:
            console.print(f"\n{self.scenario.title}", style="bold")
            print_size(self.result, console)
            console.print("\nAt the exam", style="bold")
            console.print(ranking_table(self.result))
            print_ranges(self.result, console)
            print_over_time(self.result, console, "--out FILE writes the scenario, to run.")


def _print_at_risk(rows: pd.DataFrame, most: int, title: str, days: str, console: Printer) -> None:
    names = [*["text"] * ("text" in rows), rows.columns[0]]
    console.print(f"\n{title}", style="bold")
    console.print(f"{(rows['recall'] < _SAFE).sum():,} of {len(rows):,} have a chance below {_SAFE:.0%}.")
    table = new_table(*names, "recall", "reviews", days)
    for row in rows.head(most).to_dict("records"):
        figures = f"{row['recall']:.1%}", f"{row['reviews']:,}", f"{row['days_since']:.1f}"
        table.add_row(*(one_line(row[name]) for name in names), *figures)
    console.print(table if most else "")
