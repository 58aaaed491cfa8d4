"""Any scenario, however extreme, runs to finite results that break no claim, or is refused by the name of a key."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import neurosim as ns
from tests.support.builders import WEIBULL, random_layers

A_KEY = re.compile(rf"(In |\[)?({'|'.join(ns.Scenario.model_fields)})\b")
EXAMPLES = 40
EXTREMES = [0, -1, 1e-300, 1e-30, 1e-9, 0.01, 1 - 1e-12, 1, 1e3, 1e6, 1e30, 1e300, np.inf, np.nan]


def one(*values):
    return st.sampled_from(values)


def table(required, **optional):
    """Keys with a strategy or a plain value each, and others that may be left out."""
    drawn = {key: value if isinstance(value, st.SearchStrategy) else st.just(value) for key, value in required.items()}
    return st.fixed_dictionaries(drawn, optional=optional)


times = st.lists(one(0, 0.5, 1, 3, 10.0, 40), min_size=1, max_size=4)
spans = one(0.5, 4.0, 30.0)
shares = one(0.3, 0.9)
counts = one(1, 2, 5)

curves = st.one_of(
    table({span: spans} | shape)
    for span in ("stability", "half_life")
    for shape in ({}, {"curve": "power", "exponent": one(0.01, 0.5, 3.0)})
)
rules = st.one_of(
    table({"rule": "spacing", "gain": one(0.0, 1.5)}, recruit=shares),
    table({"rule": "count", "boost": one(0.0, 0.3)}),
    table({"rule": "reset"}),
)


def own_process(learner):
    learner.practice()
    yield learner.env.timeout(2)
    learner.practice()


set_times = st.one_of(
    table({"times": times | st.just([])}),
    table({"kind": "massed", "sessions": counts}, gap=spans, start=spans),
    table({"kind": "uniform", "sessions": counts, "gap": spans}, start=spans),
    table({"kind": "expanding", "sessions": counts, "first": spans}, factor=one(0.5, 3.0)),
    table({"kind": "poisson", "rate": shares}, start=spans, until=one(35.0)),
    table({"kind": "process", "process": own_process}),
)
course = {
    "start": spans, "until": one(35.0), "longest": spans,
    "new_per_day": counts, "daily_limit": counts, "skip_weekdays": one([0], [5, 6]),
}  # fmt: skip
adaptive = st.one_of(
    table({"kind": "leitner"}, first=spans, factor=one(1.0, 2.5), **course),
    table({"kind": "sm2"}, pass_grade=one(3, 5), fail_grade=one(0, 2), **course),
    table({"kind": "fsrs"}, retention=shares, **course),
    table({"kind": "target"}, recall=shares, shortest=spans, **course),
    table({"kind": "function", "function": lambda history: 1.0 + history.streak}, **course),
)


@st.composite
def dense(draw):
    sizes = [2, *draw(st.lists(one(1, 3, 20), min_size=1, max_size=3)), draw(one(1, 4))]
    weights, biases = random_layers(sizes, draw(one(np.float32, np.float64)))
    weights = [np.abs(w) for w in weights] if draw(st.booleans()) else weights
    activation = draw(one("relu", "sigmoid", "tanh", "step", "softplus", "exp"))
    x = np.random.default_rng(0).normal(size=(draw(one(1, 6, 40)), 2)) * draw(one(1, 1, 0, 1e-30, 30, 1e30))
    return {"network": ns.Network.from_arrays(weights, biases, activation), "task": {"x": x}}


@st.composite
def targets(draw, count, outputs):
    """The `y`, `item` and `tolerance` of a task."""
    rng = np.random.default_rng(0)
    choices = [rng.normal(size=(count, outputs)) * draw(one(1, 0, 1e30))]
    choices += [rng.integers(outputs, size=count)] * (outputs > 1)
    optional = {"y": one(*choices), "item": one(np.arange(count) % 2, np.resize(["NA", "007", "a b"], count))}
    return draw(table({}, **optional, **({"tolerance": one(0.0, 0.5)} if outputs == 1 else {})))


@st.composite
def files(draw):
    """A dense network and its task, written to the current folder."""
    network, x = (keys := draw(dense()))["network"], keys["task"]["x"]
    arrays = {"x": x} | draw(targets(len(x), network.outputs))
    task = {"path": draw(one("task.npz", "task.csv")), "tolerance": arrays.pop("tolerance", None)}
    np.savez("task.npz", **arrays)
    frame = pd.concat([pd.DataFrame(array).add_prefix(name) for name, array in arrays.items()], axis=1)
    separator, decimal = draw(one(",.", ";,", "\t."))
    frame.rename(columns={"item0": "item"}).to_csv("task.csv", sep=separator, decimal=decimal, index=False)
    network.save("net.npz")
    if draw(one(*[False] * 7, True)):
        spoilt = Path(draw(one("net.npz", task["path"])))
        spoilt.write_bytes(spoilt.read_bytes()[: draw(one(0, 9, -9))])
    return {"network": {"path": "net.npz"}, "task": task}


@st.composite
def modules(draw):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn, outputs, dtype = torch.nn, draw(one(1, 3)), draw(one(torch.float32, torch.float64, torch.bfloat16))
    bend = draw(one(nn.ReLU, nn.Sigmoid, nn.Softplus, nn.GELU))
    shape, parts = draw(
        one(
            ((4,), [nn.Linear(4, 5), bend(), nn.Linear(5, 4), nn.LayerNorm(4)]),
            ((1, 4, 4), [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), bend(), nn.MaxPool2d(2)]),
            ((1, 4, 4), [nn.Conv2d(1, 3, 2), bend(), nn.Conv2d(3, 4, 3), bend()]),
            ((2, 3), [nn.Linear(3, 5), bend(), nn.Dropout(), nn.Linear(5, 2)]),
        )
    )
    module = nn.Sequential(*parts, nn.Flatten(), nn.Linear(4, outputs)).to(dtype)
    x = np.random.default_rng(0).normal(size=(draw(one(1, 2, 7)), *shape)) * draw(one(1, 1, 1, 0, 1e30))
    layers = draw(st.lists(one(*"012345"), min_size=1, max_size=3, unique=True))
    return {"network": {"module": module, "layers": layers}, "task": {"x": x} | draw(targets(len(x), outputs))}


days_ago = one("0", "0.000001", "0.1", "2", "9.5", "1000000")
reviews = st.lists(st.builds(str.__add__, days_ago, one("+", "-")), min_size=1, max_size=6).map(" ".join)
histories = table(
    {"history": table({"0": reviews | one("1+ " * 1000, "1- " * 50)}, **{"2": reviews}), "neurons": one(2, 8)},
    items=one(3), threshold=one(1.0, 2.0), softness=shares,
)  # fmt: skip
traces = table({"items": one(1, 3, 40), "neurons": one(2, 8)}, threshold=one(1.0, 2.0), softness=shares)
eases = one({}, {"spread": 1.5}, {"spread": 1.5, "drift": 0.1})
trained = table(
    {"kind": "trained", "target": one("sine", "crossed"), "examples": 20, "held_out": 6, "starts": 1, "steps": 2}
    | {"shape": one("shallow", "tree"), "units": one(1, 3)},
    weight_decay=one(0.1),
)
polynomial = table({"kind": "polynomial", "coefficients": one([1.0, 2.0], [0.0, 1.0, -3.0])}, radius=one(0.5, 2.0))
vesicles = table({"kind": "vesicles", "inputs": counts, "depth": one(2, 9), "width": one(2, 50)},
                 wiring=one("tree", "sampled"), combine=one("share", "any"))  # fmt: skip
NETWORKS = {
    "traces": table({"network": st.builds(dict.__or__, traces, eases)}),
    "histories": table(
        {"network": st.builds(dict.__or__, histories, eases | one({"spread": 1.5, "familiarity": 1.0}))}
    ),
    "dense": dense(),
    "files": files(),
    "modules": modules(),
    "relearning": st.builds(dict.__or__, dense(), table({"learning": table({"steps": counts, "rate": one(0.01)})})),
    "trained": table({"network": trained}),
    "polynomial": table({"network": polynomial}),
    "vesicles": table({"network": vesicles}),
}


def numbers(value, place=()):
    """The place of each fractional number among some keys."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from numbers(inner, (*place, key))
    elif isinstance(value, float):
        yield place


