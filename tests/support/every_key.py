"""For every key of every table, a small scenario in which it counts, and another value for it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import neurosim as ns
from tests.support.builders import layered, random_layers, traces


class Case(NamedTuple):
    build: Callable[[], ns.Scenario]
    table: str
    others: dict

    def changes(self):
        return {f"{self.table}.{key}".lstrip("."): value for key, value in self.others.items()}


X = np.random.default_rng(1).normal(size=(6, 2))


@pytest.fixture
def their_files(tmp_path, monkeypatch):
    """A current folder with the files that the cases name."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["net.npz", "other.npz"]):
        (w0, w1), (b0, b1) = random_layers((2, 4, 1), seed=seed)
        np.savez(name, w0=w0, b0=b0, w1=w1, b1=b1)
    np.savez("task.npz", x=2 * X, item=list("aaabbb"))
    Path("times.csv").write_text("time\n0\n3\n")


def practised(**schedule):
    power = {"curve": "power", "stability": "4 days", "exponent": 0.5}
    return lambda: traces({"network.spread": 1, "forgetting": power, "schedules.plan": schedule or {"times": [0, 2]}})


def course(kind, **keys):
    changes = {"network.items": 20, "probes": {"times": [3, 30, 90], "metrics": ["recall"]}}
    return lambda: traces(changes | {"schedules.plan": {"kind": kind, **keys}})


def alone(network, **keys):
    keys = {"forgetting": {"stability": 4}, "probes": {"times": [0, 2]}} | keys
    return lambda: ns.Scenario(seed=1, replicates=20, network=network, **keys)


def from_a_file():
    keys = {"network": {"path": "net.npz"}, "task.tolerance": 0.2, "schedules.plan.items": ["a"]}
    return layered(keys | {"reinforcement": {"rule": "count", "boost": 0.1}})


def module(seed=0):
    torch = pytest.importorskip("torch")
    torch.manual_seed(seed)
    return torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Sigmoid(), torch.nn.Linear(4, 2))


def on_tokens():
    """A module that takes four tokens on either of its first axes, and tells which."""
    from tests.support.modules import nn, trained

    class Tokens(nn.Sequential):
        def forward(self, x, attention_mask=None):
            return super().forward(x if x.shape[1] == 4 else -x)

    network = {"module": trained(Tokens(nn.Linear(2, 6), nn.Sigmoid(), nn.Linear(6, 2)))}
    return layered({"network": network | {"layers": "0"}, "task": {"x": np.arange(48).reshape(6, 4, 2) / 20 - 1}})


def twice(learner):
    learner.practice()
    yield learner.env.timeout(1)
    learner.practice()


def later(learner):
    yield learner.env.timeout(1)
    learner.practice()


def if_alone(learner):
    if hasattr(learner, "rng"):
        learner.practice()
    yield learner.env.timeout(1)


def halve(lesson):
    lesson.weights[0] /= 2


INTERVAL = (
    "where(recalled & (reviews > 0), base ** streak + elapsed / 4 + interval / 8, 1 + lapses + item / 9 + time / 99)"
)
"""A scheduler of one's own. Each distinct formula is a kernel to compile, so the tests share this one."""
PLAN = "schedules.plan"
RECALLS = {"practice": "recall"}
SERIES = {"sessions": 2, "start": 1, "items": [0]} | RECALLS
COURSE = {
    "items": [0], "start": 1, "until": 2, "new_per_day": 1, "daily_limit": 1,
    "daily_minutes": 1, "steps": ["1 min"], "relearning_steps": ["1 min"],
    "skip_days": [1], "skip_weekdays": [1], "longest": 2, **RECALLS,
}  # fmt: skip
HISTORY = {"cat": "9+ 2+", "dog": "9-"}
ANKI_LEARNER = {"network.first_pass": 0.5, "network.first_grades": [1, 1, 1], "network.grade_cuts": [0, 2]}
ANKI_LEARNER |= {"network.history": {5: "0.2e"}, "date": "2027-03-05 12:00", "probes.metrics": ["minutes"]}
TRAINING = {"kind": "trained", "units": 2, "starts": 1, "steps": 2}
CROSSED = TRAINING | {"target": "crossed", "examples": 30, "held_out": 8}
EDGES = [["x1", "g"], ["x2", "g"], ["x3", "f"], ["x4", "f"], ["g", "f"]]
POLYNOMIAL = {"kind": "polynomial", "coefficients": [1, 2, 3], "activation": "sigmoid", "accuracy": 0.1}

