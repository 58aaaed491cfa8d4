"""Drawing a network, with each vertex coloured by its retention."""

import math
from collections.abc import Hashable
from typing import Any, TypeAlias

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.path import Path
from matplotlib.ticker import PercentFormatter

from neurosim.api.result import Result
from neurosim.api.vertices import Snapshot, of_result, of_simulation
from neurosim.engine.live.simulation import Simulation
from neurosim.errors import InputError, printable, refusal
from neurosim.network.network import Graph
from neurosim.reports.console import one_line
from neurosim.reports.plots import new_axes

Positions: TypeAlias = dict[Hashable, tuple[float, float]]

_WIDTH, _HEIGHT = 400, 250  # of the drawing, in points
_LARGEST_VERTEX, _SMALLEST_LABELLED = 42, 19  # diameters, in points
_LONGEST_NAME = 16
_NAME_STYLE: dict[str, Any] = {"ha": "center", "va": "top", "size": 8, "parse_math": False}


def draw(
    source: Simulation | Result,
    time: float | str | None = None,
    schedule: str | None = None,
    *,
    exact: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw a network from its inputs to its output, with each vertex coloured by the share of its neurons retained.

    A `Simulation` is drawn as it stands. A `Result` is drawn at `time`, by default its last probe, for `schedule`, by
    default its first: as the mean of its replicates, or with `exact` as the probability that they estimate.

    >>> import neurosim as ns
    >>> draw(ns.run("deep", replicates=10), time="1 week", schedule="monthly").get_xlabel()
    'Day 7 of monthly, mean of 10 replicates'
    """
    if isinstance(source, Result):
        snapshot = of_result(source, time, schedule, exact)
    elif not isinstance(source, Simulation):
        raise refusal("source", source, "has no retention. Draw a Simulation, or the Result of a run.")
    elif time is not None or schedule is not None or exact:
        raise InputError("A Simulation is drawn as it stands, so `time`, `schedule` and `exact` have no effect on it.")
    else:
        snapshot = of_simulation(source)
    return _draw_snapshot(ax or new_axes(managed=True), snapshot, source.scenario.title)


def _draw_snapshot(axes: Axes, snapshot: Snapshot, title: str) -> Axes:
    graph = snapshot.graph
    columns = _columns(graph)
    positions = _positions(graph, columns)
    # Leave room for a name below each vertex, if that leaves the vertices large enough to hold a number.
    retention = {vertex: data["retention"] for vertex, data in graph.nodes.items() if len(data["neurons"])}
    tallest = max(sum(1 if vertex in retention else 0.7 for vertex in column) for column in columns)
    pitch = min(_HEIGHT / tallest, _WIDTH / len(columns))
    labelled = pitch - 12 >= _SMALLEST_LABELLED
    diameter = min(_LARGEST_VERTEX, pitch - 12 if labelled else max(0.85 * pitch, 1))
    _draw_edges(axes, graph, positions, 1 / len(columns))
    others = [vertex for vertex in graph if vertex not in retention]
    outline = min(0.8, diameter / 20)
    for vertices, style in (
        (others, {"color": "0.9", "s": (0.5 * diameter) ** 2, "marker": "s"}),
        (retention, {"c": list(retention.values()), "s": diameter**2, "cmap": "viridis", "vmin": 0, "vmax": 1}),
    ):
        x, y = np.array([positions[vertex] for vertex in vertices]).reshape(-1, 2).T
        dots = axes.scatter(x, y, edgecolors="0.3", linewidths=outline, zorder=2, **style)  # type: ignore[arg-type]
    axes.figure.colorbar(dots, ax=axes, label="Share retained", format=PercentFormatter(1), shrink=0.8)
    for vertex, position in positions.items() if labelled else ():
        below = 0, -diameter / (2 if vertex in retention else 4) - 2
        axes.annotate(one_line(vertex, _LONGEST_NAME), position, below, textcoords="offset points", **_NAME_STYLE)
        if (share := retention.get(vertex)) is not None:
            colour = "black" if share > 0.6 else "white"
            axes.text(*position, f"{share:.0%}", ha="center", va="center", size=min(10, diameter / 3), color=colour)
    axes.set(xlim=(0, 1), ylim=(1.03, -0.01), xticks=[], yticks=[])
    axes.set_title(printable(title), parse_math=False)
    axes.set_xlabel(printable(snapshot.caption), parse_math=False)
    axes.spines[:].set_visible(False)
    return axes


def _columns(graph: Graph) -> list[list[Hashable]]:
    """The vertices by their longest path from an input. Without edges, they fill a grid."""
    if graph.number_of_edges():
        return list(nx.topological_generations(graph))
    vertices = list(graph)
    across = min(len(vertices), math.ceil(math.sqrt(len(vertices) * _WIDTH / _HEIGHT)))
    return [vertices[column::across] for column in range(across)]


def _positions(graph: Graph, columns: list[list[Hashable]]) -> Positions:
    """Positions in the unit square. A column is sorted by the heights of its inputs, so that few edges cross."""
    positions: Positions = {}
    for number, column in enumerate(columns):
        heights = {
            vertex: sum(positions[below][1] for below in graph.pred[vertex]) / max(len(graph.pred[vertex]), 1)
            for vertex in column
        }
        rows = len(column if graph.number_of_edges() else columns[0])
        for row, vertex in enumerate(sorted(column, key=heights.__getitem__)):
            positions[vertex] = (number + 0.5) / len(columns), (row + 0.5) / rows
    return positions


def _draw_edges(axes: Axes, graph: Graph, positions: Positions, column_width: float) -> None:
    """A skip edge is dashed, and bows out so as not to hide behind the vertices that it passes."""
    paths, styles = [], []
    for below, above in graph.edges:
        start, end = np.array(positions[below]), np.array(positions[above])
        skips, middle = end[0] - start[0] > 1.5 * column_width, (start + end) / 2
        middle[1] += skips * (0.3 if middle[1] > 0.5 else -0.3)
        paths.append(Path([start, middle, end], [Path.MOVETO, Path.CURVE3, Path.CURVE3]))
        styles.append("--" if skips else "-")
    if paths:
        width = min(1, 10 / math.sqrt(len(paths)))
        edges = PathCollection(paths, facecolors="none", edgecolors="0.6", linewidths=width, linestyles=styles)
        axes.add_collection(edges)
