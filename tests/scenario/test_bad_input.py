"""Bad input raises `InputError`, with a message that names the key, the value and a fix."""

import pickle
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import neurosim as ns
from tests.support.builders import layered, random_layers, refusal_of, traces
from tests.support.every_key import CASES, their_files  # noqa: F401

NAN, INF = float("nan"), float("inf")
POISSON = {"kind": "poisson", "rate": 1}
TOML = 'preset = "lab"\n[probes]\ntimes = [1]\n'


def assert_refused(build, changes, words):
    message = refusal_of(lambda: ns.run(build(changes)))
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        # Misspelt or misplaced
        ({"replicats": 5}, ["replicats = 5", "Did you mean 'replicates'"]),
        ({"forgeting.stability": 5}, ["Did you mean 'forgetting'"]),
        ({"forgetting.halflife": 5}, ["forgetting.halflife = 5", "Did you mean 'half_life'"]),
        ({"forgetting.halflife": None}, ["forgetting.halflife", "Did you mean 'half_life'"]),
        ({"schedules.plan": {"tims": [1]}}, ["schedules.plan.tims", "Did you mean 'times'"]),
        ({"schedules.plan.kind": "unifrom"}, ["schedules.plan.kind = 'unifrom'", "Did you mean 'uniform'"]),
        ({"forgetting.curve": "Power"}, ["forgetting.curve = 'Power'", "Did you mean 'power'"]),
        ({"probes.metrics": ["recal"]}, ["probes.metrics", "Did you mean 'recall'"]),
        ({"preset": "flashcard"}, ["preset = 'flashcard'", "Did you mean 'flashcards'"]),
        ({"preset": {}}, ["preset = {}", "unknown preset"]),
        ({"network.items": ["Cat", "Dog"], "schedules.plan.items": ["cat"]}, ["plan.items", "Did you mean 'Cat'"]),
        ({"forgetting.gain": 2}, ["forgetting.gain = 2", "belongs in [reinforcement]"]),
        ({"probes.seed": 2}, ["probes.seed = 2", "above the first table"]),
        ({"schedules": {"times": [1]}}, ["[schedules.NAME]"]),
        # Times and units
        ({"schedules.plan.times": [0, -1]}, ["schedules.plan.times = -1", "from 0"]),
        ({"probes.times": ["-2 days"]}, ["probes.times = '-2 days'", "from 0"]),
        ({"probes.times": [INF]}, ["probes.times = inf"]),
        ({"probes.times": []}, ["probes.times = []"]),
        ({"probes": {"every": 0, "until": 1}}, ["probes.every = 0", "microsecond"]),
        ({"probes": {"every": 1}}, ["probes.until is missing"]),
        ({"forgetting.stability": 0}, ["forgetting.stability = 0", "positive"]),
        ({"forgetting.stability": "3 dais"}, ["forgetting.stability = '3 dais'", "not a unit"]),
        ({"forgetting.stability": "1,5 days"}, ["forgetting.stability = '1,5 days'", "point"]),
        ({"forgetting.stability": True}, ["forgetting.stability = True"]),
        ({"time_unit": "fortnight"}, ["time_unit = 'fortnight'", "week"]),
        ({"schedules.plan": POISSON | {"start": 3, "until": 2}}, ["schedules.plan.until = 2", "after `start`"]),
        # Out of range, or missing
        ({"reinforcement.recruit": 60}, ["reinforcement.recruit = 60", "1"]),
        ({"network.neurons": 2.5}, ["network.neurons = 2.5"]),
        ({"network.threshold": 6}, ["network.threshold = 6", "only 5 neurons"]),
        ({"network.items": ["a", "a"]}, ["network.items", "twice"]),
        ({"forgetting.stability": [1, 2]}, ["forgetting.stability = [1.0, 2.0]", "one value"]),
        ({"forgetting.stability": None}, ["forgetting.stability is missing"]),
        ({"forgetting.curve": "power"}, ["forgetting.exponent is missing"]),
        ({"reinforcement.gain": None}, ["reinforcement.gain is missing"]),
        ({"reinforcement.rule": "count"}, ["reinforcement.boost is missing"]),
        # In conflict
        ({"forgetting": {"stability": 1, "half_life": 2}}, ["forgetting.half_life = 2", "conflicts with `stability`"]),
        ({"probes": {"times": [1], "every": 2}}, ["probes.every = 2", "conflicts with `times`"]),
        ({"reinforcement.practice": "recall", "forgetting.mode": "independent"}, ["practice = 'recall'", "mode"]),
        # With no effect
        ({"forgetting.exponent": 0.5}, ["forgetting.exponent = 0.5", "no effect", "power"]),
        ({"reinforcement.boost": 1}, ["reinforcement.boost = 1", "no effect", "count"]),
        ({"reinforcement": {"rule": "reset", "gain": 2}}, ["reinforcement.gain = 2", "no effect"]),
        ({"schedules": {}}, ["reinforcement.gain = 1.5", "no effect", "schedule"]),
        ({"schedules.plan.gap": 3}, ["schedules.plan.gap = 3", "no effect", '"uniform"']),
        ({"network.drift": 0.1}, ["network.drift = 0.1", "no effect", "spread"]),
        ({"forgetting.noise": 0.1}, ["forgetting.noise = 0.1", "no effect"]),
        ({"forgetting.hardwired": 0.01}, ["forgetting.hardwired = 0.01", "no effect"]),
        ({"task.x": [1]}, ["task = ", "no effect"]),
        ({"probes.metrics": ["error"]}, ["probes.metrics = ['error']", "no outputs"]),
        # Too large
        ({"network.items": 10**12}, ["network.items", "network.neurons", "GB of memory"]),
        ({"network.neurons": 10**12}, ["network.items", "network.neurons", "GB of memory"]),
        ({"replicates": 4 * 10**9, "probes": {"every": 1, "until": 999}}, ["replicates", "GB of memory", "--out"]),
        ({"probes": {"every": "1 ms", "until": "1 year"}}, ["probes.every = '1 ms'", "1,000,000"]),
        ({"schedules.plan": {"kind": "massed", "sessions": 10**9}}, ["schedules.plan.sessions = 1000000000"]),
        ({"schedules.plan": {"kind": "expanding", "sessions": 5000, "first": 1}}, ["sessions = 5000", "fewer"]),
        ({"schedules.plan": POISSON | {"rate": 1e7}}, ["schedules.plan.rate", "too high"]),
    ],
    ids=str,
)
def test_bad_traces(changes, words):
    assert_refused(traces, changes, words)


