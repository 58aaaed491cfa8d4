"""The experiments on the paper give its reference values, and their verdicts follow from what was simulated."""

import io
import re
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from typer.testing import CliRunner

import neurosim as ns
from neurosim.cli.commands import app
from neurosim.memo import (
    approximation,
    baby,
    basic_theorems,
    bench,
    bernoulli,
    deterministic,
    polynomials,
    reinforcement,
    similarities,
    table,
    vesicles,
)
from neurosim.memo.notes import Notes
from neurosim.memo.printing import print_claims, tally
from neurosim.memo.report import draw
from tests.support.builders import refusal_of

QUICK = {
    section: [experiment for experiment in experiments if experiment is not approximation.deep_against_shallow]
    for section, experiments in table.SECTIONS.items()
}  # test_docs.py trains those networks at full size


def carry_out(experiment):
    experiment(notes := Notes())
    return notes


noted = cache(carry_out)


def verdicts(notes):
    """The first letter of each verdict: holds, violated, wrong, fails here, not refuted."""
    return "".join(finding["verdict"][0] for finding in notes.findings)


def repeat(experiment, notes):
    """Copy what the experiment has found already."""
    notes.findings += noted(experiment).findings
    notes.plots += noted(experiment).plots


def use_sections(monkeypatch, sections):
    repeated = {section: [partial(repeat, one) for one in listed] for section, listed in sections.items()}
    monkeypatch.setattr(table, "SECTIONS", repeated)


VERDICTS = {
    reinforcement.three_firings: "wh", reinforcement.timing_of_practice: "h", reinforcement.poisson_thresholds: "hh",
    reinforcement.random_firing: "wh",
    reinforcement.poisson_with_a_ceiling: "hh", basic_theorems.theorem_4_1: "hf", basic_theorems.theorem_4_2: "hff",
    basic_theorems.extinction: "h", polynomials.example_4: "whf", polynomials.fewest_neurons: "whh",
    polynomials.theorem_5_2: "hf", polynomials.cancellation: "f", approximation.theorem_6_2: "hwh",
    deterministic.equation_119: "hf", deterministic.equation_120: "hf", deterministic.skip_edges: "fh",
    deterministic.equation_123: "h", bernoulli.equations_124_to_127: "h", bernoulli.equation_128: "hfffhh",
    similarities.gradual: "hf", similarities.unavoidable: "h", similarities.reinforced: "h", similarities.width: "hf",
    similarities.features_and_concepts: "hhf", similarities.fine_detail: "hf", similarities.local: "hf",
    similarities.speed: "hf", similarities.hardwired: "h", vesicles.equation_138: "whh", vesicles.tipping_point: "wh",
    vesicles.layers: "whf", baby.baby_forgetting: "hfhhhh",
}  # fmt: skip


def name_of(value):
    return getattr(value, "__name__", None)


@pytest.mark.parametrize("experiment", [one for listed in QUICK.values() for one in listed], ids=name_of)
def test_verdicts(experiment):
    assert verdicts(noted(experiment)) == VERDICTS[experiment]


