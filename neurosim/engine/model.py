"""What the clock's processes ask of a memory, whichever kind of network holds it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.dynamics import Dynamics
from neurosim.engine.neurons.contagion import Link
from neurosim.engine.neurons.exact import ExactRetention
from neurosim.engine.neurons.interventions import SetLesion
from neurosim.engine.neurons.population import Population
from neurosim.errors import InputError, refusal
from neurosim.laws.law import RECALL
from neurosim.network.network import Graph
from neurosim.scenario.items import Items

Level: TypeAlias = Literal["all", "layer", "item"]
Scores: TypeAlias = dict[tuple[Level, str], Array]
"""For each level and metric, its values as [replicate, probe, group]."""


class Model(ABC):
    """A network made ready to simulate. It never changes, so all blocks share it."""

    dynamics: Dynamics
    items: Items
    layers: Sequence[int]
    """The number of neurons in each layer."""
    metrics: Mapping[Level, Sequence[str]]
    """What can be measured at each level."""
    default_metrics: Sequence[str]
    block_size: int
    products: int = 0
    """The multiplications in one forward pass, where they are counted."""
    starts_blank: bool
    items_with_history: Array | None = None
    """Which items were reviewed before time 0, if any were."""
    independent_items: bool = False
    """Whether items share no neurons, so that each can be practised at a time of its own."""
    has_outcomes: bool = False
    """Whether each practice of an item is a pass or a fail."""
    recall_by_count: Array | None = None
    """An item's chance of recall with 0, 1, 2, ... neurons retained, if nothing else decides it."""
    is_random: bool = True
    """Whether replicates differ, given the times of their sessions."""
    noise: float = 0.0
    task_y: Array | None = None
    """The task's targets or class numbers, in the order of its examples."""
    why_no_recall: str | None = None
    learns: bool = False
    """Whether practice changes the weights."""
    compensates: bool = False
    lesions: Sequence[SetLesion] = ()
    """In the order of their times."""
    links: Sequence[Link] = ()
    """Those along which losses spread, at the rate `contagion`."""
    contagion: float = 0.0

    @property
    def is_damaged(self) -> bool:
        """Whether neurons are lost in other ways than by their own curve."""
        return bool(self.lesions or self.links)

    @property
    def why_no_exact_retention(self) -> str | None:
        """Why neurons are not each retained by themselves, with the chance that the exact solver gives."""
        if self.dynamics.draws:
            return "parameters are drawn"
        if self.is_damaged:
            return "losses spread from neuron to neuron" if self.links else "lesions strike neurons"
        return "the items start from a history of passes and fails" if self.has_history else None

    @property
    def has_history(self) -> bool:
        return self.items_with_history is not None

    @property
    def nbytes(self) -> int:
        """Roughly how much memory it takes."""
        return self.dynamics.initial.nbytes

    @abstractmethod
    def start(self, replicates: range) -> "Memory":
        """Fresh state for these replicates."""

    @abstractmethod
    def graph(self) -> Graph:
        """A copy of the network's graph, in which each vertex lists the numbers of its `neurons`."""

    @cached_property
    def places(self) -> tuple[list[object], Array, Array]:
        """The graph's vertices; and for each neuron, the position of its vertex among them, and its layer."""
        nodes, positions = self.graph().nodes, np.empty(sum(self.layers), np.int32)
        for position, data in enumerate(nodes.values()):
            positions[data["neurons"]] = position
        return list(nodes), positions, np.array([data["layer"] for data in nodes.values()])[positions]

    @abstractmethod
    def firing_pattern(self, items: Array) -> Array:
        """On how many examples of the flagged items each unit of the intact network fires."""

    @abstractmethod
    def independent_parts(self, level: Level, metric: str) -> Array | int:
        """Over how many separately drawn things a share is counted, in each group of one replicate."""

    def require_lasting_losses(self, feature: str) -> None:
        self.require_neurons(feature)
        if not self.dynamics.losses_last:
            problem = f'{feature} needs losses that last. Set mode = "bernoulli".'
            raise refusal("forgetting.mode", self.dynamics.mode, problem)

    def require_lesions(self, feature: str, permanent: bool) -> None:
        """Refuse `feature` if neurons cannot be lost from outside."""
        self.require_neurons(feature)
        if self.dynamics.scales or not permanent:
            self.require_lasting_losses(feature)
        if self.compensates:
            problem = f"needs the exact p(t), which {feature} breaks. Remove it."
            raise refusal("forgetting.compensate_bias", True, problem)

    def expose_all(self) -> None:  # noqa: B027
        """Get ready to lose even neurons that never forget. Only for a model that no other block is using."""

    def require_practice(self, key: str, practice: int) -> None:
        """Refuse a kind of session that this model cannot hold."""
        law, mode, recalls = self.dynamics.law, self.dynamics.mode, practice == RECALL
        if law.counts and recalls == law.relearns:
            problem = 'under rule = "count" all sessions are recall or none is. Set reinforcement.practice instead.'
            raise InputError(f"{key}: {problem}")
        if recalls and not (self.dynamics.losses_last or (self.dynamics.scales and self.independent_items)):
            raise refusal(key, "recall", f'needs losses that last, but forgetting.mode is "{mode}". Use "study".')
        if recalls and self.why_no_recall:
            raise refusal(key, "recall", self.why_no_recall)

    def why_not(self, metric: str) -> str:
        """Why a metric cannot be measured."""
        return "this kind of network has none."

    def require_neurons(self, feature: str) -> None:  # noqa: B027
        """Refuse `feature` if nothing in the network keeps a state."""


class Memory(ABC):
    """The changing state of one block of replicates."""

    model: Model
    population: Population
    exact: ExactRetention | None = None
    """Each neuron's p(t), kept only where the model itself uses it."""
    log: list[tuple[Array, Array, Array]] | None = None
    """If a list, it gets the lanes, ticks and grades of the reviews of each event."""
    stepwise = False
    """Whether an event may review a lane only once, so that each review can be watched."""

    def retention(self, now: int) -> Array:
        """How much there is of each neuron, as [row, replicate, unit]: 1 or 0, or its p(t) if neurons are scaled."""
        found = self.exact.at(now) if self.exact and self.model.dynamics.scales else self.population.retained(now)
        return np.broadcast_to(found, (len(self.model.dynamics.initial), *self.population.shape))

    def outputs(self, now: int) -> Array:
        """The network's outputs on its task, as [replicate, example, output]."""
        raise InputError("Only a network with weights has `outputs`. Traces have `recalled`.")

    @abstractmethod
    def window(self) -> int:
        """How many probes `read` can take at once."""

    @abstractmethod
    def practise(self, now: Array | int, items: Array, practice: int) -> None:
        """Present the flagged items. The arguments may differ by replicate, as [replicate, 1] and [replicate, item]."""

    @abstractmethod
    def read(self, probes: Array, scores: Scores) -> None:
        """Fill `scores` with the metrics at these ticks, between which there is no practice."""
