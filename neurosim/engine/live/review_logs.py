"""The review log of a replicate: what a flashcard program would have recorded."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.live.simulation import plan_for_one, with_known_seed
from neurosim.engine.simulate import ScheduledBlock
from neurosim.errors import InputError
from neurosim.io.columns import PRACTICES
from neurosim.io.durations import TICKS
from neurosim.laws.law import REVIEW
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.unused_keys import refuse_unused_new_per_day


class _KindsNoted(ScheduledBlock):
    """Notes the kind of each entry of the log that no adaptive schedule made."""

    @cached_property
    def practices(self) -> dict[int, int]:
        return {}

    def practise(self, now: Array | int, items: Array, practice: int) -> None:
        self.practices[len(self.memory.log or ())] = practice
        super().practise(now, items, practice)


def review_log(
    scenario: Scenario | str | Path, replicate: int = 0, schedule: str | None = None, seed: int | None = None
) -> pd.DataFrame:
    """Every practice of one replicate of `run`: the item, the time, and whether it was recalled just before.

    Unless all are reviews, it has the kind of each, as `practice`.
    It has `grade` if the learner gives grades. After a `network.history` it has `first_view`, and the `elapsed_days`
    since the item's last review.

    >>> review_log("spacing", replicate=7, schedule="weekly").query("item == 0")["time"].tolist()
    [0.0, 7.0, 14.0, 21.0, 28.0]
    """
    refuse_unused_new_per_day(scenario := with_known_seed(scenario, seed))
    plan, name = plan_for_one(scenario, replicate, schedule)
    block = _KindsNoted(plan, name, range(replicate, replicate + 1))
    if not plan.model.has_outcomes:
        raise InputError(
            'A review log needs outcomes. Use network.kind = "traces", in a mode that is not deterministic.'
        )
    log = block.memory.log = [(np.zeros(0, np.intp), np.zeros(0, np.int64), np.zeros(0, np.int32))]
    block.run()
    items, ticks, grades = map(np.concatenate, zip(*log, strict=True))
    order = np.lexsort((items, ticks))
    names = pd.Index(plan.model.items.names).take(items[order])
    table = pd.DataFrame({"item": names, "time": ticks[order] / TICKS[plan.unit], "recalled": grades[order] > 1})
    if getattr(scenario.network, "has_grades", False):
        table["grade"] = grades[order].astype(np.int64)
    adaptive = getattr(plan.timetables[name], "practice", REVIEW)
    practices = np.repeat([block.practices.get(k, adaptive) for k in range(len(log))], [len(own[0]) for own in log])
    if (practices != REVIEW).any():
        table["practice"] = np.array(PRACTICES)[practices[order]]
    if past := getattr(plan.model, "initial_state", None):  # so that its items are not taken for new ones
        earlier = pd.Series(past.ticks).where(past.items).to_numpy()[items[order]]
        before = pd.Series(ticks[order]).groupby(items[order]).shift().fillna(pd.Series(earlier))
        table = table.assign(first_view=before.isna(), elapsed_days=(ticks[order] - before) / TICKS["day"])
    table.attrs["time_unit"] = plan.unit  # for `fit`, which would take the numbers for days
    return table