EXACT = 1e-8
REFERENCES = [
    (reinforcement.three_firings, 0, {"peak": 1.648721271}, EXACT),
    (reinforcement.timing_of_practice, 0, {"spaced": 0.01110899654, "massed": 0.01110899654}, EXACT),
    (reinforcement.poisson_thresholds, 0, {"mean": 19188634.83}, 7e6),
    (reinforcement.poisson_thresholds, 0, {"found": 1.541494083}, 0.01),
    (reinforcement.poisson_thresholds, 0, {"exact": 1.541494083}, EXACT),
    (reinforcement.poisson_thresholds, 1, {"found": 2, "kept": 0.07485803498}, 0.01),
    (reinforcement.poisson_with_a_ceiling, 0, {"slow": 0, "fast": 0.7611796875}, 0.015),
    (reinforcement.poisson_with_a_ceiling, 0, {"exact": 0.7611796875}, EXACT),
    (reinforcement.poisson_with_a_ceiling, 1, {"mean": 0.8013475894}, 0.007),
    (basic_theorems.theorem_4_1, 1, {"jump": 1}, EXACT),
    (basic_theorems.theorem_4_2, 1, {"limit": 0.5138600838}, EXACT),
    (basic_theorems.theorem_4_2, 2, {"limit": 1.462117157}, EXACT),
    (basic_theorems.extinction, 0, {"mean": 2.928968254}, 0.045),
    (basic_theorems.extinction, 0, {"gone": 0.6000802940}, 0.018),
    (polynomials.example_4, 0, {"value": 632.1376448}, 1e-6),
    (polynomials.example_4, 1, {"value": 2.375247416}, EXACT),
    (polynomials.fewest_neurons, 0, {"neurons": 4}, 0),
    (polynomials.fewest_neurons, 1, {"value": 2.375429606}, EXACT),
    (polynomials.theorem_5_2, 0, {"kept": [1, 0.5, 0.25, 0.125]}, 1e-7),
    (polynomials.theorem_5_2, 1, {"limit": 0.5138600838, "average": 0.5435048778}, 1e-7),
    (polynomials.cancellation, 0, {"sd": 450.1127735}, 18),
    (approximation.theorem_6_2, 0, {"worst": 0.55, "printed": 0.65}, EXACT),
    (approximation.theorem_6_2, 2, {"upper": 0.55, "lower": 0.45}, EXACT),
    (deterministic.equation_119, 1, {"output": 0.2310585786, "expected": 0.1903985390}, EXACT),
    (deterministic.equation_120, 0, {"output": 0.2592}, EXACT),
    (deterministic.equation_120, 1, {"output": 0.1134, "late": 0}, EXACT),
    (deterministic.skip_edges, 0, {"output": 0.3125, "expected": 0.125}, EXACT),
    (deterministic.equation_123, 0, {"tau": 2 / 7}, EXACT),
    (bernoulli.equations_124_to_127, 0, {"mean": 1.05, "variance": 1.575}, 0.02),
    (bernoulli.equation_128, 0, {"mean": 9 / 16, "bound": 1 / 4}, 0.025),
    (bernoulli.equation_128, 1, {"mean": 1 / 8, "bound": 1 / 4}, 0.01),
    (bernoulli.equation_128, 2, {"mean": -1 / 4, "bound": 0}, 0.02),
    (bernoulli.equation_128, 3, {"mean": 3 / 8, "bound": 1 / 2}, 0.02),
    (bernoulli.equation_128, 5, {"ceiling": 1}, EXACT),
    (similarities.unavoidable, 0, {"kept": 2.061153622e-9}, 1e-17),
    (similarities.reinforced, 0, {"half_lives": [0.693147181, 1.193147181, 2.193147181]}, EXACT),
    (similarities.width, 1, {"half_lives": [0.6931471806, 1.554473913, 2.377974194]}, 0.04),
    (similarities.features_and_concepts, 1, {"kept": [0.64, 0.4096, 0.262144]}, EXACT),
    (similarities.features_and_concepts, 2, {"early": [0.36, 0], "late": [0.91, 0.9997]}, 0.017),
    (similarities.fine_detail, 0, {"errors": [0.08, 0.05, 0.46]}, 0.01),
    (similarities.local, 0, {"kept": [1, 0.1353352832]}, EXACT),
    (similarities.local, 1, {"kept": [1, 0.5676676416]}, EXACT),
    (similarities.speed, 1, {"kept": 0.3066343034}, EXACT),
    (similarities.hardwired, 0, {"kept": [0.3947346983, 0.3]}, EXACT),
    (vesicles.equation_138, 1, {"shares": [0.419904, 0.456192, 0.123904]}, 0.006),
    (vesicles.equation_138, 2, {"share": 0.580096}, 0.006),
    (vesicles.tipping_point, 0, {"lifted": 0.5248}, 0.002),
    (vesicles.tipping_point, 1, {"found": [0.5, 0.2324081208, 0.4214127233]}, 0.003),
    (vesicles.layers, 0, {"first": 0.352, "second": 0.284483584}, 0.006),
    (vesicles.layers, 2, {"shared": 0.352}, 0.006),
    (baby.baby_forgetting, 0, {"alive": 52}, 12),
    (baby.baby_forgetting, 0, {"seen": 1, "unseen": 0}, 0),
    (baby.baby_forgetting, 2, {"detected": [1, 0], "period": 11.98292909}, EXACT),
    (baby.baby_forgetting, 3, {"alive": 0}, 0),
    (baby.baby_forgetting, 4, {"alive": 1000, "unseen": 1}, 0),
    (baby.baby_forgetting, 5, {"alive": 1000, "unseen": 1}, 0),
]


@pytest.mark.parametrize(("experiment", "row", "expected", "allowed"), REFERENCES, ids=name_of)
def test_reference_values(experiment, row, expected, allowed):
    found = noted(experiment).findings[row]["values"]
    for name, value in expected.items():
        assert found[name] == pytest.approx(value, abs=allowed), name