def with_value(keys, place, value):
    copy = keys.copy()
    copy[place[0]] = with_value(keys[place[0]], place[1:], value) if place[1:] else value
    return copy


@st.composite
def scenarios(draw, kind):
    """A scenario that mostly makes sense, in which up to two numbers are then pushed to extremes."""
    keys = draw(NETWORKS[kind]) | {"seed": draw(one(0, 1, 2**63 - 1)), "replicates": draw(one(1, 2, 30))}
    keys |= {"forgetting": draw(curves), "probes": {"times": draw(times)}, "time_unit": draw(one("day", "hour"))}
    if kind != "vesicles":
        weighted = kind not in ("traces", "histories", "relearning")
        mode = draw(one("bernoulli", "independent", "deterministic"))
        optional = {"hardwired": one(0.5, 1.0)} | ({"noise": shares} if weighted else {})
        if weighted and kind != "modules":
            optional["compensate_bias"] = one(True)
        if weighted and mode == "deterministic":
            optional["decays"] = one(["a"], ["w"], ["a", "w", "b"])
        rule = draw(rules) | draw(one({}, {"practice": "recall"} if mode == "bernoulli" else {}))
        if kind == "histories" and draw(one(*[True] * 7, False)):  # what a history can go with
            mode, optional, rule = "bernoulli", {}, draw(rules.filter(lambda keys: keys["rule"] != "count"))
        keys["forgetting"] |= draw(table({"mode": mode}, **optional))
        keys["reinforcement"] = rule
        schedules = adaptive | set_times if kind in ("traces", "histories") and mode != "deterministic" else set_times
        keys["schedules"] = draw(table({"first": schedules}, second=schedules))
    for place in draw(st.lists(one(*numbers(keys)), max_size=2)):
        keys = with_value(keys, place, draw(one(*EXTREMES)))
    return keys


