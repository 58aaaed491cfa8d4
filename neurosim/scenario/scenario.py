"""A scenario: everything that decides the numbers of a run."""

import math
import shlex
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, Self

import networkx as nx
import pandas as pd
from pydantic import AfterValidator, BeforeValidator, PrivateAttr, model_validator

from neurosim.errors import InputError, refusal
from neurosim.io.durations import as_written, ticks, unit_name
from neurosim.laws.law import Law
from neurosim.laws.named import CURVES
from neurosim.network.network import Network
from neurosim.scenario import sweep as sweeps
from neurosim.scenario.distributions import Distribution, drawable
from neurosim.scenario.draws import LIFESPANS, Draws, read_draws, refuse_overruled
from neurosim.scenario.families import Family, families_of, with_numbers
from neurosim.scenario.keys import Keys, Schedule, build_tables, lookup, nested, place_of, plain
from neurosim.scenario.law import scenario_law
from neurosim.scenario.overrides import arrays_to_lists, changed, merged, with_preset
from neurosim.scenario.schedules.listed import Fixed
from neurosim.scenario.settings import Count, Key, Number, Settings, checked
from neurosim.scenario.tables.forgetting import Forgetting
from neurosim.scenario.tables.learning import Learning
from neurosim.scenario.tables.lesions import Lesion
from neurosim.scenario.tables.network_kinds import NetworkKind, Traces
from neurosim.scenario.tables.probes import Probes
from neurosim.scenario.tables.reinforcement import Reinforcement
from neurosim.scenario.tables.task import Task
from neurosim.scenario.tables.vesicles import Vesicles


def _iso_date(given: object) -> str:
    try:
        return datetime.fromisoformat(str(given)).isoformat(" ", "seconds")
    except ValueError:
        raise ValueError('should be a date with the year first, such as "2027-03-01" or "2027-03-01 19:30".') from None