def test_the_cap_at_each_firing_is_that_of_a_loop():
    gaps = np.random.default_rng(bench.SEED).exponential(1 / 3, (5, 60))
    for found, own in zip(reinforcement.capped_at_each_firing(3, horizon=10, count=5), gaps, strict=True):
        retention, now = 1.0, 0.0
        for gap in own[own.cumsum() <= 10]:
            retention, now = min(1, retention * np.exp(0.5 - gap)), now + gap
        assert found == pytest.approx(retention * np.exp(now - 10))


SLOW = {"forgetting.stability": 1.2}
NEVER = {"forgetting.stability": "inf"}
FAULTS = [
    (reinforcement.three_firings, {"reinforcement.rule": "reset"}, "wv"),
    (reinforcement.timing_of_practice, {"reinforcement.rule": "spacing", "reinforcement.gain": 2}, "v"),
    (reinforcement.poisson_with_a_ceiling, SLOW, "hv"),
    (basic_theorems.theorem_4_1, {"forgetting.stability": 1e-9}, "vf"),
    (basic_theorems.theorem_4_1, {"forgetting.decays": ["a"]}, "hn"),
    (basic_theorems.theorem_4_2, NEVER, "vff"),
    (basic_theorems.theorem_4_2, {"forgetting.decays": ["a"], "forgetting.hardwired": 0}, "hnn"),
    (basic_theorems.extinction, SLOW, "v"),
    (polynomials.example_4, {"network": polynomials.by_differences()}, "nhf"),
    (polynomials.example_4, {"network": bench.equal_units(1)}, "wvf"),
    (polynomials.theorem_5_2, {"forgetting.decays": ["a"]}, "vf"),
    (polynomials.cancellation, {"forgetting.mode": "deterministic"}, "n"),
    (approximation.theorem_6_2, {"network": bench.shallow(50, 1)}, "vnv"),
    (deterministic.equation_119, {"forgetting.decays": ["a"]}, "vf"),
    (deterministic.equation_120, {"forgetting.compensate_bias": False}, "vf"),
    (deterministic.equation_120, {"forgetting.compensate_bias": True}, "hn"),
    (deterministic.skip_edges, {"network": deterministic.with_skip_edge(0)}, "nh"),
    (deterministic.skip_edges, {"network": deterministic.with_skip_edge(1)}, "fv"),
    (deterministic.equation_123, {"forgetting.stability": 1}, "v"),
    (bernoulli.equations_124_to_127, SLOW, "v"),
    (bernoulli.equation_128, {"forgetting.stability": 0.3}, "vfffvh"),
    (bernoulli.equation_128, NEVER, "vnnnvv"),
    (similarities.gradual, {"forgetting.mode": "bernoulli"}, "vf"),
    (similarities.gradual, {"forgetting.mode": "deterministic"}, "hn"),
    (similarities.unavoidable, {"forgetting.hardwired": 0.1}, "v"),
    (similarities.reinforced, SLOW, "v"),
    (similarities.width, SLOW, "vf"),
    (similarities.features_and_concepts, {"forgetting.compensate_bias": False}, "vvf"),
    (similarities.fine_detail, {"forgetting.decays": ["a"]}, "vf"),
    (similarities.fine_detail, {"forgetting.decays": ["w"]}, "hn"),
    (similarities.local, {"schedules": {"both sides": {"times": [0.5, 1, 1.5, 2]}}}, "vf"),
    (similarities.speed, {"forgetting.stability": 2}, "vn"),
    (similarities.hardwired, {"forgetting.hardwired": 0}, "v"),
    (vesicles.equation_138, {"network.threshold": 1}, "wvv"),
    (vesicles.tipping_point, {"network.inputs": 5}, "nv"),
    (vesicles.layers, {"network.inputs": 1}, "nvf"),
]


@pytest.mark.parametrize(("experiment", "changes", "expected"), FAULTS, ids=name_of)
def test_verdicts_flip_when_something_else_is_simulated(monkeypatch, experiment, changes, expected):
    run = ns.run
    monkeypatch.setattr(ns, "run", lambda scenario: run(scenario.replace(changes)))
    assert verdicts(carry_out(experiment)) == expected != VERDICTS[experiment]


def test_a_weaker_boost_moves_the_poisson_thresholds(monkeypatch):
    printed = reinforcement.equation_15
    monkeypatch.setattr(reinforcement, "equation_15", lambda time, firings: printed(time, 0.6 * firings))
    assert verdicts(carry_out(reinforcement.three_firings)) == "nv"
    assert verdicts(carry_out(reinforcement.poisson_thresholds)) == "vv"