@st.composite
def sweeps(draw):
    """A scenario in which some numbers are swept, and perhaps the curve, the rule or the mode."""
    keys = draw(scenarios(draw(one("traces", "traces", "dense", "vesicles"))))
    places = [place for place in numbers(keys) if not isinstance(place[-1], int)]
    axes = (
        {".".join(place): [0.9, draw(one(2.0, 0.3, 0.01, 1e30))] for place in draw(st.lists(one(*places), max_size=2))}
        if places
        else {}
    )
    others = [{"seed": [1, 2]}, {"replicates": [2, 3]}, {"forgetting.curve": ["exponential", "power"]}]
    others += [{"reinforcement.rule": ["reset", "spacing"]}, {"forgetting.mode": ["bernoulli", "deterministic"]}]
    others += [{"time_unit": ["day", "week"]}, {"probes.times": [[0, 1], [2]]}]
    return keys | {"sweep": axes | draw(one(*others))}


def runs_well(keys):
    """Whether the scenario ran. Either way it must have behaved."""
    try:
        result = ns.run(scenario := ns.Scenario(**keys), workers=1)
    except ns.InputError as error:
        assert A_KEY.match(str(error)), "a refusal starts with its key"
        return False
    summary = result.summary
    if scenario.sweep:
        assert_last_cell_is_a_plain_run(result)
    else:
        assert np.isfinite(result.trajectories.select_dtypes("number")).all(axis=None)
    assert np.isfinite(summary["mean"]).all()
    assert np.isfinite(summary.loc[summary["n"] > 1, "sd"]).all()
    assert np.isfinite(summary.loc[summary["sd"] > 0, ["ci_low", "ci_high"]]).all(axis=None)
    assert summary.loc[summary["metric"].isin(["recall", "retained"]), "mean"].between(0, 1).all()
    assert "violated" not in set(result.checks["verdict"])
    return True


