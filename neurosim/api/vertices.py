"""The retention of each vertex of a network: in a live simulation, or over the replicates of a run."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neurosim.api.result import Result
from neurosim.compiled.vectors import Array
from neurosim.engine.live.simulation import Simulation
from neurosim.engine.plan import NO_SCHEDULE, Plan, chosen_schedule, make_plan
from neurosim.engine.simulate import ScheduledBlock, in_blocks
from neurosim.errors import InputError, refusal
from neurosim.io.durations import TICKS, ticks
from neurosim.network.network import Graph
from neurosim.runs.blocks import Job, split
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.schedules.series import Sessions
from neurosim.scenario.settings import checked
from neurosim.scenario.tables.vesicles import Vesicles
from neurosim.theory.retention import NotApplicable, exact_retention


class Snapshot(NamedTuple):
    """A graph in which each vertex has the mean `retention` of its neurons, or None if it has none."""

    graph: Graph
    caption: str


def of_simulation(simulation: Simulation) -> Snapshot:
    _require_neurons(simulation.scenario)
    numbered = simulation.graph.copy()
    for data in numbered.nodes.values():
        data["neurons"] = [neuron.index for neuron in data["neurons"]]
    retained = np.array([neuron.retention for neuron in simulation.neurons])
    when = f"{simulation.scenario.time_unit.capitalize()} {simulation.env.now:g}"
    return _snapshot(numbered, retained, when, simulation.schedule, "one replicate")


def of_result(result: Result, time: float | str | None, schedule: str | None, exact: bool) -> Snapshot:
    """Draws do not depend on the probes. So the run's own replicates can be taken to any time, and read there."""
    scenario = result.scenario
    _require_neurons(scenario)
    plan = make_plan(scenario.for_replay(), result.seed)
    last = int(plan.probes[-1])
    tick = last if time is None else checked("time", time, ticks, plan.unit)
    if tick > last:
        raise refusal("time", time, f"is past the run's last probe, {last / TICKS[plan.unit]:g}. Give an earlier one.")
    name = chosen_schedule(schedule, plan.timetables)
    plan = replace(plan, probes=np.array([tick]), metrics={"all": ["retained"]})
    dynamics = plan.model.dynamics
    if exact or (dynamics.scales and not dynamics.draws and isinstance(plan.timetables[name], Sessions)):
        try:
            by_class, classes = exact_retention(plan, name)
        except NotApplicable as reason:
            raise refusal("exact", True, f"there is no exact retention, since {reason}. Remove it.") from None
        retention, method = by_class[0, classes], "exact"
    else:
        retention, method = _simulated(plan, name, scenario.replicates), f"mean of {scenario.replicates:,} replicates"
    when = f"{plan.unit.capitalize()} {tick / TICKS[plan.unit]:g}"
    return _snapshot(plan.model.graph(), retention, when, name, method)


def _require_neurons(scenario: Scenario) -> None:
    if isinstance(scenario.network, Vesicles):
        raise InputError("Vesicles have no retention to draw. Plot their recall instead.")


def _simulated(plan: Plan, schedule: str, replicates: int) -> Array:
    (rows, units), now = plan.model.dynamics.initial.shape, int(plan.probes[0])
    counts = np.zeros((rows, units))
    for job in split(Job(schedule, range(replicates)), plan.block_size):
        for some in in_blocks(plan, schedule, job.replicates):
            block = ScheduledBlock(plan, schedule, some)
            block.run()
            counts += block.memory.retention(now).sum(1)
    return counts.T.ravel() / replicates


def _snapshot(graph: Graph, retention: Array, when: str, schedule: str, method: str) -> Snapshot:
    """`graph` is a copy, whose vertices list the numbers of their neurons."""
    for data in graph.nodes.values():
        data["retention"] = float(retention[data["neurons"]].mean()) if len(data["neurons"]) else None
    return Snapshot(graph, f"{when}, {method}" if schedule == NO_SCHEDULE else f"{when} of {schedule}, {method}")
