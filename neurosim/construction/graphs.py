"""Connected DAGs without weights (Def. 2.6 and 2.8), by their shape or from a list of edges."""

import re
from collections.abc import Hashable, Sequence
from itertools import pairwise, product

import networkx as nx

from neurosim.errors import InputError, prefixed, refusal, require_count
from neurosim.network.network import Graph
from neurosim.network.validation import check_structure

MOST_EDGES = 100_000
SINK = "f"


def tree_graph(inputs: int, arity: int = 2) -> Graph:
    """A tree that joins the neighbours among x1, x2 and so on, `arity` at a time, up to the sink f.

    >>> list(tree_graph(3).edges)
    [('x1', 'h1.1'), ('x2', 'h1.1'), ('x3', 'f'), ('h1.1', 'f')]
    """
    require_count("arity", arity, 2, MOST_EDGES)
    graph = _with_sources(inputs)
    level, depth = list(graph), 0
    while len(level) > arity:
        groups = [level[first : first + arity] for first in range(0, len(level), arity)]
        depth += 1
        # A vertex that is left over waits for the next level.
        level = [f"h{depth}.{number}" if len(group) > 1 else group[0] for number, group in enumerate(groups, 1)]
        for parent, group in zip(level, groups, strict=True):
            graph.add_edges_from((child, parent) for child in group if child != parent)
    graph.add_edges_from((child, SINK) for child in level)
    return graph


def layered_graph(inputs: int, widths: Sequence[int] = ()) -> Graph:
    """The sources, hidden layers of `widths` vertices and the sink f, each joined to all of the layer below.

    >>> list(layered_graph(2, [2]))
    ['x1', 'x2', 'h1.1', 'h1.2', 'f']
    """
    graph = _with_sources(inputs)
    for width in widths:
        require_count("widths", width, 1, MOST_EDGES)
    if sum(below * above for below, above in pairwise([inputs, *widths, 1])) > MOST_EDGES:
        raise refusal("widths", list(widths), f"makes more than {MOST_EDGES:,} edges. Use fewer vertices.")
    hidden = [[f"h{depth}.{number + 1}" for number in range(width)] for depth, width in enumerate(widths, 1)]
    for below, above in pairwise([list(graph), *hidden, [SINK]]):
        graph.add_edges_from(product(below, above))
    return graph


def graph_from_edges(edges: Sequence[tuple[Hashable, Hashable]], inputs: Sequence[Hashable] | None) -> Graph:
    """The sources come in the order of `inputs`, or else of the numbers in their names: never in that of the edges."""
    given: Graph = nx.DiGraph(list(edges))
    with prefixed("network.edges: "):
        check_structure(given)
    found = sources(given)
    if inputs is None:
        numbers = [re.fullmatch(r"x?_?(\d+)", str(name)) for name in found]
        if len(found) > 1 and not all(numbers):
            raise InputError(
                f"network.inputs is missing. List the sources {found[:10]} in the order of the task's columns, "
                "or name them x1, x2 and so on."
            )
        inputs = sorted(found, key=lambda name: int(re.sub(r"\D", "", f"0{name}")))
    if len(inputs) != len(found) or set(inputs) != set(found):
        raise refusal("network.inputs", list(inputs), f"should list each source once: {found[:20]}.")
    graph: Graph = nx.DiGraph()
    graph.add_nodes_from([*inputs, *given])
    graph.add_edges_from(edges)
    return graph


def sources(graph: Graph) -> list[Hashable]:
    return [vertex for vertex in graph if not graph.pred[vertex]]


def is_layered(graph: Graph) -> bool:
    """Def. 2.8: whether all paths from the sources to a vertex have one length. A tree need not be layered.

    >>> is_layered(tree_graph(4)), is_layered(tree_graph(3))
    (True, False)
    """
    check_structure(graph)
    depth = {vertex: number for number, layer in enumerate(nx.topological_generations(graph)) for vertex in layer}
    return all(depth[above] == depth[below] + 1 for below, above in graph.edges)


def _with_sources(inputs: int) -> Graph:
    require_count("inputs", inputs, 1, MOST_EDGES)
    graph: Graph = nx.DiGraph()
    graph.add_nodes_from(f"x{number + 1}" for number in range(inputs))
    return graph
