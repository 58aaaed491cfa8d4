"""G-functions (Def. 2.6), and the bundled targets."""

from collections.abc import Callable, Hashable, Mapping
from typing import TypeAlias

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from neurosim.compiled.vectors import Array
from neurosim.construction.graphs import layered_graph, sources, tree_graph
from neurosim.errors import InputError, require_memory
from neurosim.io.arrays import finite_array
from neurosim.network.network import Graph, as_rows
from neurosim.network.validation import check_structure, ordered_inputs
from neurosim.scenario.tables.constructed_kinds import TargetName
from neurosim.scenario.tables.task import Task

Constituent: TypeAlias = Callable[..., ArrayLike]


class GFunction:
    """A function that is composed along a connected DAG, whose sources are its variables.

    `constituents` maps every other vertex to its function, or is one function for them all. Each gets an array for
    each in-edge, in the order that a `Network` on this graph would take them.

    >>> f = GFunction(tree_graph(3), {"h1.1": lambda u, v: u * v, "f": lambda x3, product: product - x3})
    >>> f([[2, 3, 1]]).tolist()
    [5.0]
    """

    def __init__(self, graph: Graph, constituents: Constituent | Mapping[Hashable, Constituent]) -> None:
        check_structure(graph)
        self.graph: Graph = nx.freeze(graph.copy())
        self._sources, self._below = sources(graph), ordered_inputs(graph)
        self.inputs = len(self._sources)
        self._constituents = dict.fromkeys(self._below, constituents) if callable(constituents) else dict(constituents)
        if odd := [*(self._below.keys() ^ self._constituents.keys())]:
            raise InputError(
                f"constituents do not match the graph at {odd[:5]}. Give a function for each vertex but the sources."
            )

    def __call__(self, x: ArrayLike) -> Array:
        """The value at each row of `x`."""
        rows = as_rows("x", x, self.inputs)
        values = dict(zip(self._sources, rows.T, strict=True))
        for vertex, below in self._below.items():
            value = finite_array(f"The value of {vertex!r}", self._constituents[vertex](*(values[u] for u in below)))
            if value.shape not in ((), (len(rows),)):
                raise InputError(f"The function of {vertex!r} gave the shape {value.shape}. Give a number a point.")
            values[vertex] = value + np.zeros(len(rows))
        return np.asarray(values[vertex])

    def task(self, count: int = 1000, seed: int | np.random.SeedSequence = 0) -> Task:
        """The function at `count` uniform points of [-1, 1]ⁿ."""
        require_memory(32 * count * len(self.graph), f"{count:,} examples of the target", "Use fewer.")
        x = np.random.default_rng(seed).uniform(-1, 1, (count, self.inputs))
        return Task(x=x, y=self(x))


def bump(squared_radius: Array) -> Array:
    """exp(−1/(1 − r²)) inside the unit ball and 0 outside it: Eq. 31 without its constant."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.exp(-1 / np.maximum(1 - squared_radius, 0)))


TARGETS: dict[TargetName, GFunction] = {
    "tree": GFunction(tree_graph(8), lambda u, v: np.sin(1.2 * (u + v) + 0.6 * u * v)),
    "crossed": GFunction(layered_graph(4), lambda x1, x2, x3, x4: x1 * x3 + x1**2 * x4),  # of Theorem 2.2
    "cubic": GFunction(layered_graph(1), lambda x: x**3 + 3 * x**2 + x + 1),  # of Example 4
    "sine": GFunction(layered_graph(1), lambda x: np.sin(np.pi * x)),
    "abs": GFunction(layered_graph(1), np.abs),
    "bump": GFunction(layered_graph(2), lambda x1, x2: np.e * bump(x1**2 + x2**2)),
}