class Scenario(Settings):
    """A network, how it forgets, how it is practised and when it is probed. Tables may be objects or dictionaries.

    >>> scenario = Scenario(preset="lab", schedules={"twice": {"times": [0, 7]}}, probes={"times": [35]})
    >>> scenario.replace({"forgetting.half_life": "3 weeks"}).forgetting.stability is None
    True
    """

    title: str = Key("", "a line that heads the printed table and the plot.")
    replicates: Count = Key(1000, "the number of Monte Carlo runs of each schedule.", ge=1, lt=2**32)
    precision: Number | None = Key(
        None, "the half-width that the first metric's intervals should reach, such as 0.005.", gt=0
    )
    max_replicates: Count = Key(100_000, "the most replicates to spend on `precision`.", ge=2, lt=2**32)
    seed: Count | None = Key(None, "the seed of all draws. Without it, one is chosen and recorded.", ge=0, lt=2**63)
    time_unit: Annotated[str, AfterValidator(unit_name)] = Key(
        "day", "the unit of bare numbers, and of the times in the results."
    )
    date: Annotated[str, BeforeValidator(_iso_date)] | None = Key(
        None, "the local date and time of time 0. By default a schedule's first date, or a Monday."
    )
    preset: Literal["lab", "flashcards", "facts"] | None = Key(
        None, "a set of parameters fitted to people. Keys given beside it win."
    )
    network: NetworkKind | Network = Key(..., "a table that says what holds the memory; a `preset` has one.")
    task: Task | None = Key(None, "a table with the examples of a network with weights.")
    forgetting: Forgetting = Key(..., "a table with at least `stability` or `half_life`; a `preset` has one.")
    reinforcement: Reinforcement = Key(Reinforcement(), "a table that says what practice does.")
    parameters: dict[str, Annotated[Number | Annotated[str, AfterValidator(as_written)], drawable(duration=True)]] = (
        Key({}, "a table of numbers, durations or distributions by name, for formulas to use.")
    )
    draws: pd.DataFrame | None = Key(
        None, "a table, or its path, with a column for each of some dotted keys and a row for each replicate."
    )
    learning: Learning | None = Key(None, "a table that says how practice trains the weights.")
    schedules: dict[str, Schedule] = Key({}, "a table of schedules by name, as in [schedules.weekly].")
    lesions: dict[str, Lesion] = Key({}, "a table of lesions by name, as in [lesions.stroke].")
    probes: Probes = Key(..., "a table with `every` and `until`, or with `times`.")
    sweep: dict[str, tuple[Any, ...]] = Key({}, "a table of dotted keys, each with a list of values.")

    # With a sweep, the tables above are the first cell's, and these hold the rest.
    _written: Keys = PrivateAttr({})
    _swept: list[Family[Any]] = PrivateAttr([])

    @model_validator(mode="wrap")
    @classmethod
    def _resolve(cls, given: Mapping[str, Any], handler: Callable[[Keys], Self]) -> Self:
        keys: Keys = plain(given)
        if not (axes := sweeps.read_axes(keys.pop("sweep", None))):
            return handler(_built(keys))
        families = families_of(keys, axes, Scenario, _can_differ_by_lane)
        for family in families:
            refuse_overruled(axes, family.scenario.draws)
        labels = {key: tuple(option.label for option in options) for key, options in axes.items()}
        scenario = handler(_cell_at(families, 0).given() | {"sweep": labels})
        scenario._written, scenario._swept = keys | {"sweep": sweeps.written(axes)}, families
        return scenario

    @model_validator(mode="after")
    def _check_across_tables(self) -> Self:
        if self.precision and "replicates" in self.model_fields_set:
            problem = "conflicts with `precision`. Remove it, or rename it `max_replicates` to make it the limit."
            raise refusal("replicates", self.replicates, problem)
        if not self.precision and "max_replicates" in self.model_fields_set:
            problem = "has no effect without `precision`. Give one, or use `replicates`."
            raise refusal("max_replicates", self.max_replicates, problem)
        self.probes.ticks(self.time_unit)
        key = "max_replicates" if self.precision else "replicates"
        if self.draws is not None and getattr(self, key) > len(self.draws):
            raise refusal(key, getattr(self, key), f"`draws` has only {len(self.draws):,} rows. Give at most so many.")
        typical = self.typical()
        typical.law()
        typical.forgetting.check(self.time_unit)
        if isinstance(self.network, Vesicles):
            self.network.check(self.forgetting)
        for name, schedule in self.schedules.items():
            schedule.check(f"schedules.{name}", self.time_unit)
        for name, lesion in self.lesions.items():
            checked(f"lesions.{name}.time", lesion.time, ticks, self.time_unit)
        if self.schedules:
            self.reinforcement.require_complete()
        exact = self.forgetting.mode == "deterministic" and isinstance(self.network, Traces)
        if self.reinforcement.practice == "recall" and self.forgetting.mode != "bernoulli" and not exact:
            problem = f'needs losses that last, but forgetting.mode is "{self.forgetting.mode}". Use "study".'
            raise refusal("reinforcement.practice", "recall", problem)
        if self.reinforcement.practice == "recall" and self.forgetting.compensate_bias:
            problem = 'needs the exact p(t) of each layer, which recall practice does not have. Use practice = "study".'
            raise refusal("forgetting.compensate_bias", True, problem)
        return self

    def _drawn(self) -> Draws:
        tables = {name: vars(getattr(self, name)) for name in ("forgetting", "reinforcement", "network")}
        sources: dict[str, Any] = {}
        for name, table in (tables | {"parameters": self.parameters}).items():
            sources |= {f"{name}.{key}": value for key, value in table.items() if type(value) is Distribution}
        if self.draws is not None:
            sources |= {str(key): column.to_numpy() for key, column in self.draws.items()}
        return Draws(sources, self.time_unit)

    def typical(self) -> Self:
        """The scenario with each parameter that is drawn held at its median."""
        medians = self._drawn().medians()
        return with_numbers(self, medians).model_copy(update={"draws": None}) if medians else self

    def _families(self) -> list[Family["Scenario"]]:
        return self._swept or [Family(self, {0: {}})]

    def _unlike_cells(self) -> list["Scenario"]:
        """One of each family, for questions that no ordinary number bears on."""
        return [family.scenario for family in self._families()]

    def law(self) -> Law:
        return scenario_law(self.forgetting, self.reinforcement, self.parameters, self.schedules, self.time_unit)

    def first_date(self) -> str | None:
        """That of time 0: the `date`, or else the first day that a schedule lists, if no history comes before it."""
        dates = [day for own in self.schedules.values() if isinstance(own, Fixed) for day in own.dates()]
        return self.date or (min(dates)[:10] if dates and not getattr(self.network, "history", None) else None)

    def given(self) -> Keys:
        return dict(self._written) or super().given()

    def replace(self, changes: Mapping[str, Any]) -> "Scenario":
        """A copy with some dotted keys changed. Keys that a change makes void are dropped, and None removes a key.

        A table that is given as a value, as in `{"schedules": {...}}`, takes the place of the whole old one. A swept
        key that is given a value is no longer swept.
        """
        return Scenario(**changed(plain(self), changes))

    def for_replay(self) -> "Scenario":
        """One cell, less the metrics of which a run folder has only the names. They change no draw."""
        self.refuse_sweep()
        kept = [metric for metric in self.probes.metrics or () if callable(metric) or not metric.endswith("()")]
        return self.replace({"probes.metrics": kept or None}) if self.probes.own_metrics() else self

    def cells(self) -> list["Cell"]:
        """Each combination of the swept values, in the order of the tables. Without a sweep there is one."""
        found = {position: family.cell(position) for family in self._families() for position in family.cells}
        return [Cell(labels, found[position]) for position, labels in enumerate(sweeps.cell_labels(self.sweep))]

    def cell(self, values: Mapping[str, Any]) -> "Scenario":
        """One cell of the sweep as a plain scenario, to replay, draw or run live. `values` may be a row of a table.

        >>> import neurosim as ns
        >>> ns.load("sweep").cell({"schedules.spaced.gap": 7, "forgetting.stability": 2}).forgetting.stability
        2.0
        """
        if missing := [key for key in self.sweep if key not in values]:
            raise InputError(f"{missing[0]} is missing. A cell has a value for each of {', '.join(self.sweep)}.")
        labels = sweeps.chosen(self.sweep, {key: values[key] for key in self.sweep})
        return _cell_at(self._families(), sweeps.cell_labels(self.sweep).index(labels))

    def refuse_sweep(self) -> None:
        """For what takes one cell at a time."""
        if self.sweep:
            first, count = {key: own[0] for key, own in self.sweep.items()}, math.prod(map(len, self.sweep.values()))
            settings = " ".join(f"--set {shlex.quote(f'{key}={label}')}" for key, label in first.items())
            raise InputError(
                f"sweep has {count:,} cells, and this takes one. "
                f"Choose it with {settings}, or in Python with `scenario.cell({first})`."
            )


