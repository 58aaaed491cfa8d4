"""Anki's scheduler, against what the `anki` package answered, and going on from a collection."""

import gzip
import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurosim as ns
from tests.support.anki import FILES
from tests.support.builders import assert_same_run, figures, refusal_of, traces

DECKS = json.loads((Path(__file__).parents[2] / "reference/anki_answers.json").read_text())
AS_NOW = {"as now": {"kind": "anki"}}
PERSON = {"first_pass": 0.75, "first_grades": [1, 1, 1], "grade_cuts": [-1, 1], "softness": 1, "threshold": 0.5}


def options(deck):
    keys = {key: [f"{step} min" for step in own] if key.endswith("steps") else own for key, own in deck.items()}
    return {"kind": "anki", "new_per_day": 10**4, "daily_limit": 10**4} | keys


@pytest.mark.parametrize("deck", DECKS)
def test_after_any_grade_the_next_interval_is_ankis(deck):
    """Each case has many copies, whose grades are left to chance."""
    copies, history, cards = 60, {}, {}
    for item in range(copies * len(deck["cases"])):
        if len(before := dict(deck["cases"][item // copies][0])) > 1:
            gap = before.pop("gap")
            history[item] = f"{gap + 0.01}+"
            before["due"] = before["interval"] - gap if gap else 0
            cards[item] = " ".join(f"{key} {value}" for key, value in before.items())
    network = PERSON | {"items": item + 1, "history": history, "minimum": 0}
    plan = options(deck["options"]) | {"cards": cards}
    few_neurons = {"reinforcement.recruit": 0.09}  # so that the margins stay near the cuts between the grades
    log = ns.review_log(traces(few_neurons | {"network": network, "schedules.plan": plan, "probes.times": [2500]}))
    first, second = (log.groupby("item").nth(turn).set_index("item") for turn in (0, 1))
    assert (first["time"] == 0).all() and len(second) == len(first)
    answers = [deck["cases"][item // copies][grade] for item, grade in first["grade"].items()]
    assert len({(item // copies, grade) for item, grade in first["grade"].items()}) > 3.9 * len(deck["cases"])
    expected = [own.get("days") or own["minutes"] / 1440 for own in answers]
    np.testing.assert_allclose(second["time"].sort_index(), expected)


@pytest.mark.parametrize("deck", DECKS)
def test_a_history_leaves_each_card_where_the_course_that_made_it_did(deck):
    keys = {"network": PERSON | {"items": 40}, "schedules.plan": options(deck["options"])}
    keys["reinforcement.recruit"] = 0.45
    keys["date"] = "2027-03-05 04:01"  # so that the longest steps end within Anki's day
    log = ns.review_log(traces(keys | {"probes.times": [900]}))
    past, cut = log[log["time"] < 31], 31
    words = (cut - past["time"]).map("{:.6f}".format) + np.array(list(" -hge"))[past["grade"]]
    history = {"network.history": words.groupby(past["item"]).agg(" ".join).to_dict(), "probes.times": [900]}
    due = (
        ns.review_log(traces(keys | history).replace({"schedules.plan.new_per_day": None}))
        .groupby("item")["time"]
        .min()
    )
    assert (due + cut).tolist() == log[log["time"] >= 31].groupby("item")["time"].min().tolist()


@cache
def fitted(name):
    return ns.fit(FILES / f"{name}.colpkg", free=[])


@pytest.mark.parametrize("name", ["fsrs", "sm2_legacy"])
def test_each_card_of_a_collection_first_falls_due_on_ankis_day(name):
    answers = json.loads(gzip.decompress((FILES / f"{name}.json.gz").read_bytes()))
    now = pd.Timestamp(answers["now"], unit="s", tz="UTC")
    scenario = fitted(name).going_on(2000, AS_NOW, now).replace({"seed": 1})
    first = ns.review_log(scenario).groupby("item")["time"].min()
    cards = pd.DataFrame(answers["cards"]).T.query("queue != -1")
    due = cards["due_in_days"].dropna().astype(float).clip(lower=0)
    assert len(due) > 100 and first[due.index].tolist() == due.tolist()
    new = first[cards.query("deck == 'Not started'").index]
    assert new.tolist() == (np.arange(40) // 3).tolist()


def test_keys_that_are_given_win_and_the_scenario_is_stored_whole(tmp_path):
    schedules = AS_NOW | {"more": {"kind": "anki", "retention": 0.97}, "no new": {"kind": "anki", "new_per_day": 0}}
    result = ns.run(fitted("fsrs").going_on(30, schedules), replicates=4, out=tmp_path / "run")
    minutes, seen = ([figures(result, key, schedule=name)[-1] for name in schedules] for key in ("minutes", "seen"))
    assert minutes[1] > minutes[0] > minutes[2] > 0 and seen[0] == 1 > seen[2]
    assert_same_run(ns.run(tmp_path / "run/scenario.toml"), result)
    assert next(iter(result.scenario.schedules["more"].cards)) not in (tmp_path / "run/report.html").read_text()


def test_only_the_decks_named_are_forecast():
    fit = fitted("fsrs")
    assert (
        len(fit.at_risk(decks=["spanish"])) == fit.going_on(9, AS_NOW, decks="Spanish::Verbs").network.item_count == 60
    )
    assert "Anatomy" in refusal_of(fit.going_on, 9, decks=["Anatomie"])
    assert "Spanish" in refusal_of(fit.at_risk, decks=["Span"])


def test_a_plain_log_goes_on_with_ankis_defaults_and_its_own_pace():
    table = ns.read_reviews(FILES / "fsrs.colpkg")[["item", "time", "grade", "seconds"]]
    scenario, first = ns.fit(table, free=[]).going_on(9, AS_NOW), table.drop_duplicates("item")
    assert scenario.network.first_pass == pytest.approx((first["grade"] > 1).mean(), abs=0.02)
    assert scenario.network.new_seconds == pytest.approx(first["seconds"].mean(), rel=0.02)
    assert not scenario.schedules["as now"].cards and figures(ns.run(scenario, replicates=2), "minutes")[-1] > 0


def test_the_limits_of_a_deck_hold_for_its_subdecks_and_reviews_hold_back_new_cards():
    decks = {"A": {"new_per_day": 5, "daily_limit": 12}, "A::B": {"items": range(100), "new_per_day": 3}}
    decks |= {
        "A::C": {"items": range(100, 200), "steps": [], "relearning_steps": []},
        "D": {"items": range(200, 300), "new_per_day": 0},
    }
    plan = {"kind": "anki", "decks": decks}
    log = ns.review_log(traces({"network": PERSON | {"items": 300}, "schedules.plan": plan, "probes.times": [20]}))
    daily, new = log.groupby(log["time"] // 1)["item"].nunique(), log.drop_duplicates("item")
    assert new.query("time == 0")["item"].tolist() == [0, 1, 2, 100, 101] and new["item"].max() < 200
    assert daily.max() == 12 and new.groupby("time").size().max() == 5 and len(new) < 80
    assert (log.query("item >= 100")["time"] % 1 == 0).all()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"fsrs": False, "retention": 0.8}, "FSRS is off"),
        ({"retention": 0.8, "easy_bonus": 2}, "SM-2"),
        ({"cards": {0: "interval 3"}}, "due 3"),
        ({"cards": {0: "due 1 ease 0"}}, "ease from 1"),
        ({"cards": {"cat": "due 1"}}, "cat"),
        ({"decks": {"A": {"steps": [0]}}}, "decks.A.steps"),
        ({"decks": {"A": {"new": 3}}}, "schedules.plan.decks.A.new"),
    ],
)
def test_what_cannot_work_is_refused(keys, words):
    assert words in refusal_of(lambda: ns.run(traces({"schedules.plan": {"kind": "anki"} | keys})))