CASES = {
    "top": Case(
        practised(),
        "",
        {
            "title": "Mine",
            "replicates": 21,
            "precision": 0.2,
            "seed": 2,
            "time_unit": "week",
            "sweep": {"seed": [1, 2]},
        },
    ),
    "date": Case(course("leitner", skip_weekdays=["Tue", "Wed"]), "", {"date": "2027-03-05"}),
    "precision": Case(lambda: traces({"precision": 1e-4, "max_replicates": 50}), "", {"max_replicates": 60}),
    "preset": Case(alone(ns.Traces(), preset="lab"), "", {"preset": "flashcards"}),
    "tables": Case(
        layered,
        "",
        {"network": ns.Traces(), "task": {"x": -X}, "forgetting": {"stability": 1}, "reinforcement": {"gain": 9}}
        | {"learning": {"function": halve}, "schedules": {"one": {"times": [1]}}, "probes": {"times": [1]}},
    ),
    "traces": Case(
        practised(),
        "network",
        {"items": 4, "neurons": 6, "threshold": 3, "minimum": 3, "spread": 2, "softness": 1, "drift": 0.5},
    ),
    "history": Case(
        lambda: traces({"network": {"spread": 2, "threshold": 4, "history": HISTORY}, "replicates": 200}),
        "network",
        {"history": HISTORY | {"cat": "9- 2-"}, "familiarity": 0},
    ),
    "graded history": Case(
        lambda: traces({"network": {"spread": 2, "threshold": 4, "history": {"cat": "9- 5hx3 2gx0.4"}}}),
        "network",
        {"hard_below": 6, "grade_noise": 0.2, "slowness": -2, "quickening": 1},
    ),
    "person": Case(
        lambda: course("fsrs")().replace({"network.first_pass": 0.5, "probes.metrics": ["recall", "minutes"]}),
        "network",
        {"first_pass": 0.9, "first_grades": [0, 0, 1], "grade_cuts": [0, 1], "form": 2}
        | {"new_seconds": 1, "pass_seconds": 1, "fail_seconds": 1},
    ),
    "form": Case(lambda: traces({"network": {"form": 1, "history": HISTORY}}), "network", {"form_now": -3}),
    "file": Case(from_a_file, "network", {"path": "other.npz", "activation": "tanh"}),
    "vesicles": Case(
        alone({"kind": "vesicles", "inputs": 3, "depth": 2, "width": 4}),
        "network",
        {"inputs": 5, "depth": 3, "width": 5, "threshold": 3, "wiring": "sampled", "combine": "any"},
    ),
    "trained tree": Case(
        alone(CROSSED | {"shape": "tree"}),
        "network",
        {"target": "bump", "shape": "shallow", "units": 3, "arity": 4, "activation": "relu", "examples": 31}
        | {"held_out": 9, "starts": 9, "steps": 9, "weight_decay": 0.1, "seed": 1},
    ),
    "trained layers": Case(alone(CROSSED | {"shape": "layered", "widths": [2]}), "network", {"widths": [3]}),
    "trained graph": Case(
        alone(CROSSED | {"shape": "graph", "edges": EDGES}),
        "network",
        {"edges": [*EDGES, ["x1", "f"]], "inputs": ["x3", "x2", "x1", "x4"]},
    ),
    "trained classifier": Case(alone(TRAINING, task={"x": X, "y": [0, 1] * 3}), "network", {"classify": False}),
    "polynomial": Case(
        alone(POLYNOMIAL),
        "network",
        {"coefficients": [1, 2, 4], "powers": [[0], [1], [3]], "basis": "minimal", "solver": "differences"}
        | {"activation": "exp", "bias": -1.5, "step": 0.01, "radius": 2, "accuracy": 1e-30},
    ),
    "torch": Case(
        lambda: layered({"network": {"module": module(), "layers": ["1"]}}),
        "network",
        {"module": module, "layers": ["0"]},
    ),
    "torch on tokens": Case(on_tokens, "network", {"side": "input", "axis": 1, "group_size": 2, "batch_first": False}),
    "padding": Case(on_tokens, "task", {"attention_mask": np.tri(6, 4)}),
    "task": Case(
        from_a_file,
        "task",
        {"x": -X, "y": np.ones(6), "item": list("bbbaaa"), "tolerance": 0.01, "path": "task.npz"}
        | {"table": pd.DataFrame({"x0": X[:, 1], "x1": X[:, 0], "item": list("aaabbb")})},
    ),
    "forgetting": Case(
        practised(),
        "forgetting",
        {
            "curve": "exponential",
            "stability": 5,
            "half_life": 4,
            "exponent": 1,
            "mode": "independent",
            "hardwired": 0.2,
        },
    ),
    "forgetting weights": Case(
        layered, "forgetting", {"noise": 0.1, "stability": [4, 5], "hardwired": 0.5, "contagion": 1}
    ),
    "synapses": Case(layered, "forgetting", {"unit": "synapse"}),
    "deterministic": Case(
        lambda: layered({"forgetting.mode": "deterministic"}),
        "forgetting",
        {"decays": ["w"], "compensate_bias": True, "bias_drop": 1}
        | dict.fromkeys(["curve_a", "curve_w", "curve_b"], "retention ** 2"),
    ),
    "reinforcement": Case(
        practised(), "reinforcement", {"rule": "reset", "gain": 3, "recruit": 0.5, "practice": "recall"}
    ),
    "retrieval": Case(
        lambda: practised()().replace({"reinforcement.retrieval": 1, "reinforcement.practice": "review"}),
        "reinforcement",
        {"retrieval": 5, "ceiling": 1, "refractory": 9},
    ),
    "counting": Case(from_a_file, "reinforcement", {"boost": 0.2, "practice": "recall"}),
    "learning": Case(
        lambda: layered({"learning": {"steps": 1, "rate": 0.1}, "task.y": np.ones((6, 2))}),
        "learning",
        {"steps": 2, "rate": 0.2, "function": halve},
    ),
    "probes": Case(
        lambda: traces({"probes": {"every": 2, "until": 4}}),
        "probes",
        {"times": [3], "every": 1, "until": 5, "metrics": ["firings"], "by": ["item"], "events": [0]},
    ),
    "fixed": Case(
        practised(),
        PLAN,
        {"times": [0, 3], "items": [0], "item_times": {0: [1]}, "path": "times.csv"}
        | {"table": pd.DataFrame({"time": [1]}), "practice": ["study", "recall"]},
    ),
    "massed": Case(practised(kind="massed", sessions=3), PLAN, SERIES | {"gap": 1}),
    "uniform": Case(practised(kind="uniform", sessions=3, gap=2), PLAN, SERIES | {"gap": 1}),
    "expanding": Case(practised(kind="expanding", sessions=3, first=2), PLAN, SERIES | {"first": 1, "factor": 3}),
    "poisson": Case(
        practised(kind="poisson", rate=1), PLAN, {"rate": 2, "start": 1, "until": 3, "items": [0]} | RECALLS
    ),
    "process": Case(practised(process=twice), PLAN, {"process": later} | RECALLS),
    "batch": Case(practised(process=if_alone), PLAN, {"batch": True}),
    "leitner": Case(course("leitner"), PLAN, COURSE | {"first": 2, "factor": 3}),
    "sm2": Case(course("sm2"), PLAN, COURSE | {"pass_grade": 5, "fail_grade": 0}),
    "fsrs": Case(course("fsrs"), PLAN, COURSE | {"retention": 0.8, "weights": 0.9 * np.array(ns.FSRS().weights)}),
    "anki": Case(
        lambda: course("anki")().replace(ANKI_LEARNER),
        PLAN,
        COURSE
        | {"fsrs": True, "retention": 0.8, "weights": 0.9 * np.array(ns.FSRS().weights), "rollover": 11}
        | {"graduating_interval": 3, "easy_interval": 9, "minimum_interval": 3, "starting_ease": 4, "easy_bonus": 3}
        | {"hard_factor": 2, "lapse_factor": 0.9, "interval_factor": 2}
        | {"decks": {"A": {"items": [0], "new_per_day": 0}}, "cards": {0: "due 9"}},
    ),
    "target": Case(course("target"), PLAN, COURSE | {"recall": 0.5, "shortest": 9}),
    "formula": Case(
        lambda: course("fsrs")().replace({PLAN: {"interval": INTERVAL}, "parameters.base": 4}),
        PLAN,
        COURSE | {"interval": INTERVAL.replace("/ 4", "/ 0.5")},
    ),
    "parameters": Case(
        lambda: traces({"forgetting.curve": "exp(-(age / stability) ** shape)", "parameters.shape": 0.6}),
        "",
        {"parameters": {"shape": 2}},
    ),
    "lesion": Case(
        lambda: layered({"lesions.stroke": {"time": 1, "share": 0.5}}),
        "lesions.stroke",
        {"time": 3, "share": 0.9, "layer": 2, "vertices": ["layer 1"], "items": ["a"], "neurons": [0]}
        | {"permanent": False},
    ),
    "lesions": Case(traces, "", {"lesions": {"stroke": {"time": 1}}}),
    "draws": Case(traces, "", {"draws": pd.DataFrame({"reinforcement.gain": np.arange(20.0)})}),
    "function": Case(
        course("function", function=lambda past: 1 + 9 * past.reviews), PLAN, COURSE | {"function": lambda _: 4}
    ),
}
