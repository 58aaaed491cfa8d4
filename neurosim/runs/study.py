"""A study: the cells of a seeded scenario, their plans, and their jobs."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.construction.building import network_and_examples
from neurosim.engine.live.recording import record
from neurosim.engine.model import Level
from neurosim.engine.plan import NO_SCHEDULE, Plan, make_plan
from neurosim.errors import refusal, require_memory
from neurosim.io.durations import TICKS
from neurosim.runs.blocks import Job, Series
from neurosim.scenario.families import Family
from neurosim.scenario.keys import KeyPath, lookup, plain, tables
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.sweep import Labels, cell_labels, chosen, in_cell
from neurosim.scenario.tables.probes import metric_name
from neurosim.scenario.tables.task import ARRAYS, Task
from neurosim.scenario.tables.torch_module import TorchModule

RowsBySeries: TypeAlias = dict[Series, dict[str, Array]]
"""The positions of a summary's rows, by cell and schedule and then by metric."""

_FIRST_REPLICATES = 100  # of a run to a precision
_BYTES_OF_KEPT_PLANS = 2**28
_BYTES_FOR_A_SUMMARY_ROW = 200
_BYTES_FOR_AN_EVENT = 150  # as a table, and again in pandas
_EVENTS_IN_A_BLOCK = 2**20
_planning = threading.Lock()


def shapes_the_inputs(key: str) -> bool:
    """Whether cells that differ in this swept key can have different networks or examples."""
    return key.partition(".")[0] in ("network", "task") and key != "task.tolerance"


class Plans:
    """Each cell's plan, made when it is asked for. Cells share their network and examples wherever they can.

    A pickled copy has the networks and examples but no plans, so it holds each network once and needs no files.
    """

    def __init__(self, families: Sequence[Family[Scenario]], inputs_of: Sequence[Hashable], without: str = "") -> None:
        self._families, self._inputs_of, self._without = families, inputs_of, without
        self.inputs: dict[Hashable, Any] = {}
        """The networks so far, each with its examples."""
        self._kept: dict[int, Plan] = {}
        self._bytes = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}, "_bytes": 0}

    def __getitem__(self, cell: int) -> Plan:
        with _planning:
            if cell not in self._kept:
                while len(self._kept) > 1 and self._bytes > _BYTES_OF_KEPT_PLANS:
                    self._bytes -= _bytes_of(self._kept.pop(next(iter(self._kept))))
                plan = self._kept[cell] = self._plan(self.scenario(cell), self._inputs_of[cell])
                for metrics in plan.metrics.values():
                    metrics[:] = [metric for metric in metrics if metric != self._without]
                self._bytes += _bytes_of(plan)
            return self._kept[cell]

    def scenario(self, cell: int) -> Scenario:
        return self._families[cell].cell(cell)

    def _plan(self, scenario: Scenario, key: Hashable) -> Plan:
        assert scenario.seed is not None
        if isinstance(scenario.network, TorchModule) and scenario.task:  # which is not built, but has examples
            if key not in self.inputs:
                self.inputs[key] = None, scenario.task.examples()
            examples = self.inputs[key][1]
            task = Task(**{name: getattr(examples, name) for name in ARRAYS}, tolerance=scenario.task.tolerance)
            return make_plan(scenario.model_copy(update={"task": task}), scenario.seed)
        return make_plan(scenario, scenario.seed, partial(self._build, key))

    def _build(self, key: Hashable, *sources: Any) -> Any:
        if key not in self.inputs:
            self.inputs[key] = network_and_examples(*sources)
        return self.inputs[key]


def _bytes_of(plan: Plan) -> int:
    """A rough size that counts only the large arrays."""
    tables = (value for table in plan.timetables.values() for value in vars(table).values())
    return plan.model.nbytes + sum(getattr(value, "nbytes", 0) for value in (plan.probes, *tables))


