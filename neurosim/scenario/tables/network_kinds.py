"""The `[network]` table of a scenario, in each of its kinds."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

import networkx as nx
from pydantic import Field, model_validator

from neurosim.errors import prefixed, refusal
from neurosim.laws.activations import ActivationName
from neurosim.laws.read_out import Evidence, ReadOut
from neurosim.network.network import Graph, Network
from neurosim.scenario.distributions import bounded
from neurosim.scenario.items import Items
from neurosim.scenario.settings import ByItem, Count, FilePath, Filled, Key, Listed, Number, Positive, Settings
from neurosim.scenario.tables.constructed_kinds import Constructed
from neurosim.scenario.tables.forgetting import CURVE_KEYS
from neurosim.scenario.tables.torch_module import TorchModule
from neurosim.scenario.tables.vesicles import Vesicles

_USUAL = Evidence()
_Share = Annotated[Number, Field(ge=0)]
_Cut = Annotated[Number, Field(ge=-1e9, le=1e9)]
SECONDS = ("new_seconds", "pass_seconds", "fail_seconds")


class Traces(Settings):
    """Items that are each held by neurons of their own, and recalled while enough of those are retained.

    >>> Traces(items=["cat", "dog"], neurons=8, threshold=3).graph().nodes["cat"]
    {'size': 8}
    """

    kind: Literal["traces"] = "traces"
    items: Positive | Annotated[tuple[str, ...], Filled] = Key(
        1, "the number of items, which are then named 0, 1, 2 and so on, or a list of their names."
    )
    neurons: Count = Key(8, "the number of neurons that hold each item.", ge=1)
    threshold: Annotated[Number, bounded("network.threshold")] = Key(
        1.0, "the retained neurons that an item of average ease needs to be recalled."
    )
    minimum: Count = Key(1, "the retained neurons without which no item is recalled.", ge=0)
    spread: Annotated[Number, bounded("network.spread")] = Key(
        0.0, "how much items differ in ease: a standard deviation, in neurons."
    )
    softness: Annotated[Number, bounded("network.softness")] = Key(
        0.0, "the scale of the luck in each reading, in neurons."
    )
    drift: Annotated[Number, bounded("network.drift")] = Key(
        0.0, "how far each practice moves an item's ease, from 0 to 1."
    )
    history: Annotated[ByItem[str], Filled] | None = Key(
        None,
        'a table with the earlier reviews of each item, in days before time 0: cat = "9.5- 2+". '
        "Without `items`, these are the items.",
    )
    familiarity: Number = Key(3.0, "how much a first view depends on the ease.", ge=0, le=8)
    hard_below: Number = Key(
        _USUAL.hard_below, "the margin below which most passes in `history` are Hard.", ge=-64, le=64
    )
    grade_noise: Number = Key(_USUAL.grade_noise, "the scale of the noise in the grades of `history`.", ge=0.01, le=100)
    slowness: Number = Key(_USUAL.slowness, "the log of the answer time in `history` at a margin of 0.", ge=-10, le=10)
    quickening: Number = Key(_USUAL.quickening, "how far that falls with each neuron of margin.", ge=0, le=10)
    first_pass: Number | None = Key(None, "the share of first views that pass.", gt=0, le=1)
    first_grades: Annotated[tuple[_Share, _Share, _Share], Listed] = Key(
        (0, 1, 0), "a list of the shares of Hard, Good and Easy among those passes."
    )
    grade_cuts: Annotated[tuple[_Cut, _Cut], Listed] | None = Key(
        None, "a list of the two margins above which most passes are Good, and Easy: [1, 6]."
    )
    form: Number = Key(0.0, "how much the learner's form varies: 1 is as people's does.", ge=0, le=100)
    form_now: Annotated[Number, bounded("network.form_now")] | None = Key(
        None, "the slow part of that form at the end of `history`."
    )
    new_seconds: Number = Key(20.0, "the time that a first view takes.", gt=0, le=86400)
    pass_seconds: Number = Key(10.0, "the time that a later pass takes.", gt=0, le=86400)
    fail_seconds: Number = Key(15.0, "the time that a later fail takes.", gt=0, le=86400)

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

    @staticmethod
    def void_elsewhere(keys: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], str]]:
        """The keys that the rest of a scenario has in vain beside traces, or leaves without effect in them."""
        yield ("forgetting", "noise"), "traces have no outputs to add it to. Use network.softness instead"
        reason = "no neuron of a trace feeds another. Remove it, or use a network with weights"
        yield ("forgetting", "contagion"), reason
        for key in ("unit", "decays", "compensate_bias", "bias_drop", *CURVE_KEYS):
            yield ("forgetting", key), "traces have no weights. Remove it"
        if isinstance(keys.get("forgetting"), dict) and keys["forgetting"].get("mode") == "deterministic":
            reason = "it does not move the chance of recall, which is all that this mode gives. Remove it"
            for key in ("drift", "first_pass", "first_grades", "grade_cuts", *SECONDS):
                yield ("network", key), reason
        yield ("task",), "traces need no examples. Remove the table, or use a network with weights"

    @model_validator(mode="after")
    def _can_be_recalled(self) -> Self:
        fix = f"an item has only {self.neurons} neurons, so none could be recalled. Lower it, or raise `neurons`."
        if self.minimum > self.neurons:
            raise refusal("network.minimum", self.minimum, fix)
        is_sharp = not (self.spread or self.softness)
        if is_sharp and isinstance(self.threshold, float) and self.threshold - 0.5 >= self.neurons:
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
        return self.items if isinstance(self.items, int) and not self.history else len(self.named_items())

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        for key, value in super().__repr_args__():
            if key == "history" and value:  # a real one runs to pages
                yield key, f"<the reviews of {len(value):,} items>"
            elif key != "items" or not self.history or key in self.model_fields_set:
                yield key, value

    def read_out(self, drawn: Mapping[str, Any] | None = None) -> ReadOut:
        """`drawn` has values for some dotted keys, in place of the table's own."""
        keys = ("threshold", "spread", "softness", "drift")
        threshold, spread, softness, drift = ((drawn or {}).get(f"network.{key}", getattr(self, key)) for key in keys)
        return ReadOut(self.minimum, threshold, spread, softness, 1 - drift)

    def evidence(self) -> Evidence:
        return Evidence._make(getattr(self, key) for key in Evidence._fields)

    def named_items(self) -> Items:
        if self.history and "items" not in self.model_fields_set:
            return Items(tuple(self.history))
        return Items(range(self.items) if isinstance(self.items, int) else self.items)

    def graph(self) -> Graph:
        """A vertex for each item. Traces share no neurons, so there are no edges."""
        graph: Graph = nx.DiGraph()
        graph.add_nodes_from(self.named_items().names, size=self.neurons)
        return graph


class NetworkFile(Settings):
    """A network with weights, in an npz file."""

    kind: Literal["file"] = "file"
    path: FilePath = Key(..., "an npz file of w0, b0, w1, b1 and so on, relative to the scenario file.")
    activation: ActivationName | Annotated[tuple[ActivationName, ...], Filled] | None = Key(
        None, "that of all hidden layers, or a list with one for each. The default is the file's own, or relu."
    )

    def build(self) -> Network:
        with prefixed("network.path: "):
            return Network.load(self.path, self.activation)


NetworkKind: TypeAlias = Traces | NetworkFile | Constructed | Vesicles | TorchModule
