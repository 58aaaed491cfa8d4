"""Graphs by their shape, and G-functions on them."""

import networkx as nx
import numpy as np
import pytest

import neurosim as ns
from neurosim.construction.functions import TARGETS
from neurosim.construction.graphs import graph_from_edges, sources


@pytest.mark.parametrize(("inputs", "arity"), [(2, 2), (8, 2), (9, 3), (64, 4)])
def test_a_full_tree_has_the_vertices_that_theorem_6_7_counts(inputs, arity):
    tree = ns.tree_graph(inputs, arity)
    assert nx.is_tree(tree) and ns.is_layered(tree)
    assert len(tree) - inputs == (inputs - 1) // (arity - 1)


@pytest.mark.parametrize("arity", [2, 3, 5])
def test_any_number_of_inputs_makes_a_tree_with_its_leaves_in_order(arity):
    for inputs in range(1, 20):
        tree = ns.tree_graph(inputs, arity)
        assert nx.is_tree(tree) and max(degree for _, degree in tree.in_degree) <= arity
        assert sources(tree) == [f"x{number + 1}" for number in range(inputs)]


def literally_layered(graph):
    """Def. 2.8 as it is printed."""
    layers = [set(sources(graph))]
    while layers[-1]:
        layers.append({above for below in layers[-1] for above in graph.succ[below]})
    return sum(map(len, layers)) == len(graph)


def test_is_layered_agrees_with_the_definition():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(100):
        graph = nx.DiGraph([(low, rng.integers(low + 1, 6)) for low in [*range(5), rng.integers(5)]])
        verdicts.append(ns.is_layered(graph))
        assert verdicts[-1] == literally_layered(graph)
    assert 5 < sum(verdicts) < 95


def test_a_tree_with_leaves_at_two_depths_is_not_layered():
    assert not ns.is_layered(nx.DiGraph([("x1", "g"), ("x2", "g"), ("g", "h"), ("x3", "h")]))


def test_a_layered_graph_joins_whole_layers():
    graph = ns.layered_graph(3, [4, 2])
    assert ns.is_layered(graph) and graph.number_of_edges() == 3 * 4 + 4 * 2 + 2


def test_sources_follow_their_numbers_or_the_list_and_never_the_edges():
    assert sources(graph_from_edges([("x10", "f"), ("x2", "f"), ("x1", "f")], None)) == ["x1", "x2", "x10"]
    assert sources(graph_from_edges([("age", "f"), ("dose", "f")], ["dose", "age"])) == ["dose", "age"]


def test_the_tree_target_is_its_formula():
    def h(u, v):
        return np.sin(1.2 * (u + v) + 0.6 * u * v)

    task = TARGETS["tree"].task(4000)
    x = task.x.T
    np.testing.assert_allclose(task.y, h(h(h(x[0], x[1]), h(x[2], x[3])), h(h(x[4], x[5]), h(x[6], x[7]))))
    assert task.y.std() == pytest.approx(0.63, abs=0.02)


def test_a_g_function_shares_inputs_skips_layers_and_takes_its_own_order():
    graph = nx.DiGraph([("a", "g"), ("b", "g"), ("a", "f"), ("g", "f")])
    constituents = {"g": np.subtract, "f": np.divide}
    assert ns.GFunction(graph, constituents)([6, 4]).item() == 6 / (6 - 4)
    graph.nodes["f"]["inputs"] = ["g", "a"]
    assert ns.GFunction(graph, constituents)([6, 4]).item() == (6 - 4) / 6


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ns.tree_graph(0), "inputs = 0"),
        (lambda: ns.tree_graph(4, arity=1), "arity = 1"),
        (lambda: ns.layered_graph(2, [1000, 1000]), "edges"),
        (lambda: graph_from_edges([("a", "f"), ("b", "f")], None), "network.inputs is missing"),
        (lambda: graph_from_edges([("a", "f"), ("b", "f")], ["a", "a"]), "each source once"),
        (lambda: ns.GFunction(ns.tree_graph(4), {"f": np.add}), "do not match"),
        (lambda: ns.GFunction(ns.tree_graph(2), np.add)([1, 2, 3]), "takes 2 inputs"),
        (lambda: ns.GFunction(ns.tree_graph(2), lambda u, v: [u, v])([1, 2]), "a number a point"),
        (lambda: ns.GFunction(ns.tree_graph(2), lambda u, v: np.inf)([1, 2]), "not a finite"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(ns.InputError, match=message):
        make()
