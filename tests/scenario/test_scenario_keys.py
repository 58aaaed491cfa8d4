"""Every key does something, and presets and overrides merge as they should."""

import numpy as np
import pytest

import neurosim as ns
from neurosim.scenario.keys import Schedule
from neurosim.scenario.settings import kinds
from neurosim.scenario.tables.lesions import Lesion
from neurosim.scenario.tables.network_kinds import NetworkKind
from tests.support.builders import assert_same_run, layered, refusal_of, traces
from tests.support.every_key import CASES, module, their_files  # noqa: F401

REFUSING = {"network.accuracy"}  # all that it does
ELSEWHERE = {"kind", "columns", "date_format", "encoding"}  # the last three describe a table: see tests/io


def output(scenario):
    result = ns.run(scenario)
    groups = [result.summary_by(level).to_csv() for level in scenario.probes.by]
    events, title = scenario.probes.events and len(result.events), scenario.title and result.plot().get_title()
    return result.trajectories.to_csv(), groups, events, "Mine" in title


@pytest.mark.usefixtures("their_files")
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_each_key_changes_the_output(case):
    scenario = case.build()
    before = output(scenario)
    for key, value in case.changes().items():
        changed = scenario.replace({key: module(seed=1) if value is module else value})
        if key in REFUSING:
            assert refusal_of(ns.run, changed).startswith(key)
        else:
            assert output(changed) != before, key


@pytest.mark.usefixtures("their_files")
def test_every_key_of_the_schema_has_a_case():
    pytest.importorskip("torch")
    schema = [ns.Scenario, ns.Task, ns.Forgetting, ns.Reinforcement, ns.Learning, ns.Probes, Lesion]
    schema += [*kinds(NetworkKind).values(), *kinds(Schedule).values()]
    covered = set()
    for case in CASES.values():
        scenario = case.build()
        group, _, name = case.table.partition(".")
        table = getattr(scenario, group)[name] if name else getattr(scenario, group, scenario)
        covered |= {(type(table), key) for key in case.others}
    assert {(table, key) for table in schema for key in table.model_fields if key not in ELSEWHERE} == covered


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
    scenario = traces({"forgetting.curve": "power", "forgetting.exponent": 1, "schedules.plan.items": [1]})
    scenario = scenario.replace({"schedules.other": {"times": [1]}})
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


def test_the_times_of_items_can_be_changed_whole_or_one_by_one():
    scenario = traces({"schedules.plan.item_times": {0: [1], 1: [2]}}).replace({"schedules.plan.item_times.1": [3]})
    assert scenario.schedules == {"plan": ns.Fixed(item_times={0: [1], 1: [3]})}


def test_an_array_goes_with_a_change_of_preset():
    scenario = ns.load("spacing").replace({"preset": "lab", "forgetting.stability": np.arange(1, 401)})
    assert scenario.forgetting.stability == tuple(range(1, 401))