class Study:
    """With `read`, nothing is simulated, so stubs replace the user's functions, of which a folder has only names."""

    def __init__(self, scenario: Scenario, read: bool = False, manifest: dict[str, Any] | None = None) -> None:
        self.scenario, self.sweep, self.labels = scenario, scenario.sweep, cell_labels(scenario.sweep)
        self.families = [Family(_with_stand_ins(own) if read else own, cells) for own, cells in scenario._families()]
        of_cells = {cell: family for family in self.families for cell in family.cells}
        families = [of_cells[cell] for cell in range(len(self.labels))]
        self.firsts = [next(iter(family.cells)) for family in families]
        """For each cell, the first of its family."""
        self.scenarios = [family.scenario for family in families]
        """For each cell, that of its family. `plans.scenario` gives its own."""
        self.schedules = [list(cell.schedules) or [NO_SCHEDULE] for cell in self.scenarios]
        self.replicates = [cell.replicates for cell in self.scenarios]
        if scenario.precision:  # no fewer than a folder holds, and enough to reach those whose events are asked for
            listed = [own.probes.events for own, _ in self.families if isinstance(own.probes.events, tuple)]
            least = [_FIRST_REPLICATES, *(number + 1 for numbers in listed for number in numbers)]
            self.resize(min(max(*least, manifest["replicates"] if manifest else 0), scenario.max_replicates))
        self.schedule_names = list(dict.fromkeys(name for names in self.schedules for name in names))
        self.levels: list[Level] = ["all", *dict.fromkeys(level for own, _ in self.families for level in own.probes.by)]
        self._positions = {tuple(labels.values()): cell for cell, labels in enumerate(self.labels)}
        self._probes: dict[int, Array] = {}
        shaping = list(filter(shapes_the_inputs, self.sweep))
        inputs_of = [tuple(labels[key] for key in shaping) for labels in self.labels]
        # A folder that lists no metrics is from a release that did not measure `seen`.
        self.plans = Plans(families, inputs_of, "seen" if manifest and "metrics" not in manifest else "")

    def probes(self, cell: int) -> Array:
        if (cell := self.firsts[cell]) not in self._probes:
            self._probes[cell] = self.scenarios[cell].probes.ticks(self.scenarios[cell].time_unit)
        return self._probes[cell]

    def family_plan(self, cell: int) -> Plan:
        """The cell's own but for the numbers in which its family differs, and so much quicker for a whole sweep."""
        return self.plans[self.firsts[cell]]

    def known_plan(self, cell: int) -> Plan | None:
        """None for a PyTorch module of which a folder has only the name."""
        return None if isinstance(getattr(self.scenarios[cell].network, "module", None), str) else self.plans[cell]

    def resize(self, replicates: int) -> None:
        self.replicates = [replicates] * len(self.labels)

    def job(self, cell: int, schedule: str) -> Job:
        return Job(schedule, range(self.replicates[cell]), cell)

    def jobs(self) -> Iterator[Job]:
        """All replicates of each schedule in each cell, in the order of the tables."""
        return (self.job(cell, schedule) for cell, names in enumerate(self.schedules) for schedule in names)

    @cached_property
    def attributes_of_events(self) -> dict[Hashable, Any]:
        """For `DataFrame.attrs`: when the log ends, or if cells end apart, their labels and ends, earliest first."""
        timing = [key for key in self.sweep if key.partition(".")[0] in ("probes", "time_unit")]
        ends = {
            tuple(self.labels[cell][key] for key in timing): float(self.probes(cell)[-1] / TICKS[own.time_unit])
            for cell, own in enumerate(self.scenarios)
        }
        listed = [[dict(zip(timing, own, strict=True)), ends[own]] for own in sorted(ends, key=ends.__getitem__)]
        return {"until": listed if len(set(ends.values())) > 1 else listed[0][1]}

    @cached_property
    def layout(self) -> "Layout":
        return Layout(self)

    def position(self, labels: Labels) -> int:
        return self._positions[tuple(labels[key] for key in self.sweep)]

    def rows_by_series(self, table: pd.DataFrame) -> RowsBySeries:
        keys, found = [*self.sweep, "schedule", "metric"], RowsBySeries()
        groups = table.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy()
        stretches = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
        firsts = table[keys].iloc[[rows[0] for rows in stretches]].to_numpy(object).tolist()
        for (*labels, schedule, metric), rows in zip(firsts, stretches, strict=True):
            if (cell := self._positions.get(tuple(labels))) is None:  # a table read from text may have 5 for "5"
                cell = self.position(chosen(self.sweep, dict(zip(self.sweep, labels, strict=True))))
            found.setdefault((cell, schedule), {})[metric] = rows
        return found


