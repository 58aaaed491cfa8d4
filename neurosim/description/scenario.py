"""A scenario: everything that decides the numbers of a run."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import networkx as nx
import pandas as pd
from pydantic import AfterValidator, Field, model_validator

from neurosim.description.durations import unit_name
from neurosim.description.keys import (
    Keys,
    dotted,
    nested,
    overlay,
    plain,
    refuse_misplaced_keys,
    refuse_void_keys,
    tables,
    whole_tables,
)
from neurosim.description.learning import Learning
from neurosim.description.network import Network
from neurosim.description.network_kinds import NetworkKind, Traces
from neurosim.description.presets import PRESETS
from neurosim.description.schedule_kinds import Schedule
from neurosim.description.sections import Forgetting, Probes, Reinforcement
from neurosim.description.settings import Count, Number, Settings, build
from neurosim.description.task import Task
from neurosim.description.vesicles import Vesicles
from neurosim.errors import InputError, refusal, suggest


class Scenario(Settings):
    """A network, how it forgets, how it is practised and when it is probed. Tables may be objects or dictionaries.

    >>> scenario = Scenario(preset="lab", schedules={"twice": {"times": [0, 7]}}, probes={"times": [35]})
    >>> scenario.replace({"forgetting.half_life": "3 weeks"}).forgetting.stability is None
    True
    """

    title: str = Field("", description="a line that heads the printed table and the plot.")
    replicates: Count = Field(1000, ge=1, lt=2**32, description="the number of Monte Carlo runs of each schedule.")
    precision: Number | None = Field(
        None, gt=0, description="the half-width that the first metric's intervals should reach, such as 0.005."
    )
    max_replicates: Count = Field(100_000, ge=2, lt=2**32, description="the most replicates to spend on `precision`.")
    seed: Count | None = Field(
        None, ge=0, lt=2**63, description="the seed of all draws. Without it, one is chosen and recorded."
    )
    time_unit: Annotated[str, AfterValidator(unit_name)] = Field(
        "day", description="the unit of bare numbers, and of the times in the results."
    )
    preset: Literal["lab", "flashcards"] | None = Field(
        None, description="a set of parameters fitted to people. Keys given beside it win."
    )
    network: NetworkKind | Network = Field(description="a table that says what holds the memory; a `preset` has one.")
    task: Task | None = Field(None, description="a table with the examples of a network with weights.")
    forgetting: Forgetting = Field(description="a table with at least `stability` or `half_life`; a `preset` has one.")
    reinforcement: Reinforcement = Field(Reinforcement(), description="a table that says what practice does.")
    learning: Learning | None = Field(None, description="a table that says how practice trains the weights.")
    schedules: dict[str, Schedule] = Field({}, description="a table of schedules by name, as in [schedules.weekly].")
    probes: Probes = Field(description="a table with `every` and `until`, or with `times`.")

    @model_validator(mode="before")
    @classmethod
    def _resolve(cls, given: Mapping[str, Any]) -> Keys:
        keys: Keys = plain(given)
        if isinstance(keys.get("network"), nx.DiGraph):
            keys["network"] = Network(keys["network"])
        if hasattr(model := keys.get("network"), "named_modules") or hasattr(model, "fit"):
            ways = "Network.from_sklearn, Network.from_torch or TorchModule"
            raise InputError(f"network is a {type(model).__name__}. Hand it over with {ways}.")
        if isinstance(keys.get("task"), pd.DataFrame):
            keys["task"] = {"table": keys["task"]}
        keys = overlay(_preset_keys(keys.get("preset")), keys) if keys.get("preset") is not None else keys
        refuse_misplaced_keys(keys, cls.model_fields)
        refuse_void_keys(keys)
        for place, table_class, table in list(tables(keys)):
            (keys if len(place) == 1 else keys[place[0]])[place[-1]] = build(table_class, table, dotted(place))
        _require_tables(keys)
        return keys

    @model_validator(mode="after")
    def _check_across_tables(self) -> Self:
        if self.precision and "replicates" in self.model_fields_set:
            problem = "conflicts with `precision`. Remove it, or rename it `max_replicates` to make it the limit."
            raise refusal("replicates", self.replicates, problem)
        if not self.precision and "max_replicates" in self.model_fields_set:
            problem = "has no effect without `precision`. Give one, or use `replicates`."
            raise refusal("max_replicates", self.max_replicates, problem)
        self.probes.ticks(self.time_unit)
        self.forgetting.check(self.time_unit)
        if isinstance(self.network, Vesicles):
            self.network.check(self.forgetting)
        for name, schedule in self.schedules.items():
            schedule.check(f"schedules.{name}", self.time_unit)
        if self.schedules:
            self.reinforcement.require_complete()
        if self.reinforcement.practice == "recall" and self.forgetting.mode != "bernoulli":
            problem = f'needs losses that last, but forgetting.mode is "{self.forgetting.mode}". Use "study".'
            raise refusal("reinforcement.practice", "recall", problem)
        if self.reinforcement.practice == "recall" and self.forgetting.compensate_bias:
            problem = 'needs the exact p(t) of each layer, which recall practice does not have. Use practice = "study".'
            raise refusal("forgetting.compensate_bias", True, problem)
        return self

    def refuse_unused_reinforcement(self) -> None:
        """Without a schedule most of `[reinforcement]` does nothing in a run. A live simulation can still use it."""
        if self.learning and not self.schedules:
            raise InputError("[learning] has no effect without practice. Add a schedule, or remove it.")
        inherited = PRESETS[self.preset]["reinforcement"] if self.preset else {}
        used = ("rule", "recruit") if isinstance(self.network, Traces) else ()  # by their one study at 0
        for key, value in {} if self.schedules else self.reinforcement.given().items():
            if key not in used and value not in (inherited.get(key), Reinforcement.model_fields[key].default):
                raise refusal(
                    f"reinforcement.{key}", value, "has no effect without practice. Add a schedule, or remove it."
                )

    def replace(self, changes: Mapping[str, Any]) -> "Scenario":
        """A copy with some dotted keys changed. Keys that a change makes void are dropped, and None removes a key.

        A table that is given as a value, as in `{"schedules": {...}}`, takes the place of the whole old one.
        """
        return Scenario(**changed(plain(self), changes))


def changed(keys: Keys, changes: Mapping[str, Any]) -> Keys:
    """A scenario's keys after the dotted `changes`."""
    new = nested(changes)
    if new.get("precision") is not None:
        new = {"replicates": None} | new
    elif "precision" in new or new.get("replicates") is not None:
        new = {"precision": None, "max_replicates": None} | new
    if "preset" in new and keys.get("preset") is not None:
        keys = plain(keys)
        for section, inherited in _preset_keys(keys["preset"]).items():
            if isinstance(keys.get(section), dict):
                keys[section] = {key: value for key, value in keys[section].items() if inherited.get(key) != value}
    return overlay(keys, new, whole_tables(changes))


def _preset_keys(name: object) -> Keys:
    if not isinstance(name, str) or name not in PRESETS:
        raise refusal("preset", name, f"unknown preset. {suggest(name, PRESETS)}")
    return PRESETS[name]


def _require_tables(keys: Keys) -> None:
    """Say it in a scenario's terms when a value stands where a table belongs."""
    schedules = keys.get("schedules", {})
    found = {name: keys.get(name) for name in ("network", "task", "forgetting", "reinforcement", "learning", "probes")}
    if not isinstance(schedules, dict):
        raise InputError("schedules should be tables with names. Write [schedules.NAME] above each one's keys.")
    for name, value in (found | {f"schedules.{name}": value for name, value in schedules.items()}).items():
        if value is not None and not isinstance(value, Settings | Network):
            header = "schedules.NAME" if name.startswith("schedules") else name
            raise refusal(name, value, f"should be a table. Write [{header}] with its keys below it.")
