"""From an Anki collection to a learner's answers: which cards count, which are at risk, and on which dates."""

import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import neurosim as ns
from tests.support.anki import collection
from tests.support.learners import SLOW, dated_log, simulated_log

DELETED, SUSPENDED, BURIED = [0, 1, 2], [3, 4], [5]
TEXTS = {5: "=1+1", 6: "&lt;b&gt;[red]año&lt;/b&gt;\x1b[2J\nnext", 7: 1066, 8: "long " * 99}


def deck(path, changes=""):
    """The sort field has the type that Anki gives it, under which a text of digits is stored as a number."""
    log = dated_log().astype({"item": int})
    rows = {"cid": log["item"], "ease": 1 + 2 * log["recalled"], "type": log["item"].duplicated().astype(int)}
    collection(path, log[[]].assign(id=log["time"].dt.as_unit("ms").astype("int64"), factor=2500, counts=True, **rows))
    with closing(sqlite3.connect(path)) as anki:
        anki.execute("create table cards (id integer primary key, nid integer, queue integer)")
        anki.execute("create table notes (id integer primary key, sfld integer)")
        for card in set(range(45)) - set(DELETED):
            queue = -1 if card in SUSPENDED else -2 if card in BURIED else 2
            anki.execute("insert into cards values (?, ?, ?)", [card, 100 + card, queue])
            anki.execute("insert into notes values (?, ?)", [100 + card, TEXTS.get(card, f"word {card}")])
        anki.executescript(changes)
    return path


def test_deleted_and_suspended_cards_are_fitted_but_not_carried_on(tmp_path):
    fitted, whole = ns.fit(deck(tmp_path / "deck"), free=["gain"]), ns.fit(dated_log(), free=["gain"])
    assert fitted.parameters == whole.parameters and fitted.left_out == {"deleted": 3, "suspended": 2}
    items = fitted.at_risk()
    assert_frame_equal(items.drop(columns="text"), whole.at_risk().query("item >= 5").reset_index(drop=True))
    texts = TEXTS | {6: "<b>[red]año</b>\x1b[2J next", 7: "1066", 8: TEXTS[8].strip()}
    assert items["text"].tolist() == [texts.get(card, f"word {card}") for card in items["item"]]
    assert fitted.not_started == 5
    histories = whole.going_on(9).network.history
    assert fitted.going_on(9).network.history == {str(card): histories[str(card)] for card in range(5, 40)}


def test_the_reviews_of_a_deck_give_the_same_fit_also_once_saved(tmp_path):
    fitted, reviews = ns.fit(deck(tmp_path / "deck"), free=[]), ns.read_reviews(tmp_path / "deck")
    reviews.to_csv(tmp_path / "saved.csv")
    for source in (reviews, tmp_path / "saved.csv", pd.read_csv(tmp_path / "saved.csv").iloc[::-1]):
        again = ns.fit(source, free=[])
        assert again.left_out == fitted.left_out and again.going_on(9) == fitted.going_on(9)
        assert_frame_equal(
            *(each.at_risk().query("item != 8") for each in (again, fitted))
        )  # a CSV's cells are trimmed


@pytest.mark.parametrize(
    ("changes", "items", "text"),
    [
        ("drop table cards", 40, None),
        ("delete from cards", 40, None),
        ("drop table notes", 35, None),
        ("delete from notes", 35, ""),
        ("update notes set sfld = cast(x'61ff' as text) || id", 35, "a\ufffd105"),
    ],
)
def test_a_collection_may_say_less_of_its_cards(tmp_path, changes, items, text):
    table = ns.fit(deck(tmp_path / "deck", changes), free=[]).at_risk()
    assert len(table) == items and table.query("item == 5").iloc[0].get("text") == text


def test_a_deck_with_no_card_in_use_is_fitted_but_has_no_exam(command):
    deck(Path("deck"), "update cards set queue = -1")
    status, out, _ = command("fit", "deck", "--free", "gain", "--at-risk", "none.csv")
    assert status == 0 and "No item is in use" in out and pd.read_csv("none.csv").empty
    status, _, errors = command("fit", "deck", "--free", "gain", "--exam", "9")
    assert status == 2 and "no item to go on with: 3 deleted; 37 suspended" in errors


