"""The fit to study tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import neurosim as ns
from neurosim.scenario.presets import PRESETS
from tests.support import ROOT
from tests.support.builders import refusal_of
from tests.support.learners import keys

CEPEDA = ROOT / "analysis/data/cepeda2008.csv"
TRUE = {"stability": 2.0, "exponent": 0.35, "gain": 2.0, "recruit": 0.75}


@pytest.fixture(scope="module")
def cells():
    return pd.read_csv(CEPEDA)


@pytest.fixture(scope="module")
def fitted():
    return ns.fit(CEPEDA)


def test_cepeda_2008_gives_the_lab_preset(fitted):
    lab = PRESETS["lab"]
    expected = [5.35, lab["forgetting"]["exponent"], lab["reinforcement"]["gain"], lab["reinforcement"]["recruit"]]
    assert [fitted.parameters[name] for name in TRUE] == pytest.approx(expected, rel=0.005)
    assert fitted.scores["model"]["fitted"] <= 0.035 < fitted.scores["model"]["held out"] < 0.04
    assert np.sqrt((fitted.residuals["residual"] ** 2).mean()) == pytest.approx(fitted.scores["model"]["fitted"])
    assert set(fitted.estimates["status"]) == {"fitted", "fixed"} and len(fitted.plot().figure.axes) == 2


@pytest.mark.parametrize(
    "changes", [{}, {"reinforcement.rule": "count", "reinforcement.boost": 0.4}, {"forgetting.curve": "exponential"}]
)
@pytest.mark.parametrize("preset", ["lab", "flashcards"])
def test_the_fitted_model_is_the_simulated_model(cells, preset, changes):
    fitted = ns.fit(cells, preset, ["stability"], changes)
    scenario = fitted.scenario.replace({"schedules": {"twice": {"times": [0, 7]}}, "probes": {"times": [42]}})
    row = ns.run(scenario, replicates=2000).summary.set_index("metric").loc["recall"]
    predicted = fitted.predict(pd.DataFrame({"practice_days": [[7, 0]], "test_day": 42}))
    assert row["mean"] == pytest.approx(predicted[0], abs=0.008)


def test_a_fitted_scenario_optimises_and_compares(fitted):
    best = ns.optimize(fitted.scenario, sessions=2, exam=60, lead=30)
    table = pd.DataFrame({"practice_days": [best.times], "test_day": 60})
    assert best.recall == pytest.approx(fitted.predict(table)[0])
    gains = ns.run(fitted.scenario, replicates=50).compare("weekly", "crammed").query("metric == 'recall'")
    assert gains["ci_low"].iloc[-1] > 0


@pytest.mark.parametrize("counted", [True, False])
def test_intervals_cover_known_parameters(cells, counted):
    chances, rng, covered = ns.fit(cells, free=[], changes=keys(TRUE)).predict(cells), np.random.default_rng(0), []
    for _ in range(20):
        table = cells.assign(recall=rng.binomial(400, chances) / 400, **({"n": 400} if counted else {}))
        estimates = ns.fit(table).estimates.loc[list(TRUE)]
        covered.append(pd.Series(TRUE).between(estimates["ci_low"], estimates["ci_high"]))
        assert (estimates["ci_high"] < 2.5 * estimates["ci_low"]).all()
    assert 0.85 <= np.mean(covered) < 1


def test_an_interval_ends_where_the_best_fit_is_worse_by_the_chi_square_quantile(cells):
    table = cells.assign(n=30, recall=(30 * cells["recall"]).round() / 30)

    def deviance(fitted):
        return -2 * binom.logpmf((30 * table["recall"]).round(), 30, fitted.predict(table)).sum()

    least = deviance(fitted := ns.fit(table))
    for name, row in fitted.estimates.loc[list(TRUE)].iterrows():
        for end in row[["ci_low", "ci_high"]]:
            held = ns.fit(table, changes=keys({name: end}))
            assert deviance(held) - least == pytest.approx(3.84, abs=0.25)


def test_counts_weigh_the_rows(cells, fitted):
    heavy = cells.assign(n=np.where(cells.index == 16, 10**6, 10))
    assert abs(ns.fit(heavy).residuals["residual"][16]) < 0.001 < 0.08 < abs(fitted.residuals["residual"][16])
    passes = heavy.assign(n=1000, recalled=(1000 * cells["recall"]).round()).drop(columns="recall")
    assert ns.fit(passes).parameters == pytest.approx(ns.fit(cells.assign(n=1000)).parameters, rel=1e-3)


def test_it_says_what_the_data_cannot_determine(cells):
    estimates = ns.fit(cells[cells["practice_days"] == "0"]).estimates
    assert estimates["status"][["gain", "exponent"]].tolist() == ["not determined", "fitted"]
    assert estimates["value"]["gain"] == pytest.approx(4.25)


def test_it_says_when_a_parameter_is_on_a_bound(cells):
    table = cells.assign(recall=ns.fit(cells, free=[], changes={"reinforcement.gain": 0}).predict(cells) - 0.01)
    gain = ns.fit(table, free=["gain"]).estimates.loc["gain"]
    assert gain["status"] == "on a bound" and gain["ci_high"] < 0.1


def test_a_threshold_without_spread_is_a_whole_number(cells):
    table = cells.assign(recall=ns.fit(cells, free=[], changes={"network.threshold": 5}).predict(cells))
    assert ns.fit(table, free=["threshold", "gain"]).estimates.loc["threshold"].tolist() == [5, 5, 5, "fitted"]


def test_every_parameter_may_be_free(cells, fitted):
    everything = ns.fit(cells, free=[*TRUE, "threshold", "spread", "softness"])
    assert (everything.residuals["residual"] ** 2).sum() < (fitted.residuals["residual"] ** 2).sum()
    assert everything.estimates["status"][["spread", "softness"]].tolist() == ["not determined"] * 2  # they trade off


def test_freeing_a_read_out_that_comes_out_as_a_staircase_narrows_no_interval(cells):
    table = cells.sample(29, random_state=9)
    few, all_ = (ns.fit(table, free=[*TRUE, *more]).estimates for more in ([], ["threshold", "spread", "softness"]))
    assert all_["value"][["spread", "softness"]].max() < 0.15
    assert (all_["ci_low"] <= few["ci_low"])[list(TRUE)].all() and (all_["ci_high"] >= few["ci_high"])[list(TRUE)].all()


SAVED_AS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "a byte-order mark and capitals": lambda text: "\ufeff" + text.upper().replace("_DAY", " Day"),
    "a title and blank rows": lambda text: "My study, 2008\n\n" + text.replace("\n", "\n,,,\n"),
    "shuffled, with a row twice": lambda text: "\n".join([(rows := text.splitlines())[0], *rows[:0:-1], rows[5]]),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it_gives_the_same_fit(fitted, tmp_path, form):
    (tmp_path / "study.csv").write_text(SAVED_AS[form](CEPEDA.read_text()), encoding="utf-8")
    assert ns.fit(tmp_path / "study.csv").parameters == pytest.approx(fitted.parameters, rel=1e-4)


def test_per_cent_and_lists_in_any_spelling(cells, fitted):
    percent, days = 100 * cells["recall"], cells["practice_days"]
    for table in (
        cells.assign(recall=percent),
        cells.assign(recall=percent.map("{:.1f} %".format)),
        cells.assign(recall=percent, practice_days=days.str.replace(" ", ",")).rename(columns={"recall": "Recall (%)"}),
        cells.assign(practice_days="[" + days.str.replace(" ", ", ") + "]"),
    ):
        assert ns.fit(table).parameters == pytest.approx(fitted.parameters, rel=1e-4)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.head(5), {}, "4 free parameters need 6 different conditions"),
        (lambda t: t.assign(recall=1), {}, "needs some forgetting"),
        (lambda t: t.assign(recall=[88, *t["recall"][1:]]), {}, "row 0: recall = 88.0: is not a share"),
        (lambda t: t.assign(test_day=7), {}, "comes before the last of practice_days"),
        (lambda t: t.assign(practice_days="0,5", test_day=7, recall=50), {}, "may mark decimals or part two"),
        (lambda t: t.assign(practice_days="0 x"), {}, "'x': is not a number"),
        (lambda t: t.drop(columns="recall"), {}, "Add one named `recall`"),
        (lambda t: t.assign(n=0), {}, "number of answers"),
        (lambda t: t.assign(n="1.000"), {}, "without a thousands mark"),
        (lambda t: t, {"free": ["stabilty"]}, "Did you mean 'stability'"),
        (lambda t: t, {"free": ["drift"]}, "has no effect"),
        (lambda t: t, {"free": ["boost"]}, 'only rule = "count" uses it'),
        (lambda t: t, {"preset": "labs"}, "Did you mean 'lab'"),
        (lambda t: t, {"changes": {"forgetting.mode": "independent"}}, "not a key that a fit takes"),
    ],
)
def test_bad_input_names_its_cause(cells, change, options, message):
    with pytest.raises(ns.InputError, match=message):
        ns.fit(change(cells), **options)


STUDY = pd.DataFrame({"practice_days": "0", "test_day": [1, 2, 4, 8, 16, 32], "recall": np.linspace(0.9, 0.3, 6)})


def test_a_half_life_that_a_fit_holds_is_that_of_its_result():
    held = {"forgetting.half_life": 3}
    assert "while the exponent is fitted" in refusal_of(ns.fit, STUDY, changes=held)
    found = ns.fit(STUDY, changes=held | {"forgetting.exponent": 0.7}).parameters
    assert (1 + 3 / found["stability"]) ** -found["exponent"] == pytest.approx(0.5)


def test_a_fitted_memory_is_the_same_in_another_unit_of_time():
    keys = {"schedules": {"once": {"times": [0]}}, "probes": {"times": ["9 days"]}, "replicates": 20}
    scenario = ns.fit(STUDY).scenario.replace(keys)
    days, hours = (ns.run(scenario.replace({"time_unit": unit})).summary["mean"] for unit in ("day", "hour"))
    assert days.equals(hours)


def test_a_fit_is_not_taken_for_the_preset_that_it_started_from():
    assert "own keys win: forgetting.stability" in refusal_of(ns.fit(STUDY).scenario.replace, {"preset": "lab"})
