"""What each plan costs and gives, and which of them is best in the time that the learner has."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from neurosim.api.running import run
from neurosim.errors import refusal
from neurosim.fitting.advice.plans import days_away, plans
from neurosim.fitting.going_on import AS_NOW, Moment
from neurosim.fitting.logs.reading import Log
from neurosim.io.durations import DAY
from neurosim.reports.ranges import recall_ranges
from neurosim.scenario.scenario import Scenario

NO_HOLIDAY = "as now, no holiday"
IN_A_SEARCH = 30
_ITEMS_IN_A_RUN = 60_000
_SLIGHT_RECALL, _SLIGHT_TIME = 0.005, 0.1  # differences that are not worth more time, or a change of habits


class Advice:
    """What `ReviewFit.advise` gives: the `plans`, the name of the `best`, and the `cards` to review today."""

    def __init__(
        self,
        log: Log,
        now: int,
        exam: int,
        minutes: float | None,
        holiday: Sequence[Moment] | None,
        going_on: Callable[[Mapping[str, Any], Mapping[str, Any]], Scenario],
        cards: pd.DataFrame,
    ) -> None:
        if minutes is not None and not (isinstance(minutes, Real) and 0 < minutes <= 1440):
            raise refusal("minutes", minutes, "should be the minutes that you have in a day: above 0, up to 1440.")
        self._log, self._now, self._exam, end = log, now, exam, (exam - now) / DAY
        days = max(round(end), 1)
        self._away = away = days_away(log, now, days, holiday)
        self._changes = changes = plans(log, days - len(away), minutes)
        usual = {"kind": "anki", "until": min(days - 0.5, end)}  # the last sitting is on the eve
        schedules = {name: usual | {"skip_days": list(away)} | own for name, own in changes.items()}
        times = sorted({end, *(day for day in (away.stop - 0.5, away.stop + 0.5) if away and day < end)})
        replicates = int(np.clip(_ITEMS_IN_A_RUN // max(log.in_use.sum() + log.not_started, 1), 20, 200))
        keys = {"probes": {"times": times, "metrics": ["recall", "minutes", "seen"]}, "replicates": replicates}
        self.result = run(going_on(schedules | ({NO_HOLIDAY: usual} if away else {}), keys))
        """The run of all plans. Its `scenario` has each as a schedule."""
        summary = self.result.summary
        means = summary.groupby(["metric", "schedule"])["mean"].last()
        table = recall_ranges(self.result._leaderboard, AS_NOW).loc[summary["schedule"].unique()].rename_axis("plan")
        table.insert(0, "minutes", means["minutes"][table.index] / (days - len(away) * (table.index != NO_HOLIDAY)))
        self.minutes = math.ceil(table["minutes"][AS_NOW]) if minutes is None else minutes
        """The minutes a day that were given, or else those of going on as now, rounded up."""
        stops = table.index.isin([name for name, own in changes.items() if "daily_minutes" in own])
        self.plans = table.assign(seen=means["seen"], fits=stops | (table["minutes"] <= self.minutes))
        """By plan: the mean `minutes` on a day of study; `recall` at the exam, with its 95% range from `low` to `high`;
        the `gap` in recall from going on as now, with its range; the share `seen`; and whether it `fits` the time."""
        self.best = self._recommended()
        self.cards = cards
        """Each card's `recall` now, and the `gain` in its recall at the exam from one review now; highest first."""

    def _recommended(self) -> str:
        """The quickest of those that fit and recall about as much as any."""
        table = self.plans.loc[list(self._changes)].query("fits")
        costs = table["minutes"][table["recall"] >= table["recall"].max() - _SLIGHT_RECALL]
        return str(costs.index[costs <= costs.min() * (1 + _SLIGHT_TIME)][0])  # simpler plans come first

    @property
    def needed(self) -> str:
        """The quickest plan that never stops early, and reaches as many of the cards as any."""
        table = self.plans.loc[[name for name, own in self._changes.items() if "daily_minutes" not in own]]
        return str(table["minutes"][table["seen"] >= table["seen"].max() - _SLIGHT_RECALL].idxmin())

    @property
    def search(self) -> str:
        """The first 30 `cards`, for the search box of Anki's browser. Empty if the items are not Anki's ids."""
        ids = self.cards["item"].head(IN_A_SEARCH).astype(str)
        are_ankis = len(ids) and (self._log.collection or ids.str.fullmatch("[0-9]{13}").all())
        return f"cid:{','.join(ids)}" if are_ankis else ""

    def __repr__(self) -> str:
        return f"<Advice for {self.minutes:g} minutes a day: {self.best}>\n{self.plans.round(3)}"