ODD = [[], "", {}, "text", True, -1, 2.5, INF, 1e300, [-1], [[]], np.eye(2), pd.DataFrame({"a": [1]})]
NEVER_RIGHT = [NAN, [NAN], 10**5000, [10**5000]]
NOT_OUR_WORDS = re.compile(r"valid|Value|Input|Unable|instance|callable|than or equal|greater|class '|Exceeds|float\(")


@pytest.mark.usefixtures("their_files")
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_any_value_of_any_key_is_taken_or_refused_in_our_words(case):
    scenario = case.build()
    for key in case.changes():
        for value in ODD:
            try:
                scenario.replace({key: value})
            except ns.InputError as error:
                assert_well_worded(str(error), key)
        for value in NEVER_RIGHT:
            assert_well_worded(refusal_of(lambda changes: ns.run(scenario.replace(changes)), {key: value}), key)


def assert_well_worded(message, key):
    table, _, name = key.rpartition(".")
    starts = (table or name, "forgetting.curve") if key == "parameters" else table or name  # which then lacks one
    assert message.startswith(starts) and re.search(rf"\b{name}\b", message), message
    assert message.endswith((".", "?")), message
    assert not NOT_OUR_WORDS.search(message) and len(message) < 600, message


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"probes.times": []}, "probes.times = []: has too few entries. Give at least 1. `times` is a list"),
        ({"network.items": []}, "network.items = []: has too few entries"),
        ({"network.items": ["a", 2]}, "network.items = 2: should be text"),
        ({"forgetting.hardwired": 2}, "forgetting.hardwired = 2: should be at most 1."),
        ({"replicates": 10**5000}, "replicates = 1.00e+5000: is too large"),
        ({"sweep": {"seed": [1, 10**400]}}, "sweep.seed = 1.00e+400: is too large"),
    ],
)
def test_a_refusal_has_the_key_the_value_and_what_would_do(changes, message):
    assert refusal_of(traces, changes).startswith(message)


@pytest.mark.parametrize("cell", ["3 dais", "-2 days", "-1", "soon", "1e9 years"])
@pytest.mark.parametrize("others", ["1", "1 day"])
def test_a_bad_duration_in_a_table_is_refused_by_its_row(cell, others, tmp_path):
    (tmp_path / "times.csv").write_text(f"item,time\n0,{others}\n0,{others}\n1,{cell}\n")
    message = refusal_of(traces, {"schedules.plan": {"path": tmp_path / "times.csv"}})
    assert message.startswith("schedules.plan.path: ") and f"row 4: time = {cell!r}" in message


