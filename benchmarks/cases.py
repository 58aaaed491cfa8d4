"""The scenarios that are timed. Sizes are odd and probes uneven, so that no tuned shape flatters the engine."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

import neurosim as ns

LAW = {"curve": "power", "stability": 1, "exponent": 0.6}
SPACING = {"gain": 0.5, "recruit": 0.6}
COUNT, RESET = {"rule": "count", "boost": 0.15}, {"rule": "reset"}


def uneven(count: int, end: float) -> list[float]:
    return np.sort(np.random.default_rng(count).uniform(0, end, count)).round(4).tolist()


def dense(sizes: Sequence[int], dtype: type = np.float32) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Random weights and biases, scaled so that signals keep their size."""
    rng = np.random.default_rng(0)
    weights = [rng.normal(0, np.sqrt(2 / rows), (rows, columns)).astype(dtype) for rows, columns in pairwise(sizes)]
    return weights, [rng.normal(0, 0.1, size).astype(dtype) for size in sizes[1:]]


def traces(replicates, schedule=None, *, items=53, neurons=7, probes=None, metrics="recall", by=(), **keys):
    """`keys` are a `preset`, or `reinforcement`, or else keys of `[forgetting]`."""
    if "preset" in keys:
        tables = keys | {"network": {"items": items}}
    else:
        tables = {"reinforcement": keys.pop("reinforcement", SPACING if schedule else {"recruit": 0.6})}
        tables["network"] = {"items": items, "neurons": neurons, "threshold": -(-3 * neurons // 8)}
        tables["forgetting"] = keys if "curve" in keys else LAW | keys
    probes = {"times": uneven(23, 365) if probes is None else probes, "metrics": metrics, "by": by}
    schedules = {"a": schedule} if schedule else {}
    return ns.Scenario(**tables, schedules=schedules, probes=probes, replicates=replicates, seed=1)


def weighted(
    network, replicates, schedule=None, *, examples=45, probes=None, metrics="error", by=(), dtype=np.float32, **keys
):
    """`network` may be a list of sizes. `keys` are `activation`, `reinforcement`, or keys of `[forgetting]`."""
    if not isinstance(network, ns.Network):
        network = ns.Network.from_arrays(*dense(network, dtype), keys.pop("activation", "relu"))
    task = {"x": np.random.default_rng(1).normal(size=(examples, network.inputs)).astype(network.dtype)}
    task |= {"tolerance": 0.5} if "recall" in metrics and network.outputs == 1 else {}
    task |= {"item": np.arange(examples) // 5} if "item" in by else {}
    return ns.Scenario(
        network=network,
        task=task,
        reinforcement=keys.pop("reinforcement", SPACING if schedule else {}),
        forgetting={"half_life": 30} | keys,
        schedules={"a": schedule} if schedule else {},
        probes={"times": uneven(17, 60) if probes is None else probes, "metrics": metrics, "by": by},
        replicates=replicates,
        seed=1,
    )


def tree(units: int, replicates: int, *schedule, **keys) -> ns.Scenario:
    """A binary tree of eight inputs, whose seven vertices are shallow networks."""
    graph, rng = ns.tree_graph(8, 2), np.random.default_rng(0)
    for vertex in graph:
        if graph.in_degree(vertex):
            w, b, a = (rng.normal(size=shape).astype("f") for shape in ((2, units), units, (units, 1)))
            graph.nodes[vertex].update(w=w, b=b, a=a / units**0.5, activation="tanh")
    return weighted(ns.Network(graph), replicates, *schedule, **keys)


def vesicles(replicates: int, **keys) -> ns.Scenario:
    return ns.Scenario(
        network={"kind": "vesicles", "inputs": 5, "depth": 3, "width": 101} | keys,
        forgetting={"half_life": 30},
        probes={"times": uneven(37, 60), "metrics": "recall"},
        replicates=replicates,
        seed=1,
    )


def careful(history):
    return np.where(history.recalled, 2.5 * history.elapsed, 1)


def when_it_fades(learner):
    while True:
        recall = learner.measure_items("recall")
        learner.practice(recall.index[recall == 0])
        yield learner.env.timeout(14)


FIXED, FEW = {"times": uneven(19, 350)}, {"times": uneven(5, 50)}
LEITNER, FSRS = {"kind": "leitner", "first": 1, "factor": 2}, {"kind": "fsrs"}
COURSE, COSTS = {"new_per_day": 7, "daily_limit": 29}, ["recall", "practices", "backlog"]
RECALLING, SCALED = {"gain": 0.5, "practice": "recall"}, {"mode": "deterministic"}
SHALLOW, DEEP = [7, 333, 1], [19, 101, 77, 53, 7]
fixed, shallow, deep = partial(traces, schedule=FIXED), partial(weighted, SHALLOW), partial(weighted, DEEP)

CASES: dict[str, Callable[[], ns.Scenario]] = {
    "traces small": lambda: fixed(101, items=3),
    "traces large": lambda: fixed(10007),
    "traces one item": lambda: fixed(100003, items=1),
    "traces many items": lambda: fixed(11, items=10007),
    "traces one neuron": lambda: fixed(10007, neurons=1),
    "traces many neurons": lambda: fixed(301, items=3, neurons=1001),
    "traces many probes": lambda: fixed(1009, probes=uneven(997, 365)),
    "traces many sessions": lambda: traces(211, {"times": uneven(401, 365)}),
    "traces no schedule": lambda: traces(20011),
    "traces exponential": lambda: fixed(2003, curve="exponential", stability=20),
    "traces hardwired": lambda: fixed(2003, hardwired=0.15),
    "traces independent": lambda: fixed(2003, mode="independent"),
    "traces independent count": lambda: fixed(1009, mode="independent", reinforcement=COUNT),
    "traces deterministic": lambda: traces(1, {"times": uneven(401, 365)}, probes=uneven(997, 365), **SCALED),
    "traces rule count": lambda: fixed(2003, reinforcement=COUNT),
    "traces rule reset": lambda: fixed(2003, reinforcement=RESET),
    "traces recall practice": lambda: fixed(2003, stability=50, reinforcement=RECALLING),
    "traces preset lab": lambda: fixed(2003, preset="lab"),
    "traces preset flashcards": lambda: fixed(2003, preset="flashcards"),
    **{f"traces metric {name}": partial(fixed, 2003, metrics=name) for name in ("retained", "firings", "practices")},
    "traces by item": lambda: fixed(2003, by="item"),
    "schedule massed": lambda: traces(3001, {"kind": "massed", "sessions": 11}),
    "schedule uniform": lambda: traces(3001, {"kind": "uniform", "sessions": 11, "gap": 13}),
    "schedule expanding": lambda: traces(3001, {"kind": "expanding", "sessions": 9, "first": 1}),
    "schedule poisson": lambda: traces(1009, {"kind": "poisson", "rate": 0.05}),
    "schedule item times": lambda: traces(1009, {"item_times": {str(k): uneven(11 + k, 365)[:11] for k in range(53)}}),
    "schedule leitner": lambda: traces(1009, LEITNER),
    "schedule leitner small": lambda: traces(11, LEITNER, items=5),
    "schedule leitner independent": lambda: traces(503, LEITNER, mode="independent"),
    "schedule leitner count": lambda: traces(503, LEITNER, reinforcement=COUNT),
    "schedule leitner flashcards": lambda: traces(1009, LEITNER, preset="flashcards"),
    "schedule sm2": lambda: traces(503, {"kind": "sm2"}),
    "schedule fsrs": lambda: traces(503, FSRS),
    "schedule fsrs course": lambda: traces(101, FSRS | {"new_per_day": 7}, items=307, preset="flashcards"),
    "schedule fsrs daily limit": lambda: traces(101, FSRS | COURSE, items=307, preset="flashcards", metrics=COSTS),
    "schedule target": lambda: traces(1009, {"kind": "target", "recall": 0.7}),
    "schedule function": lambda: traces(503, ns.Function(function=careful)),
    "schedule process": lambda: traces(53, ns.Process(process=when_it_fades)),
    "shallow small": lambda: weighted([3, 11, 1], 101, examples=9),
    "shallow large": lambda: weighted([7, 3001, 1], 3001),
    "shallow narrow": lambda: weighted([3, 11, 1], 50021),
    "shallow one example": lambda: shallow(10007, examples=1),
    "shallow many examples": lambda: shallow(1009, examples=2003),
    "shallow one probe": lambda: shallow(50031, probes=[30]),
    "shallow many probes": lambda: shallow(1009, probes=uneven(701, 60)),
    "shallow classifier": lambda: weighted([7, 333, 9], 1009, metrics="recall"),
    "shallow float64": lambda: shallow(10007, dtype=np.float64),
    "shallow power": lambda: shallow(10007, curve="power", exponent=0.6),
    "shallow independent": lambda: shallow(5003, mode="independent"),
    "shallow noise": lambda: shallow(2003, noise=0.1),
    "shallow compensated": lambda: shallow(10007, compensate_bias=True),
    "shallow deterministic": lambda: shallow(1, examples=1009, probes=uneven(211, 60), decays=["w", "b"], **SCALED),
    "shallow rule spacing": lambda: shallow(5003, FEW),
    "shallow rule count": lambda: shallow(5003, FEW, reinforcement=COUNT | {"boost": 0.005}),
    "shallow rule reset": lambda: shallow(5003, FEW, reinforcement=RESET),
    "shallow recall practice": lambda: shallow(5003, FEW, reinforcement=RECALLING),
    "shallow poisson": lambda: shallow(2003, {"kind": "poisson", "rate": 0.1}),
    **{
        f"shallow metric {m}": partial(shallow, 10007, metrics=m) for m in ("recall", "retained", "output", "max_error")
    },
    "shallow metric firings": lambda: shallow(5003, FEW, metrics=["firings", "practices"]),
    "shallow by item": lambda: shallow(10007, by="item"),
    "deep small": lambda: weighted([3, 11, 9, 3], 101, examples=9),
    "deep large": lambda: weighted([51, 701, 503, 301, 7], 53),
    "deep narrow": lambda: weighted([5, *[13] * 9, 3], 1009),
    "deep one example": lambda: deep(10007, examples=1),
    "deep few examples": lambda: deep(4001, examples=5),
    "deep many examples": lambda: deep(13, examples=2003),
    "deep slow decay": lambda: deep(701, half_life=3000),
    "deep float64": lambda: deep(701, dtype=np.float64),
    **{f"deep {a}": partial(deep, 701, activation=a) for a in ("relu", "sigmoid", "tanh", "step", "softplus")},
    "deep exp": lambda: weighted([19, 101, 77, 7], 1009, activation=["tanh", "exp"]),
    "deep independent": lambda: deep(701, mode="independent"),
    "deep noise": lambda: deep(701, noise=0.1),
    "deep compensated": lambda: deep(701, compensate_bias=True),
    "deep deterministic": lambda: deep(1, FEW, examples=1009, probes=uneven(211, 60), **SCALED),
    "deep deterministic compensated": lambda: deep(1, examples=1009, compensate_bias=True, **SCALED),
    "deep deterministic noise": lambda: deep(701, noise=0.1, **SCALED),
    "deep rule spacing": lambda: deep(701, FEW),
    "deep recall practice": lambda: deep(701, FEW, reinforcement=RECALLING),
    "deep metric recall": lambda: deep(701, metrics="recall"),
    "deep by layer": lambda: deep(40009, metrics="retained", by="layer"),
    "tree small": lambda: tree(5, 2003),
    "tree large": lambda: tree(101, 211),
    "tree rule spacing": lambda: tree(13, 1009, FEW),
    "vesicles small": lambda: vesicles(101),
    "vesicles tree": lambda: vesicles(100003),
    "vesicles any": lambda: vesicles(100003, combine="any"),
    "vesicles sampled": lambda: vesicles(30011, wiring="sampled"),
}
