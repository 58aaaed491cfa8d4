"""Every key does something, and presets and overrides merge as they should."""

import numpy as np
import pytest
from builders import assert_same_run, layered, random_layers, traces

import neurosim as ns

RICH = {
    "network.spread": 1,
    "forgetting.stability": "4 days",
    "forgetting.curve": "power",
    "forgetting.exponent": 0.5,
    "schedules.massed": {"kind": "massed", "sessions": 3},
    "schedules.uniform": {"kind": "uniform", "sessions": 3, "gap": 2},
    "schedules.expanding": {"kind": "expanding", "sessions": 3, "first": 2},
    "schedules.poisson": {"kind": "poisson", "rate": 1},
}
OTHER_VALUES = {
    "": {"replicates": 21, "seed": 2, "time_unit": "week"},
    "network": {"items": 4, "neurons": 6, "threshold": 3, "minimum": 3, "spread": 2, "softness": 1, "drift": 0.5},
    "forgetting": {
        "curve": "exponential",
        "stability": 5,
        "half_life": 4,
        "exponent": 1,
        "mode": "independent",
        "hardwired": 0.2,
    },
    "reinforcement": {"rule": "reset", "gain": 3, "recruit": 0.5, "practice": "recall"},
    "schedules.plan": {"times": [0, 3], "items": [0]},
    "schedules.massed": {"sessions": 2, "gap": 1, "start": 1, "items": [0]},
    "schedules.uniform": {"sessions": 2, "gap": 1, "start": 1, "items": [0]},
    "schedules.expanding": {"sessions": 2, "first": 1, "factor": 3, "start": 1, "items": [0]},
    "schedules.poisson": {"rate": 2, "start": 1, "until": 3, "items": [0]},
    "probes": {"times": [3], "metrics": ["firings"]},
}


def differs(scenario, changes):
    return not ns.run(scenario).trajectories.equals(ns.run(scenario.replace(changes)).trajectories)


@pytest.mark.parametrize(
    ("key", "value"),
    [(f"{table}.{key}".lstrip("."), value) for table, keys in OTHER_VALUES.items() for key, value in keys.items()],
    ids=str,
)
def test_each_key_of_traces_changes_the_output(key, value):
    assert differs(traces(RICH), {key: value})


@pytest.mark.parametrize(
    "changes",
    [
        {"network.activation": "tanh"},
        {"task.y": np.ones(6)},
        {"task.item": list("bbbaaa")},
        {"task.tolerance": 0.01},
        {"forgetting.noise": 0.1},
        {"forgetting.stability": [4, 5]},
        {"forgetting.hardwired": 0.5},
        {"reinforcement.boost": 0.2},
        {"reinforcement.practice": "recall"},
    ],
    ids=str,
)
def test_each_key_of_a_network_changes_the_output(changes, tmp_path):
    weights, biases = random_layers((2, 4, 3, 1))
    np.savez(
        tmp_path / "net.npz",
        **{f"w{k}": w for k, w in enumerate(weights)},
        **{f"b{k}": b for k, b in enumerate(biases)},
    )
    keys = {"network": {"path": tmp_path / "net.npz"}, "task.tolerance": 0.2, "schedules.plan.items": ["a"]}
    assert differs(layered(keys | {"reinforcement": {"rule": "count", "boost": 0.1}}), changes)


def course(kind, **keys):
    changes = {"network.items": 20, "probes.times": [3, 30, 90], "schedules.plan": {"kind": kind, **keys}}
    return lambda: traces(changes)


def alone(network, **forgetting):
    keys = {"forgetting": {"stability": 4, **forgetting}, "probes": {"times": [0, 2]}}
    return lambda: ns.Scenario(seed=1, replicates=20, network=network, **keys)