@pytest.mark.parametrize(("name", "value", "expected"), [("LIKENESS", 0.3, "vfvhhh"), ("WEEKS", 5, "vfvvhh")])
def test_a_baby_needs_sharp_detectors_and_time(monkeypatch, name, value, expected):
    monkeypatch.setattr(baby, name, value)
    assert verdicts(carry_out(baby.baby_forgetting)) == expected


def test_untrained_networks_of_one_size_show_no_gain_from_depth(monkeypatch):
    brief = {"network.examples": 50, "network.held_out": 20, "network.starts": 1, "network.steps": 1}
    shapes = {name: brief | changes for name, changes in approximation.SHAPES.items()}
    monkeypatch.setattr(approximation, "SHAPES", shapes)
    assert verdicts(carry_out(approximation.deep_against_shallow)) == "vf"
    graphs = [ns.Simulation(ns.load("tree", changes)).graph for changes in shapes.values()]
    sizes = [sum(np.size(data.get(key, [])) for data in graph.nodes.values() for key in "awb") for graph in graphs]
    assert sizes == [168, 170, 168]


@pytest.mark.parametrize("section", QUICK)
def test_every_section_has_plots_of_its_curves(section):
    plots = [plot for experiment in QUICK[section] for plot in noted(experiment).plots]
    legends = [[text.get_text() for text in axes.get_legend().get_texts()] for axes in draw(section, plots).axes]
    assert legends == [[curve.label for curve in plot.curves] for plot in plots] != []


@pytest.mark.parametrize("width", [60, 80, 120])
def test_the_printed_table_fits_and_loses_no_word(monkeypatch, width):
    use_sections(monkeypatch, QUICK)
    claims, console = ns.paper(), Console(file=io.StringIO(), width=width)
    print_claims(claims, console)
    text = console.file.getvalue()
    assert max(map(len, text.splitlines())) <= width + 2  # a combining tilde takes no room
    assert set(" ".join(claims["claim"] + " " + claims["figures"]).split()) <= set(text.split())


@pytest.fixture
def one_section(monkeypatch):
    use_sections(monkeypatch, {"6 Approximation": [approximation.theorem_6_2]})


def test_a_wrong_formula_is_no_failure_and_out_stores_the_table(one_section, tmp_path):
    done = CliRunner().invoke(app, ["paper", "--out", str(tmp_path / "new" / "folder")])
    assert done.exit_code == 0 and "wrong" in done.stdout
    assert sorted(path.name for path in tmp_path.glob("new/folder/*")) == [
        "6-approximation.png",
        "claims.csv",
        "report.html",
    ]
    page = (tmp_path / "new/folder/report.html").read_text(encoding="utf-8")
    assert page.count('class="claim"') == len(ns.paper()) and "<img" in page
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "new/folder/claims.csv"), ns.paper().drop(columns="values"))


def test_a_violated_claim_gives_status_1(monkeypatch):
    monkeypatch.setattr(table, "SECTIONS", {"6 Approximation": [approximation.theorem_6_2]})
    monkeypatch.setattr(bench.Run, "passes", lambda run, claim: False)
    done = CliRunner().invoke(app, ["paper"])
    assert done.exit_code == 1 and re.search(r"0 +1  violated", done.stdout)


def test_the_memos_claims_are_counted_apart_from_ours(monkeypatch):
    experiments = [approximation.theorem_6_2, deterministic.skip_edges, baby.baby_forgetting]
    use_sections(monkeypatch, {"all": experiments})
    claims = ns.paper()
    assert tally(claims) == {"holds": (1, 7), "wrong": (1, 0), "fails here": (0, 2), "violated": (0, 0)}
    assert "our rule that deletes" in claims.query("label == '§8.5'")["claim"].iloc[0]


def test_the_guess_about_random_firing_is_refuted_under_the_cap():
    means = noted(reinforcement.random_firing).findings[0]["values"]["mean"]
    assert 0.9 < means[0] < means[-1] == pytest.approx(1, abs=0.005)


def test_out_overwrites_nothing(one_section, tmp_path):
    mine = tmp_path / "claims.csv"
    mine.write_text("mine")
    assert "is not empty" in refusal_of(ns.paper, tmp_path)
    assert "cannot be written" in refusal_of(ns.paper, mine)
    assert mine.read_text() == "mine"
    late = tmp_path / "late" / "claims.csv"
    assert "cannot be written" in refusal_of(ns.paper, late.parent, progress=lambda *_: late.write_text("mine"))
    assert late.read_text() == "mine"
