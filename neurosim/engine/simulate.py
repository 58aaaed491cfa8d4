"""Simulating some replicates of one schedule."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from neurosim.engine.block import Block
from neurosim.engine.dynamics import Stack
from neurosim.engine.learner import watchful_step
from neurosim.engine.model import Scores
from neurosim.engine.plan import Plan
from neurosim.engine.processes import schedule_process
from neurosim.scenario.schedules.series import Script

_PRODUCTS_WORTH_SHARING = 10**8


class ScheduledBlock(Block):
    """A block that one of the plan's schedules practises."""

    def __init__(self, plan: Plan, schedule: str, replicates: range) -> None:
        super().__init__(plan, replicates)
        self.timetable = plan.timetables[schedule]
        self._practices = schedule_process(self, self.timetable)
        self.clock.process(self._practices)

    def run(self, cancelled: Callable[[], bool] = bool) -> Scores:
        """Step the clock through the last probe."""
        step = watchful_step(self, self.timetable) if isinstance(self.timetable, Script) else self.clock.step
        while self.probed < len(self.plan.probes) and not cancelled():
            step()
        self._practices.close()  # or it would hold the neurons in a cycle until Python next collects garbage
        return self.scores


def simulate(
    plan: Plan, schedule: str, replicates: range, cancelled: Callable[[], bool] = bool, threads: int = 1
) -> Scores:
    """The metrics of some replicates at every probe. Only if they are all alike are more `threads` of any use."""
    if not plan.is_random(schedule):
        first = _without_chance(plan, schedule, cancelled, threads)
        return {key: np.repeat(values, len(replicates), axis=0) for key, values in first.items()}
    runs = []
    for block in in_blocks(plan, schedule, replicates):
        runs.append(ScheduledBlock(plan, schedule, block).run(cancelled))
        if cancelled():
            break
    return _joined(runs, axis=0)


def simulate_stack(plan: Plan, schedule: str, stack: Stack, cancelled: Callable[[], bool] = bool) -> Scores:
    """What `simulate` gives for each of the cells, one after another."""
    copies = 1 if plan.is_random(schedule) else len(stack.replicates)
    stack = stack._replace(replicates=range(1)) if copies > 1 else stack
    scores = ScheduledBlock(plan.stacked(schedule, stack), schedule, stack.rows).run(cancelled)
    return {key: np.repeat(values, copies, axis=0) for key, values in scores.items()} if copies > 1 else scores


def _joined(runs: list[Scores], axis: int) -> Scores:
    return runs[0] if len(runs) == 1 else {key: np.concatenate([run[key] for run in runs], axis) for key in runs[0]}


def _without_chance(plan: Plan, schedule: str, cancelled: Callable[[], bool], threads: int) -> Scores:
    """One replicate stands for all. If it is much work, threads share out its probes."""
    if threads == 1 or len(plan.probes) < 2 or plan.model.products * len(plan.probes) < _PRODUCTS_WORTH_SHARING:
        return ScheduledBlock(plan, schedule, range(1)).run(cancelled)
    shares = [replace(plan, probes=probes) for probes in np.array_split(plan.probes, min(threads, len(plan.probes)))]
    with ThreadPoolExecutor(len(shares)) as pool:
        return _joined(
            list(pool.map(lambda share: ScheduledBlock(share, schedule, range(1)).run(cancelled), shares)), axis=1
        )


def in_blocks(plan: Plan, schedule: str, replicates: range) -> list[range]:
    """Those that can share a clock. A user's process for one replicate at a time gives each its own."""
    timetable = plan.timetables[schedule]
    if isinstance(timetable, Script) and not timetable.batch:
        return [range(k, k + 1) for k in replicates]
    return [replicates]