def test_the_command_answers_for_the_exam(command):
    fitted = ns.fit(deck(Path("deck"), "update cards set queue = -1 where id >= 20"), free=["gain"])
    options = "--free", "gain", "--exam", "2025-03-19", "--at-risk", "weak.csv", "--report", "me.html"
    status, out, _ = command("fit", "deck", *options)
    items, saved, page = fitted.at_risk("2025-03-19"), pd.read_csv("weak.csv"), Path("me.html").read_text("utf-8")
    recall = (
        ns.run(fitted.going_on("2025-03-19")).summary.query("metric == 'recall'").groupby("schedule")["mean"].last()
    )
    assert recall.pop("no reviews") == pytest.approx(items["recall"].mean(), abs=0.03)
    unaided = fitted.forecast(items[["item"]].assign(time="2025-03-19"))
    assert unaided.recall == pytest.approx(items["recall"].mean())
    headline = "At the exam on 2025-03-19, your recall is {:.0%} (95% range: {:.0%} to {:.0%})".format(*unaided)
    headline += f" with no more reviews, and {recall.max():.0%} ("
    for words in ("Where one person may land", "In backtests its forecast missed by", "Backtest: "):
        assert words in out and words in page
    assert (
        status == 0
        and out.startswith("The log ended")
        and out.splitlines()[1].startswith(headline)
        and headline in page
    )
    for words in ("3 deleted; 22 suspended", f"day 0 is {dated_log()['time'].max():%F %R} UTC", "--now today", "1066"):
        assert words in out and words in page
    assert "<b>[red]año</b> [2J next" in out and "&lt;b&gt;[red]año" in page and "long " * 13 not in out
    histories = fitted.going_on("2025-03-19").network.history.values()
    assert "[forgetting]" in page and not any(history in page for history in histories)
    assert_frame_equal(saved, items.replace({"text": {"=1+1": "'=1+1"}}), check_dtype=False)


def test_only_an_old_log_with_dates_points_to_today(command):
    log = dated_log()
    log.to_csv("old.csv")
    log.assign(time=log["time"] + (pd.Timestamp.now("UTC") - log["time"].max())).to_csv("fresh.csv")
    simulated_log(SLOW, 50).to_csv("days.csv")
    for *arguments, hint in [("old.csv", 1), ("old.csv", "--now", "today", 0), ("fresh.csv", 0), ("days.csv", 0)]:
        status, out, _ = command("fit", *arguments, "--free", "gain")
        assert status == 0 and out.count("--now today") == hint


def test_no_reviews_stays_so_after_the_exam():
    scenario = ns.fit(dated_log(), free=[]).going_on(9).replace({"probes": {"times": [99]}, "replicates": 2})
    assert ns.run(scenario).summary.query("schedule == 'no reviews' and metric == 'practices'")["mean"].item() == 0


def test_a_fit_can_be_pickled(tmp_path):
    study = pd.DataFrame({"practice_days": 0, "test_day": [1, 7, 30], "recall": [0.8, 0.5, 0.2]})
    for source in (study, deck(tmp_path / "deck")):
        fitted = ns.fit(source, free=["stability"])
        for again in (pickle.loads(pickle.dumps(fitted)), fitted.scores.size and pickle.loads(pickle.dumps(fitted))):
            assert again.scenario == fitted.scenario and again.estimates.equals(fitted.estimates)
            assert again.scores.equals(fitted.scores)
    assert again.going_on(9) == fitted.going_on(9)


def test_a_notebook_shows_a_fit_and_its_scenario_in_short():
    fitted = ns.fit(dated_log(), free=[])
    assert "reviews of 40 items: stability" in repr(fitted) and "<table" in fitted._repr_html_()
    assert "estimates" not in vars(fitted) and "scores" not in vars(fitted)
    shown = repr(fitted.going_on(60))
    assert "<the reviews of 40 items>" in shown and "items=1" not in shown and len(shown) < 4000