COURSE = {
    "items": [0], "start": 1, "until": 2, "new_per_day": 1, "daily_limit": 1,
    "skip_days": [1], "skip_weekdays": [1], "longest": 2,
}  # fmt: skip
HISTORY = {"cat": "9+ 2+", "dog": "9-"}
LEARNING = {"learning": {"steps": 1, "rate": 0.1}, "task.y": np.ones((6, 2))}
WEIGHTS = 0.9 * np.array(ns.FSRS().weights)
TRAINED = {"kind": "trained", "target": "crossed", "shape": "tree", "units": 2, "examples": 30, "held_out": 8}
TRAINED |= {"starts": 1, "steps": 2}
POLYNOMIAL = {"kind": "polynomial", "coefficients": [1, 2, 3], "activation": "sigmoid", "accuracy": 0.1}
# A scenario, the table to change, and another value for each of its keys.
OTHER_KINDS = {
    "leitner": (course("leitner"), "schedules.plan", COURSE | {"first": 2, "factor": 3}),
    "sm2": (course("sm2"), "schedules.plan", COURSE | {"pass_grade": 5, "fail_grade": 0}),
    "fsrs": (
        course("fsrs"),
        "schedules.plan",
        COURSE | {"retention": 0.8, "weights": WEIGHTS},
    ),
    "target": (course("target"), "schedules.plan", COURSE | {"recall": 0.5, "shortest": 9}),
    "function": (
        course("function", function=lambda past: 1 + 9 * past.reviews),
        "schedules.plan",
        COURSE | {"function": lambda _: 4},
    ),
    "history": (
        lambda: traces({"network": {"spread": 2, "threshold": 4, "history": HISTORY}, "replicates": 200}),
        "network",
        {"history": HISTORY | {"cat": "9- 2-"}, "familiarity": 0},
    ),
    "vesicles": (
        alone({"kind": "vesicles", "inputs": 3, "depth": 2, "width": 4}),
        "network",
        {"inputs": 5, "depth": 3, "width": 5, "threshold": 3, "wiring": "sampled", "combine": "any"},
    ),
    "trained": (
        alone(TRAINED),
        "network",
        {"target": "bump", "shape": "shallow", "units": 3, "arity": 4, "activation": "relu", "examples": 31}
        | {"held_out": 9, "starts": 9, "steps": 9, "weight_decay": 0.1, "seed": 1},
    ),
    "polynomial": (
        alone(POLYNOMIAL),
        "network",
        {"coefficients": [1, 2, 4], "powers": [[0], [1], [3]], "basis": "minimal", "solver": "differences"}
        | {"activation": "exp", "bias": -1.5, "step": 0.01, "radius": 2},
    ),
    "deterministic": (
        lambda: layered({"forgetting.mode": "deterministic"}),
        "forgetting",
        {"decays": ["w"], "compensate_bias": True},
    ),
    "learning": (lambda: layered(LEARNING), "learning", {"steps": 2, "rate": 0.2}),
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_each_key_of_the_other_kinds_changes_the_output(kind):
    build, table, others = OTHER_KINDS[kind]
    scenario = build().replace({"probes.metrics": ["recall"]}) if table == "schedules.plan" else build()
    assert [key for key, value in others.items() if not differs(scenario, {f"{table}.{key}": value})] == []


def test_a_preset_is_its_keys():
    keys = {"seed": 1, "replicates": 20, "schedules": {"two": {"times": [0, 3]}}, "probes": {"times": [9]}}
    spelt_out = ns.Scenario(
        network=ns.Traces(neurons=8, threshold=3.63, spread=2.31, softness=0.45, drift=0.04),
        forgetting=ns.Forgetting(curve="power", stability=0.84, exponent=0.486),
        reinforcement=ns.Reinforcement(gain=4.09, recruit=0.655),
        **keys,
    )
    assert_same_run(ns.run(ns.Scenario(preset="flashcards", **keys)), ns.run(spelt_out))


def test_a_presets_days_stay_days_in_another_unit():
    sim = ns.Simulation(ns.Scenario(preset="lab", time_unit="hour", probes={"times": [1]}))
    assert sim.neurons[0].stability == pytest.approx(5.35 * 24)


@pytest.mark.parametrize(
    ("changes", "table", "dropped"),
    [
        ({"forgetting.half_life": 3}, "forgetting", "stability"),
        ({"forgetting.curve": "exponential"}, "forgetting", "exponent"),
        ({"reinforcement.rule": "reset"}, "reinforcement", "gain"),
        ({"network.spread": 0}, "network", "drift"),
        ({"probes.times": [1]}, "probes", "every"),
    ],
)
def test_an_override_drops_the_keys_that_it_makes_void(changes, table, dropped):
    for scenario in (ns.load("spacing", changes), ns.load("spacing").replace(changes).replace({"seed": 2})):
        assert not getattr(getattr(scenario, table), dropped)


def test_another_preset_keeps_only_the_users_own_keys():
    scenario = ns.load("spacing", {"reinforcement.gain": 2}).replace({"preset": "lab"})
    assert (scenario.network.items, scenario.network.spread, scenario.network.threshold) == (50, 0, 3)
    assert (scenario.reinforcement.gain, scenario.reinforcement.recruit) == (2, 0.6)


def test_a_whole_table_takes_the_old_ones_place():
    scenario = traces(RICH | {"schedules.plan.items": [1]})
    assert list(scenario.replace({"schedules": {"only": {"times": [1]}}}).schedules) == ["only"]
    assert scenario.replace({"forgetting": ns.Forgetting(stability=3)}).forgetting.curve == "exponential"
    changed = scenario.replace({"schedules.plan": ns.Fixed(times=[1])})
    assert changed.schedules["plan"].items is None and list(changed.schedules) == list(scenario.schedules)
    assert layered().replace({"network": ns.Traces()}).task is None


@pytest.mark.parametrize("key", ["schedules.gap 1.5.times", 'schedules."gap 1.5".times'])
def test_a_schedules_name_may_have_dots_and_quotes(key):
    scenario = traces({"schedules": {}, "schedules.gap 1.5": {"times": [0]}}).replace({key: [2]})
    assert scenario.schedules == {"gap 1.5": ns.Fixed(times=[2])}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_scenario_as_windows_saves_it(encoding, tmp_path):
    text = 'title = "Café"\npreset = "lab"\n[forgetting]\nhalf_life = "2\xa0days"\n[probes]\ntimes = [1]\n'
    (tmp_path / "mine.toml").write_text(text, encoding=encoding, newline="\r\n")
    assert ns.load(tmp_path / "mine.toml").title == "Café"


@pytest.mark.parametrize("change", [{"preset": "lab"}, {"sweep": {"preset": ["lab", "flashcards"]}}])
def test_a_preset_that_the_scenarios_own_keys_shadow_is_refused(change):
    scenario = ns.Scenario(
        network={"threshold": 2, "spread": 1, "softness": 0.1, "drift": 0.1},
        forgetting={"curve": "power", "half_life": 3, "exponent": 0.3},
        reinforcement={"gain": 2, "recruit": 0.5},
        schedules={"twice": {"times": [0, 1]}},
        probes={"times": [5]},
    )
    with pytest.raises(ns.InputError, match=r"no effect.*network\.threshold.*gain.*half_life"):
        scenario.replace(change)
    assert scenario.replace(change | {"reinforcement.gain": None}).reinforcement.gain == 4.25