class Cell(NamedTuple):
    labels: sweeps.Labels
    scenario: Scenario


def _built(keys: Keys) -> Keys:
    """The keys with their preset's, and with each table checked and made an object."""
    if isinstance(keys.get("network"), nx.DiGraph):
        keys["network"] = Network(keys["network"])
    if hasattr(model := keys.get("network"), "named_modules") or hasattr(model, "fit"):
        ways = "Network.from_sklearn, Network.from_torch or TorchModule"
        raise InputError(f"network is a {type(model).__name__}. Hand it over with {ways}.")
    if isinstance(keys.get("task"), pd.DataFrame):
        keys["task"] = {"table": keys["task"]}
    arrays_to_lists(keys)
    keys = with_preset(keys)
    if keys.get("draws") is not None:
        keys = _with_draws(keys)
    build_tables(keys, Scenario.model_fields)
    return keys


def _with_draws(keys: Keys) -> Keys:
    """Read the table. A key that only it gives gets a value too, so that it is checked like any other."""
    table = read_draws(keys, checked("time_unit", str(keys.get("time_unit", "day")), unit_name))
    keys.setdefault("max_replicates" if keys.get("precision") else "replicates", len(table))
    absent = (key for key in map(str, table) if lookup(keys, tuple(key.split("."))) is None)
    return merged(keys | {"draws": table}, nested({key: float(table[key].max()) for key in absent}))


def _can_differ_by_lane(cell: Scenario, key: str) -> bool:
    """Whether cells like this one, with other numbers for `key`, get exactly their own results from its plan."""
    place, forgetting, law = place_of(key, None), cell.forgetting, cell.typical().law()
    kinds = {getattr(table, "kind", None) for table in (cell.network, *cell.schedules.values())}
    planned_by_law = getattr(cell.network, "history", None) or forgetting.curves() or cell._drawn() or "target" in kinds
    own_learning = cell.learning and cell.learning.function
    users_code = cell.probes.own_metrics() or own_learning or kinds & {"function", "process", "torch"}
    # A log is of one cell, and BLAS rounds the sums of noise by the size of the block.
    if planned_by_law or users_code or cell.probes.events or forgetting.noise or lookup(plain(cell), place) is None:
        return False
    random_traces = "traces" in kinds and forgetting.mode != "deterministic"
    if place[0] == "schedules":  # each cell waits for the others' sessions, which pays only if they are few
        schedule = cell.schedules[place[1]]
        return random_traces and 0 < getattr(schedule, "sessions", 0) <= 50 and not schedule.named_items()
    if place[0] == "network":
        return random_traces
    if place[1] in law.curve_parameters:  # which a half-life, or the table of a user's curve, is worked out from
        return law.curve in CURVES and forgetting.half_life is None
    return law.is_scale_free if key in LIFESPANS else place[1] not in ("ceiling", "refractory")


def _cell_at(families: list[Family[Scenario]], position: int) -> Scenario:
    return next(family.cell(position) for family in families if position in family.cells)
