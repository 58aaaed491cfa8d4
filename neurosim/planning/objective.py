"""Recall at an exam, after each of many candidate schedules. Their times are ticks, as [candidate, session]."""

from dataclasses import replace

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.model import Model
from neurosim.engine.neurons.exact import ExactRetention, without_repeats
from neurosim.engine.plan import Plan
from neurosim.laws.read_out import recall_chance
from neurosim.runs.blocks import Job, split
from neurosim.runs.executors import workers_for
from neurosim.scenario.schedules.series import Sessions

_NUMBERS_AT_ONCE = 2**22


class ExactObjective:
    """The mean recall of traces. Items whose neurons start alike are worked out once."""

    def __init__(self, model: Model, exam: int) -> None:
        self.law, self.exam = model.dynamics.law, exam
        assert model.recall_by_count is not None
        self.by_count = model.recall_by_count
        initial = np.sort(without_repeats(model.dynamics.initial, axes=(0,)), axis=0)
        kinds, counts = np.unique(initial, axis=1, return_counts=True)
        self.stabilities, places = np.unique(kinds, return_inverse=True)
        self.places, self.weights = places.reshape(kinds.shape), counts / counts.sum()

    def __call__(self, candidates: Array) -> Array:
        numbers = candidates.size * len(self.stabilities) + len(candidates) * len(self.weights) * len(self.by_count)
        batches = np.array_split(candidates, min(len(candidates), 1 + numbers // _NUMBERS_AT_ONCE))
        return np.concatenate([self._recall(batch) for batch in batches])

    def _recall(self, candidates: Array) -> Array:
        exact = ExactRetention(self.law, np.repeat(self.stabilities[:, None], len(candidates), 1), intact=False)
        retention = exact.after(candidates, self.law.practice, self.exam)
        return np.asarray(self.weights @ recall_chance(self.by_count, retention[self.places]))


def simulated_recall(plan: Plan, replicates: int, candidates: Array) -> Array:
    """The mean recall at the plan's one probe. Every candidate meets the same draws."""
    everything = plan.model.items.choose(None)
    timetables = {
        str(number): Sessions(
            items=everything, ticks=times, practices=np.full(len(times), plan.model.dynamics.law.practice)
        )
        for number, times in enumerate(candidates)
    }
    plan = replace(plan, timetables=dict(timetables), metrics={"all": ["recall"]})
    jobs = (job for name in timetables for job in split(Job(name, range(replicates)), plan.block_size))
    totals = np.zeros(len(candidates))
    with workers_for([plan]) as workers:
        for block in workers.run(jobs):
            totals[int(block.job.schedule)] += block.scores["all", "recall"].sum()
    return totals / replicates
