"""From a scenario to a plan: files read, durations in ticks, and everything checked before any work starts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from neurosim.compiled.serial_blas import serial_blas
from neurosim.compiled.vectors import Array, padded
from neurosim.construction.building import network_and_examples
from neurosim.engine.adaptive.anki_start import started
from neurosim.engine.adaptive.python_schedulers import planned
from neurosim.engine.adaptive.warm_start import resumed
from neurosim.engine.damage import with_damage
from neurosim.engine.dynamics import Dynamics, Stack, as_stabilities
from neurosim.engine.model import Level, Model
from neurosim.engine.networks.deterministic import ScaledModel
from neurosim.engine.networks.relearning import RelearningModel
from neurosim.engine.networks.synapses import SynapseModel
from neurosim.engine.networks.weighted import WeightedModel
from neurosim.engine.neurons.exact import MOST_EXACT_SESSIONS
from neurosim.engine.neurons.population import BYTES_PER_LANE, BYTES_PER_NEURON
from neurosim.engine.pytorch.model import ModuleModel
from neurosim.engine.traces.traces import TraceModel
from neurosim.engine.vesicles import VesicleModel
from neurosim.errors import InputError, refusal, require_memory, suggest
from neurosim.scenario.keys import place_of
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.schedules.adaptive import Goal, Reviews
from neurosim.scenario.schedules.anki import Anki, AnkiReviews
from neurosim.scenario.schedules.listed import ItemSessions
from neurosim.scenario.schedules.series import Arrivals, Frame, Script, Sessions, Timetable
from neurosim.scenario.settings import python_object
from neurosim.scenario.tables.network_kinds import SECONDS, Traces
from neurosim.scenario.tables.probes import OwnMetric, metric_name
from neurosim.scenario.tables.task import Task
from neurosim.scenario.tables.torch_module import TorchModule
from neurosim.scenario.tables.vesicles import Vesicles

NO_SCHEDULE = "none"
_SCORE_BYTES_IN_A_BLOCK = 2**26


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to simulate any replicate of any schedule."""

    model: Model
    unit: str
    probes: Array
    timetables: dict[str, Timetable]
    metrics: dict[Level, list[str]]
    recorded: bool | tuple[int, ...] = False
    """Whether the events of all replicates are recorded, or the numbers of those that are."""
    own_metrics: dict[str, OwnMetric] = field(default_factory=dict)
    schedules: Mapping[str, Any] = field(default_factory=dict)
    """Their tables, from which the other cells of a family get their times."""

    def stacked(self, schedule: str, stack: Stack) -> "Plan":
        """For one schedule in some cells of its family at once."""
        model, timetable = copy(self.model), self.timetables[schedule]
        model.dynamics = replace(model.dynamics, stack=stack)
        if (by_cell := self.ticks_by_cell(schedule, stack.values)) is not None:
            assert isinstance(timetable, Sessions)
            ticks = np.repeat(by_cell, len(stack.replicates), axis=0)  # each replicate has a list, as an item may
            bounds, practices = np.arange(len(ticks) + 1) * ticks.shape[1], np.tile(timetable.practices, len(ticks))
            timetable = ItemSessions(timetable.items, ticks.ravel(), bounds[:, None], practices)
        return replace(self, model=model, timetables={schedule: timetable})

    def ticks_by_cell(self, schedule: str, cells: list[dict[str, float]]) -> Array | None:
        """Those of a schedule's sessions, as [cell, session], if cells with these values have times of their own."""
        keys = {key: place[2] for key in cells[0] if (place := place_of(key, None))[:2] == ("schedules", schedule)}
        frame = Frame(schedule, self.unit, self.model.items, None)

        @cache
        def ticks(*values: float) -> Any:
            changes = dict(zip(keys.values(), values, strict=True))
            return self.schedules[schedule].model_copy(update=changes).timetable(frame).ticks

        return np.array([ticks(*map(cell.get, keys)) for cell in cells]) if keys else None

    def groups(self, level: Level) -> Sequence[int | str]:
        """The names of what is measured apart at a level."""
        if level == "item":
            return self.model.items.names
        return range(1, 1 + (len(self.model.layers) if level == "layer" else 1))

    def has_set_times(self, schedule: str) -> bool:
        """Whether all replicates of a schedule have the same sessions, which are known beforehand."""
        return isinstance(self.timetables[schedule], Sessions | ItemSessions)

    def is_random(self, schedule: str) -> bool:
        """Whether the replicates of a schedule differ at all."""
        return self.model.is_random or not self.has_set_times(schedule)

    @property
    def may_strike_at_once(self) -> bool:
        """Whether a lesion may come before the probe at time 0."""
        batches = (isinstance(timetable, Script) and timetable.batch for timetable in self.timetables.values())
        return any(batches) or any(lesion.tick == 0 for lesion in self.model.lesions)

    @property
    def untouched(self) -> Array:
        """The probes that no chance of the model's has yet reached: time 0, in an intact network without noise."""
        by_chance = self.model.starts_blank or self.model.noise or self.may_strike_at_once
        return np.asarray((self.probes == 0) & (not by_chance))

    @property
    def scores_in_a_replicate(self) -> int:
        return len(self.probes) * sum(len(self.groups(level)) * len(names) for level, names in self.metrics.items())

    @property
    def block_size(self) -> int:
        """Replicates in a block. It follows from the scenario alone, so that summaries agree to the last bit."""
        size = self.model.block_size if any(map(self.is_random, self.timetables)) else 2**32
        return max(1, min(size, _SCORE_BYTES_IN_A_BLOCK // (8 * self.scores_in_a_replicate)))


def chosen_schedule(schedule: str | None, names: Iterable[str]) -> str:
    """The schedule that an argument names, by default the first."""
    known = list(names) or [NO_SCHEDULE]
    if schedule is not None and schedule not in known:
        raise refusal("schedule", schedule, f"the scenario has none of that name. {suggest(schedule, known)}")
    return known[0] if schedule is None else schedule


def make_plan(scenario: Scenario, seed: int, build: Callable[..., Any] = network_and_examples) -> Plan:
    scenario.refuse_sweep()
    # A threaded product would leave BLAS spinning on the cores that the blocks are about to need.
    with serial_blas():
        model = with_damage(_model(scenario, seed, build), scenario)
    probes = scenario.probes.ticks(scenario.time_unit)
    timetables = {name: _timetable(name, scenario, model, int(probes[-1])) for name in scenario.schedules}
    blank = model.items.choose(None) if model.items_with_history is None else ~model.items_with_history
    at_once = np.zeros(int(model.starts_blank), np.int64)
    study = Sessions(blank, at_once, at_once + model.dynamics.law.practice)
    if scenario.probes.events:
        model.require_lasting_losses("probes.events")
    timetables = timetables or {NO_SCHEDULE: study}
    own = {name: python_object("probes.metrics", metric) for name, metric in scenario.probes.own_metrics().items()}
    metrics = _metrics(scenario, model, timetables.values(), int(probes[-1]))
    plan = Plan(model, scenario.time_unit, probes, timetables, metrics, scenario.probes.events, own, scenario.schedules)
    sizes = f"probes has {len(probes):,} times, and probes.by = {list(scenario.probes.by)}"
    require_memory(200 * plan.scores_in_a_replicate * len(plan.timetables), sizes, "Probe less often, or fewer groups.")
    return plan


def _model(scenario: Scenario, seed: int, build: Callable[..., Any]) -> Model:
    draws, scenario = scenario._drawn(), scenario.typical()
    forgetting, source, law = scenario.forgetting, scenario.network, scenario.law()
    if draws.finer and not isinstance(source, Traces) and (draws.finer.per == "item" or isinstance(source, Vesicles)):
        problem = 'this network has no neurons of that kind to draw for. Use per = "replicate", or traces.'
        raise refusal("forgetting.stability.per", draws.finer.per, problem)

    def dynamics(layers: Sequence[int], rows: int = 1) -> Dynamics:
        """Each unit has `rows` neurons."""
        initial = forgetting.stabilities(layers, scenario.time_unit, law).reshape(-1, rows)
        hardwired = forgetting.hardwired_in([rows] if isinstance(source, Traces) else layers)
        initial = np.where(hardwired.reshape(-1, rows), np.inf, initial).T
        # Vesicles magnify any error with their depth.
        dtype = np.float64 if forgetting.mode == "deterministic" or isinstance(source, Vesicles) else np.float32
        by_half_life = forgetting.half_life is not None
        return Dynamics(law, forgetting.mode, seed, as_stabilities(initial, dtype), draws, by_half_life)

    if isinstance(source, Traces):
        items, rows = source.item_count, source.neurons
        sizes = f"network.items = {items:,} and network.neurons = {rows:,}"
        require_memory(4 * padded(items) * (BYTES_PER_LANE + rows * BYTES_PER_NEURON), sizes, "Lower one of them.")
        timed = [isinstance(own, Anki) or getattr(own, "daily_minutes", None) for own in scenario.schedules.values()]
        timed += [source.given().keys() & SECONDS, "minutes" in (scenario.probes.metrics or ())]
        return TraceModel(source, dynamics([items * rows], rows), any(timed))
    if isinstance(source, Vesicles):
        return VesicleModel(source, dynamics([1]))
    if isinstance(source, TorchModule):
        return ModuleModel(scenario, source, dynamics)
    network, examples = build(source, scenario.task or Task())
    kind: type[WeightedModel] = ScaledModel if forgetting.mode == "deterministic" else WeightedModel
    kind = RelearningModel if scenario.learning else SynapseModel if forgetting.unit == "synapse" else kind
    return kind(scenario, dynamics(network.layers), network, examples)


def _metrics(scenario: Scenario, model: Model, timetables: Iterable[Timetable], end: int) -> dict[Level, list[str]]:
    courses, past = [own for own in timetables if isinstance(own, Reviews)], model.items_with_history
    blank = True if past is None else ~past
    shown = {
        "seen": any(
            (own.items & blank & (own.waits | (own.arrivals > min(end, own.calendar.until)))).any() for own in courses
        ),
        "practices": scenario.schedules,
        "minutes": scenario.schedules and "minutes" in model.metrics["all"],
        "backlog": any(own.daily_limit for own in courses),
    }
    extras = [metric for metric, applies in shown.items() if applies]
    wanted = list(dict.fromkeys(map(metric_name, scenario.probes.metrics or [*model.default_metrics, *extras])))
    own = scenario.probes.own_metrics()
    for metric in wanted:
        if metric not in model.metrics["all"] and metric not in own:
            choices = ", ".join(model.metrics["all"])
            problem = f"there is no {metric}, since {model.why_not(metric)} Choose from: {choices}."
            raise refusal("probes.metrics", wanted, problem)
    levels: list[Level] = ["all", *scenario.probes.by]
    metrics = {level: [metric for metric in wanted if metric in model.metrics[level]] for level in levels}
    metrics["all"] = wanted
    for level, found in metrics.items():
        if not found:
            problem = f"has no effect: none of {wanted} is measured by {level}."
            raise refusal("probes.by", list(scenario.probes.by), f"{problem} Add one of {list(model.metrics[level])}.")
    return metrics


def _timetable(name: str, scenario: Scenario, model: Model, horizon: int) -> Timetable:
    schedule = scenario.schedules[name]
    around = scenario.first_date(), model.has_history, model.dynamics.law.practice
    timetable = schedule.timetable(Frame(f"schedules.{name}", scenario.time_unit, model.items, horizon, *around))
    for practice in timetable.kinds():
        model.require_practice(f"schedules.{name}.practice", practice)
    match timetable:
        case Sessions():
            _require_few_enough(len(timetable.ticks), name, timetable, model)
        case ItemSessions():
            count = np.diff(timetable.bounds).max() if model.independent_items else len(np.unique(timetable.ticks))
            _require_few_enough(count, name, timetable, model)
        case Arrivals():
            expected = (min(horizon, timetable.until) - timetable.start) / timetable.mean_gap
            _require_few_enough(expected, name, timetable, model)
        case Reviews():
            if not model.has_outcomes:
                problem = 'needs passes and fails. Use network.kind = "traces", in a mode that is not deterministic.'
                raise refusal(f"schedules.{name}.kind", schedule.kind, problem)
            assert isinstance(model, TraceModel)
            # With a history, draws are doubts about one person, and the scheduler follows the typical values.
            drawn = model.dynamics.draws and not model.initial_state
            if isinstance(timetable.decider, Goal) and (drawn or model.lesions):
                cause = "drawn parameters" if drawn else "lesions"
                problem = f"follows the exact recall, which {cause} leave unknown. Use another kind of schedule."
                raise refusal(f"schedules.{name}.kind", schedule.kind, problem)
            if isinstance(timetable, AnkiReviews):
                return started(timetable, model.initial_state)
            if isinstance(timetable.decider, Goal):
                return planned(timetable, timetable.decider, model, horizon)
            if model.initial_state:
                return resumed(timetable, model, model.initial_state)
    return timetable


def _require_few_enough(sessions: float, name: str, timetable: Timetable, model: Model) -> None:
    exact = model.dynamics.scales or model.compensates
    if exact and model.dynamics.law.strengthens and sessions > MOST_EXACT_SESSIONS:
        raise InputError(
            f"schedules.{name} has {sessions:,.0f} sessions. The exact p(t), which the deterministic mode and "
            f"compensate_bias use, takes at most {MOST_EXACT_SESSIONS:,} under this rule. Use fewer."
        )
    if sessions * int(model.firing_pattern(timetable.items).max()) > 10**9:
        problem = "would make a neuron fire over a billion times. Use fewer sessions or examples."
        raise InputError(f"schedules.{name} {problem}")