def assert_last_cell_is_a_plain_run(result):
    plain = ns.run(result.scenario.cells()[-1].scenario, workers=1).summary
    assert np.array_equal(result.summary["mean"].tail(len(plain)), plain["mean"])


@pytest.mark.parametrize("kind", [*NETWORKS, "sweeps"])
def test_a_scenario_runs_to_finite_results_or_is_refused_by_its_key(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = []

    @settings(max_examples=EXAMPLES, database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(sweeps() if kind == "sweeps" else scenarios(kind))
    def attempt(keys):
        ran.append(runs_well(keys))

    for number in range(3):  # Hypothesis draws kindred examples, so one seed may dwell on refusals
        seed(number)(attempt)()
        if sum(ran) > 0.3 * EXAMPLES:
            return
    pytest.fail("Refusing everything would pass too.")


def drawn(low, high, *per):
    return table({"distribution": "uniform", "low": low, "high": high, "per": one("replicate", *per)})


@st.composite
def combinations(draw):
    """Formulas, distributions, lesions, kinds of practice and steps, all at once and swept."""
    weighted = draw(one(False, False, True))
    keys = draw(dense() if weighted else table({"network": traces}))
    keys |= {"seed": 1, "probes": {"times": [0, 2, 12.0]}, "sweep": {"reinforcement.gain": [0.5, 2.0]}}
    stability = spans | drawn(1, 9, "neuron", *([] if weighted else ["item"]))
    spreading = {"contagion": one(0.1), "unit": one("synapse")} if weighted else {}
    keys["forgetting"] = draw(table({"curve": WEIBULL["forgetting.curve"], "stability": stability}, **spreading))
    keys["parameters"] = {"shape": draw(shares | drawn(0.4, 2))}
    keys["reinforcement"] = {"rule": "spacing", "recruit": draw(shares | drawn(0.2, 0.9))}
    keys["lesions"] = draw(table({}, blow=table({"time": spans, "share": shares, "permanent": st.booleans()})))
    schedules = table({"times": [0, 1, 3], "practice": one("study", "review", ["study", "recall", "review"])})
    if not weighted:
        schedules |= table({"kind": one("leitner", "fsrs", "anki"), "steps": one([], ["1 min", "10 min"])})
    schedule = draw(schedules)
    if schedule.get("steps") and schedule["kind"] != "anki":  # Anki's steps go with the formula, which spares a kernel
        del keys["forgetting"]["curve"], keys["parameters"]
    return keys | {"schedules": {"first": schedule}}


def test_features_combine_and_resume_or_are_refused_by_their_key(tmp_path):
    resumed = []

    @seed(0)
    @settings(max_examples=25, database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(combinations())
    def attempt(keys):
        if runs_well(keys | {"replicates": 5}):
            scenario, folder = ns.Scenario(**keys), tmp_path / str(len(resumed))
            ns.run(scenario, replicates=2, out=folder)
            resumed.append(ns.run(scenario, replicates=5, out=folder))
            assert_frame_equal(ns.read_result(folder).trajectories, ns.run(scenario, replicates=5).trajectories)

    attempt()
    assert len(resumed) > 10


def test_weights_whose_squares_overflow_break_no_claim():
    network = {"kind": "polynomial", "coefficients": [1.0, 2.0], "radius": 1e-300}
    forgetting = {"half_life": 4.0, "noise": 0.9, "hardwired": 1.0}
    assert runs_well({"network": network, "forgetting": forgetting, "probes": {"times": [0.5]}, "seed": 1})


def test_neurons_that_cancel_and_forget_almost_alike_break_no_claim():
    keys = {"network": {"kind": "polynomial", "coefficients": [0.0, 1.0, -3.0]}, "reinforcement": {"rule": "reset"}}
    keys["forgetting"] = {"curve": "power", "exponent": 0.01, "stability": 30.0, "mode": "deterministic"}
    assert runs_well(keys | {"time_unit": "hour", "schedules": {"a": {"times": [1e-9]}}, "probes": {"times": [0.5]}})
