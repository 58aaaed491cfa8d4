"""Live runs: a block of one replicate, whose clock the user steps."""

import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import pandas as pd

from neurosim.engine.clock import Rank
from neurosim.engine.learner import Learner
from neurosim.engine.live.agents import LiveBlock
from neurosim.engine.live.recording import SteppedBlock
from neurosim.engine.plan import Plan, chosen_schedule, make_plan
from neurosim.errors import InputError, require_count
from neurosim.io.durations import TICKS
from neurosim.network.network import Graph
from neurosim.scenario.loading import as_scenario
from neurosim.scenario.scenario import Scenario


class Simulation(Learner):
    """One replicate, live. Step `env`, add SimPy processes to it, call `practice`, and read the `neurons`.

    The schedule and the probes of the scenario run as they would in `run`, with the same numbers.

    >>> sim = Simulation("spacing", schedule="weekly")
    >>> def extra_session():
    ...     yield sim.env.timeout(100)
    ...     sim.practice()
    >>> _ = sim.env.process(extra_session())
    >>> sim.run(until=100).measure("practices")
    6.0
    """

    def __init__(
        self, scenario: Scenario | str | Path, replicate: int = 0, schedule: str | None = None, seed: int | None = None
    ) -> None:
        self.scenario = seeded(scenario, seed)
        """The scenario, with the seed that is in use."""
        plan, self.schedule = plan_for_one(self.scenario, replicate, schedule)
        """The schedule that runs: by default the scenario's first."""
        self._block: LiveBlock = LiveBlock(plan, self.schedule, int(replicate))
        super().__init__(self._block)
        self.graph: Graph = self._block.graph
        """The network. Each vertex lists its `neurons`."""
        self.neurons = self._block.neurons

    def run(self, until: float | str | None = None) -> Self:
        """Advance through the time `until`, by default that of the last probe."""
        last_probe = max(int(self._block.plan.probes[-1]), self.env.tick)
        self.env.run(self.env.at(last_probe, Rank.PAUSE) if until is None else until)
        return self

    def practice(self, items: Iterable[int | str] | int | str | None = None, kind: str | None = None) -> None:
        """Hold a session now, on the named items or on all. Its `kind` is "study", "recall" or "review"."""
        self._block.plan.model.require_neurons("Practice")
        self.scenario.reinforcement.require_complete()
        super().practice(items, kind)

    @property
    def trajectory(self) -> pd.DataFrame:
        """The probes so far: `time`, and a column for each metric."""
        block = self._block
        columns = {
            metric: values[0, : block.probed, 0] for (level, metric), values in block.scores.items() if level == "all"
        }
        return pd.DataFrame({"time": block.plan.probes[: block.probed] / TICKS[block.plan.unit]} | columns)

    @property
    def events(self) -> pd.DataFrame:
        """The log so far, with each neuron's firings and stability just after its event."""
        self._block.plan.model.require_lasting_losses("An event log")
        return self._block.log(self.env.tick)


def fresh_seed() -> int:
    return secrets.randbits(48)


def seeded(scenario: Scenario | str | Path, seed: int | None = None) -> Scenario:
    """The scenario with `seed`, or else with its own, or else with a fresh one."""
    scenario = as_scenario(scenario)
    if seed is None and scenario.seed is not None:
        return scenario
    return scenario.replace({"seed": fresh_seed() if seed is None else seed})


def with_known_seed(scenario: Scenario | str | Path, seed: int | None) -> Scenario:
    """A replicate can be run again only with the seed of its run."""
    scenario = as_scenario(scenario).for_replay()
    if seed is None and scenario.seed is None:
        raise InputError("seed is missing. Give that of the run to replay, or replay `result.scenario`, which has it.")
    return seeded(scenario, seed)


def plan_for_one(scenario: Scenario, replicate: int, schedule: str | None) -> tuple[Plan, str]:
    """The plan of a seeded scenario, and the name of the schedule to follow."""
    assert scenario.seed is not None
    require_count("replicate", replicate, 0, 2**32 - 1)
    plan = make_plan(scenario, scenario.seed)
    return plan, chosen_schedule(schedule, plan.timetables)


def replay(
    scenario: Scenario | str | Path, replicate: int = 0, schedule: str | None = None, seed: int | None = None
) -> pd.DataFrame:
    """The event log of one replicate of `run`, up to the last probe.

    A neuron is `learned` when it becomes retained, `reinforced` when it fires while retained, and `lost`.
    The `cause` of a loss is `forgetting`, `lesion` or `contagion`.

    >>> replay("spacing", replicate=7, schedule="weekly").columns.tolist()
    ['time', 'event', 'neuron', 'layer', 'item', 'firings', 'stability', 'cause']
    """
    plan, name = plan_for_one(with_known_seed(scenario, seed), replicate, schedule)
    plan.model.require_lasting_losses("An event log")
    block = SteppedBlock(plan, name, int(replicate))
    block.scores = {}  # the probes only mark the end
    block.run()
    return block.log(int(plan.probes[-1]))