def test_a_table_may_give_its_times_as_timedeltas():
    table = pd.DataFrame({"time": pd.to_timedelta([0, 36], unit="h")})
    assert ns.Fixed(table=table) == ns.Fixed(times=["0 microseconds", "129600000000 microseconds"])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"task": None}, ["task.path is missing"]),
        ({"task.x": np.ones((6, 3))}, ["task.x", "(6, 3)", "2 inputs"]),
        ({"task.x": [[1, 2], [3]]}, ["task.x", "rectangular"]),
        ({"task": {"x": [[1, 2], [3, NAN]]}}, ["task.x[1, 1] = nan"]),
        ({"task.y": [0, 1]}, ["task.y has 2 rows"]),
        ({"task.y": [1, 2, 1, 2, 1, 2]}, ["task.y = 2", "from 0 to 1"]),
        ({"task.y": [0] * 6, "probes.metrics": "error"}, ["probes.metrics", "class numbers"]),
        ({"task.tolerance": 0.1}, ["task.tolerance = 0.1", "no effect"]),
        ({"task": {"path": "task.csv", "x": [1]}}, ["task.x", "conflicts with `path`"]),
        ({"task.path": "absent.csv"}, ["absent.csv", "Check the path"]),
        ({"network": {"path": "absent.npz"}}, ["absent.npz", "Check the path"]),
        ({"forgetting.stability": [1, 2, 3]}, ["forgetting.stability", "[4, 3]"]),
        ({"reinforcement": {"gain": 1, "recruit": 0.5, "practice": "recall"}}, ["recruit = 0.5", "no effect"]),
        ({"probes.metrics": "recall", "probes.by": "layer"}, ["probes.by", "no effect"]),
    ],
    ids=str,
)
def test_bad_networks_and_tasks(changes, words):
    assert_refused(layered, changes, words)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"w1": np.ones((4, 2))}, ["(4, 2)", "gives 3 values"]),
        ({"b0": np.ones(5)}, ["b has 5 values", "3 columns"]),
        ({"w0": np.full((2, 3), NAN)}, ["w0[0, 0] = nan"]),
        ({"w1": np.full((3, 2), INF)}, ["= inf"]),
        ({"w0": np.ones((2, 3), complex)}, ["w0", "real numbers"]),
        ({"weights": np.ones(3)}, ["weights", "Save exactly w0, b0"]),
    ],
)
def test_bad_network_files(arrays, words, tmp_path):
    (w0, w1), (b0, b1) = random_layers((2, 3, 2))
    np.savez(tmp_path / "net.npz", **{"w0": w0, "b0": b0, "w1": w1, "b1": b1} | arrays)
    assert_refused(layered, {"network": {"path": tmp_path / "net.npz"}}, ["net.npz", *words])


@pytest.mark.parametrize(
    ("edges", "words"),
    [(["ab", "bc", "cb", "cd"], "cycle, 'b' -> 'c' -> 'b'"), (["ab", "cd"], "not connected"), (["ab"], "no weights")],
)
def test_bad_graphs(edges, words):
    assert words in refusal_of(ns.Network, nx.DiGraph([tuple(edge) for edge in edges]))


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("table", ["network", "task"])
def test_nothing_is_unpickled(table, tmp_path):
    mark = LeavesAMark(tmp_path / "mark")
    np.savez(tmp_path / "objects.npz", x=np.array([mark]))
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps(mark))
    for name in ("objects.npz", "pickle.npz"):
        assert_refused(layered, {table: {"path": tmp_path / name}}, [name, "numpy.savez"])
    assert not mark.path.exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[forgetting]\nstability = 5 days", ["line 5", "'stability = 5 days'", "in quotes"]),
        ("[forgetting]\nstability = “5 days”", ["line 5", "curly quote"]),
        ('[forgetting]\nstability = "2 * 3"', ["forgetting.stability = '2 * 3'", "not a duration"]),
        ("[probes]\nevery = 1", ["line 4", "once"]),
        ('[task]\npath = "C:\\Users\\me.csv"', ["line 5", "forward slashes"]),
        ("[schedules.a]\ntimes = [1,", ["Close every bracket"]),
        pytest.param("every = " + "9" * 5000, ["thousands of digits"], id="huge"),
        ("[[schedules]]\ntimes = [1]", ["[schedules.NAME]"]),
        ("replicates = 5", ["probes.replicates = 5", "above the first table"]),
    ],
)
def test_bad_scenario_files(text, words, tmp_path):
    (tmp_path / "mine.toml").write_text(TOML + text, encoding="utf-8")
    assert_refused(ns.load, tmp_path / "mine.toml", words)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: ns.run({"preset": "lab"}), "Scenario(**keys)"),
        (lambda: ns.run(TOML), "should be a path"),
        (lambda: ns.run("spacing.toml"), "Did you mean 'spacing'"),
        (lambda: ns.Scenario("spacing"), "neurosim.load"),
        (lambda: ns.Fixed([0, 1]), "times="),
        (lambda: ns.Uniform(sessions=5), "gap is missing"),
        (lambda: setattr(traces().forgetting, "stability", 3), "scenario.replace"),
    ],
)
def test_mistakes_in_python(mistake, words):
    assert words in refusal_of(mistake)


def test_the_error_survives_pickling():
    assert str(pickle.loads(pickle.dumps(ns.InputError("a = 1: wrong.")))) == "a = 1: wrong."


@pytest.mark.parametrize("key", ["forgetting.stability", "probes.times", "network.items", "network.neurons"])
def test_a_number_past_float64_is_refused(key):
    assert_refused(traces, {key: 10**400}, [key, "too large"])


def test_an_array_past_float64_is_refused():
    assert_refused(layered, {"task.x": [[10**400, 1]] * 6}, ["task.x", "too large"])


def test_a_path_that_cannot_be_used_is_refused(tmp_path):
    assert "Check its folder" in refusal_of(layered().network.save, tmp_path / "missing" / "net.npz")
    assert "There is no scenario file" in refusal_of(ns.load, "a" * 5000)


def test_what_holds_a_scenario_is_told_from_one():
    assert "Give its `.scenario`" in refusal_of(ns.run, ns.run(traces(), replicates=2))
