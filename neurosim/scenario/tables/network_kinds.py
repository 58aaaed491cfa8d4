"""The `[network]` table of a scenario, in each of its kinds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

import networkx as nx
from pydantic import BeforeValidator, Field, model_validator

from neurosim.errors import prefixed, refusal
from neurosim.laws.activations import ActivationName
from neurosim.laws.read_out import Evidence, ReadOut
from neurosim.network.network import Graph, Network
from neurosim.scenario.distributions import bounded
from neurosim.scenario.items import Items
from neurosim.scenario.settings import Count, FilePath, Filled, Listed, Number, Settings, by_text
from neurosim.scenario.tables.constructed_kinds import Constructed
from neurosim.scenario.tables.torch_module import TorchModule
from neurosim.scenario.tables.vesicles import Vesicles

READ_OUT_BOUNDS: dict[str, dict[str, float]] = {
    "threshold": {"ge": -1e9, "le": 1e9}, "spread": {"ge": 0, "le": 1e9}, "softness": {"ge": 0, "le": 1e9},
    "drift": {"ge": 0, "le": 1},
}  # fmt: skip
"""The keys of the read-out that may differ between replicates."""
_DRAWABLE = {key: bounded(**bounds) for key, bounds in READ_OUT_BOUNDS.items()}
_Share = Annotated[Number, Field(ge=0)]
_Cut = Annotated[Number, Field(ge=-1e9, le=1e9)]
SECONDS = ("new_seconds", "pass_seconds", "fail_seconds")


class Traces(Settings):
    """Items that are each held by neurons of their own, and recalled while enough of those are retained.

    >>> Traces(items=["cat", "dog"], neurons=8, threshold=3).graph().nodes["cat"]
    {'size': 8}
    """

    kind: Literal["traces"] = "traces"
    items: Annotated[Count, Field(ge=1)] | Annotated[tuple[str, ...], Filled] = Field(
        1, description="the number of items, which are then named 0, 1, 2 and so on, or a list of their names."
    )
    neurons: Count = Field(8, ge=1, description="the number of neurons that hold each item.")
    threshold: Annotated[Number, _DRAWABLE["threshold"]] = Field(
        1.0, description="the retained neurons that an item of average ease needs to be recalled."
    )
    minimum: Count = Field(1, ge=0, description="the retained neurons without which no item is recalled.")
    spread: Annotated[Number, _DRAWABLE["spread"]] = Field(
        0.0, description="how much items differ in ease: a standard deviation, in neurons."
    )
    softness: Annotated[Number, _DRAWABLE["softness"]] = Field(
        0.0, description="the scale of the luck in each reading, in neurons."
    )
    drift: Annotated[Number, _DRAWABLE["drift"]] = Field(
        0.0, description="how far each practice moves an item's ease, from 0 to 1."
    )
    history: Annotated[dict[str, str], BeforeValidator(by_text), Filled] | None = Field(
        None,
        description='a table with the earlier reviews of each item, in days before time 0: cat = "9.5- 2+". '
        "Without `items`, these are the items.",
    )
    familiarity: Number = Field(3.0, ge=0, le=8, description="how much a first view depends on the ease.")
    hard_below: Number = Field(
        Evidence().hard_below, ge=-64, le=64, description="the margin below which most passes in `history` are Hard."
    )
    grade_noise: Number = Field(
        Evidence().grade_noise, ge=0.01, le=100, description="the scale of the noise in the grades of `history`."
    )
    slowness: Number = Field(
        Evidence().slowness, ge=-10, le=10, description="the log of the answer time in `history` at a margin of 0."
    )
    quickening: Number = Field(
        Evidence().quickening, ge=0, le=10, description="how far that falls with each neuron of margin."
    )
    first_pass: Number | None = Field(None, gt=0, le=1, description="the share of first views that pass.")
    first_grades: Annotated[tuple[_Share, _Share, _Share], Listed] = Field(
        (0, 1, 0), description="a list of the shares of Hard, Good and Easy among those passes."
    )
    grade_cuts: Annotated[tuple[_Cut, _Cut], Listed] | None = Field(
        None, description="a list of the two margins above which most passes are Good, and Easy: [1, 6]."
    )
    form: Number = Field(0.0, ge=0, le=100, description="how much the learner's form varies: 1 is as people's does.")
    form_now: Annotated[Number, _DRAWABLE["threshold"]] | None = Field(
        None, description="the slow part of that form at the end of `history`."
    )
    new_seconds: Number = Field(20.0, gt=0, le=86400, description="the time that a first view takes.")
    pass_seconds: Number = Field(10.0, gt=0, le=86400, description="the time that a later pass takes.")
    fail_seconds: Number = Field(15.0, gt=0, le=86400, description="the time that a later fail takes.")

    @classmethod
    def void_keys(cls, keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        if not keys.get("spread") or (keys.get("history") is None and not keys.get("first_pass")):
            yield "familiarity", "it needs a `spread`, and a `history` or `first_pass`. Remove it, or give those"
        if not keys.get("first_pass"):
            yield "first_grades", "no first view passes. Remove it, or give `first_pass`"
        if not keys.get("form") or keys.get("history") is None:
            yield "form_now", "it needs a `form` and a `history`. Remove it, or give both"
        for key in Evidence._fields if keys.get("history") is None else ():
            yield key, "it says how a `history` is read. Remove it, or give one"
        if not keys.get("spread"):
            yield "drift", "it moves an item's ease, which counts only with a `spread`. Remove it, or give one"

    @model_validator(mode="after")
    def _can_be_recalled(self) -> Self:
        fix = f"an item has only {self.neurons} neurons, so none could be recalled. Lower it, or raise `neurons`."
        if self.minimum > self.neurons:
            raise refusal("network.minimum", self.minimum, fix)
        if (
            isinstance(self.threshold, float)
            and self.threshold - 0.5 >= self.neurons
            and not (self.spread or self.softness)
        ):
            raise refusal("network.threshold", self.threshold, fix)
        if isinstance(self.items, tuple) and len(set(self.items)) < len(self.items):
            raise refusal("network.items", list(self.items), "lists a name twice. Give each item its own.")
        if self.grade_cuts and self.grade_cuts[0] > self.grade_cuts[1]:
            raise refusal("network.grade_cuts", list(self.grade_cuts), "should have the lower first. Swap them.")
        if not sum(self.first_grades):
            raise refusal("network.first_grades", list(self.first_grades), "are all 0. Give shares: [0.1, 0.8, 0.1].")
        return self

    @property
    def has_grades(self) -> bool:
        return bool(self.grade_cuts or self.first_grades[0] or self.first_grades[2])

    @property
    def is_personal(self) -> bool:
        """Whether answers depend on more than the trace, the ease and luck."""
        return bool(self.grade_cuts or self.first_pass or self.form)

    @property
    def item_count(self) -> int:
        return self.items if isinstance(self.items, int) and not self.history else len(self._names)

    @property
    def _names(self) -> Sequence[int | str]:
        if self.history and "items" not in self.model_fields_set:
            return tuple(self.history)
        return range(self.items) if isinstance(self.items, int) else self.items

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        for key, value in super().__repr_args__():
            if key == "history" and value:  # a real one runs to pages
                yield key, f"<the reviews of {len(value):,} items>"
            elif key != "items" or not self.history or key in self.model_fields_set:
                yield key, value

    def read_out(self, drawn: Mapping[str, Any] | None = None) -> ReadOut:
        """`drawn` has values for some dotted keys, in place of the table's own."""
        threshold, spread, softness, drift = (
            (drawn or {}).get(f"network.{key}", getattr(self, key)) for key in READ_OUT_BOUNDS
        )
        return ReadOut(self.minimum, threshold, spread, softness, 1 - drift)

    def evidence(self) -> Evidence:
        return Evidence._make(getattr(self, key) for key in Evidence._fields)

    def named_items(self) -> Items:
        return Items(self._names)

    def graph(self) -> Graph:
        """A vertex for each item. Traces share no neurons, so there are no edges."""
        graph: Graph = nx.DiGraph()
        graph.add_nodes_from(self.named_items().names, size=self.neurons)
        return graph


class NetworkFile(Settings):
    """A network with weights, in an npz file."""

    kind: Literal["file"] = "file"
    path: FilePath = Field(description="an npz file of w0, b0, w1, b1 and so on, relative to the scenario file.")
    activation: ActivationName | Annotated[tuple[ActivationName, ...], Filled] | None = Field(
        None,
        description="that of all hidden layers, or a list with one for each. The default is the file's own, or relu.",
    )

    def build(self) -> Network:
        with prefixed("network.path: "):
            return Network.load(self.path, self.activation)


NetworkKind: TypeAlias = Traces | NetworkFile | Constructed | Vesicles | TorchModule