class Layout:
    """What the tables of all cells must have in common, and how large they are. It plans, or refuses, every family."""

    def __init__(self, study: Study) -> None:
        self.metrics: dict[Level, list[str]] = {level: [] for level in study.levels}
        self.block_sizes: dict[int, int] = {}  # by the first cell of each family
        self.bytes_of_a_replicate: dict[int, int] = {}  # in memory, for all cells of each family
        self.text_items, self.most_probes, summary_rows = False, 0, 0
        for cell, count in Counter(study.firsts).items():
            with in_cell(study.labels[cell]):
                plan = study.plans[cell]
                events, share = _events(plan, study.scenarios[cell], study.replicates[cell])
            for level, names in plan.metrics.items():
                self.metrics[level] += [name for name in names if name not in self.metrics[level]]
            self.text_items |= isinstance(plan.model.items.names[0], str)
            rows = sum(len(plan.probes) * len(plan.groups(level)) for level in plan.metrics)
            row_bytes = 24 + 8 * len(study.sweep)
            size = 2 * (12 * plan.scores_in_a_replicate + row_bytes * rows) + events * share * _BYTES_FOR_AN_EVENT
            self.bytes_of_a_replicate[cell] = round(count * len(plan.timetables) * size)
            few = events * share * study.replicates[cell] <= _EVENTS_IN_A_BLOCK
            most = plan.block_size
            self.block_sizes[cell] = most if few else max(1, min(most, _EVENTS_IN_A_BLOCK // events))
            summary_rows += count * plan.scores_in_a_replicate * len(plan.timetables)
            self.most_probes = max(self.most_probes, len(plan.probes))
        sweep = f"sweep has {len(study.labels):,} cells, whose summary has {summary_rows:,} rows"
        require_memory(_BYTES_FOR_A_SUMMARY_ROW * summary_rows, sweep, "List fewer values, or probe less often.")


def _events(plan: Plan, scenario: Scenario, replicates: int) -> tuple[int, float]:
    """How many events a recorded replicate has, estimated from the first, and the share that is recorded."""
    if not plan.recorded:
        return 0, 0.0
    count = scenario.max_replicates if scenario.precision else scenario.replicates
    if plan.recorded is not True and max(plan.recorded) >= count:
        problem = f"the run has only the replicates 0 to {count - 1:,}. List some of those."
        raise refusal("probes.events", list(plan.recorded), problem)
    events = max(len(record(plan, schedule, range(1))) for schedule in plan.timetables)
    return events, 1.0 if plan.recorded is True else min(len(plan.recorded) / replicates, 1.0)


def functions_of(scenario: Scenario) -> list[KeyPath]:
    """Where a scenario has the user's functions, or their names."""
    found = tables(plain(scenario))
    places = [(*place, key) for place, _, table in found for key in table.keys() & {"function", "process"}]
    return places + [("probes", "metrics")] * bool(scenario.probes.own_metrics())


def _stand_in(name: str) -> Callable[[Any], None]:
    def function(_: Any) -> None:
        pass

    function.__name__ = name
    return function


def _with_stand_ins(scenario: Scenario) -> Scenario:
    keys, places = plain(scenario), functions_of(scenario)
    for place in places:
        lookup(keys, place[:-1])[place[-1]] = _stand_in(place[-1])
    if own := scenario.probes.own_metrics():
        names = map(metric_name, scenario.probes.metrics or ())
        keys["probes"]["metrics"] = [_stand_in(name) if name in own else name for name in names]
    return Scenario(**keys) if places else scenario
