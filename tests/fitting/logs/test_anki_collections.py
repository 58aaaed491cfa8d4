"""Collections that Anki itself exported, against what Anki says of them."""

import gzip
import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import neurosim as ns
from neurosim.fitting.logs.anki_collection import DeckOptions
from neurosim.fitting.logs.anki_texts import card_texts
from neurosim.fitting.logs.reading import read_log
from neurosim.io.durations import DAY
from tests.support.anki import FILES, collection


@pytest.fixture(scope="module", params=["fsrs", "sm2_legacy"])
def export(request):
    """Its path, Anki's answers, and those for each card."""
    answers = json.loads(gzip.decompress((FILES / f"{request.param}.json.gz").read_bytes()))
    cards = pd.DataFrame.from_dict(answers["cards"], orient="index").rename(index=int).sort_index()
    return FILES / f"{request.param}.colpkg", answers, cards


def test_each_card_has_the_state_that_anki_gives_it(export):
    path, answers, expected = export
    record = read_log(path).collection
    cards, today, reviewed = record.cards, answers["day_cutoff"] * 10**6 - DAY, expected["type"] == 2
    assert (today - record.day_zero) % DAY == 0 and record.utc_offset == -DAY // 3
    assert cards["deck"].to_dict() == expected["deck"].to_dict()
    assert (cards["state"] == np.where(reviewed, "review", "new")).all()
    np.testing.assert_array_equal((cards["due"] - today) / DAY, expected["due_in_days"])
    np.testing.assert_array_equal(
        cards[["interval", "ease"]][reviewed], expected[["interval", "ease"]][reviewed] / [1, 1000]
    )
    assert set(record.new_cards) == set(expected.query("type == 0 and queue != -1").index)
    options = DeckOptions(new_per_day=3, reviews_per_day=60)
    if answers["weights"]:
        options = options._replace(weights=tuple(answers["weights"]), retention=answers["retention"])
        np.testing.assert_allclose(cards[["stability", "difficulty"]], expected[["stability", "difficulty"]], rtol=2e-3)
    assert record.fsrs == bool(answers["weights"]) and set(record.decks.values()) == {options}


def test_each_review_has_its_time_and_deck(export):
    path, _, cards = export
    whole = cards[cards["label"].isin([None, np.nan, "set_due_when_new", "always_hard"]) & (cards["rated"] > 0)]
    reviews = ns.read_reviews(path).groupby("item")
    found = reviews.agg(deck=("deck", "first"), rated=("grade", "size"), seconds=("seconds", "sum")).loc[whole.index]
    assert (
        len(whole) > 100
        and found[["deck", "rated"]].to_numpy().tolist() == whole[["deck", "rated"]].to_numpy().tolist()
    )
    np.testing.assert_allclose(found["seconds"], whole["milliseconds"] / 1000)


def test_every_card_in_use_is_at_risk_under_a_text_of_its_own(export):
    path, _, cards = export
    fitted = ns.fit(path, free=[])
    texts, active = fitted.at_risk().set_index("item")["text"], cards[cards["queue"] != -1]
    assert set(texts.index) == set(active.query("type == 2").index) == set(map(int, fitted.going_on(9).network.history))
    assert fitted.not_started == (active["type"] == 0).sum() == 41
    assert texts.is_unique and not texts.str.contains(r"\{\{|::|<|&|sound:").any()
    assert set(texts) >= {
        *("007", "3.10", "=1+1", "café con leche", "paste-3f2a9c.png", "hola.mp3", "漢字[かんじ]", "set_due_when_new"),
        *("verbo 3", "verb 3", "The [nerve 3] supplies the muscle 3 and skin 3", "Heart valves paste-3f2a9c.png (2)"),
    }


def test_weekends_are_those_of_the_learners_own_calendar():
    fitted = ns.fit(FILES / "fsrs.colpkg", free=[])
    scenario = fitted.going_on(60, {"weekdays": {"kind": "fsrs", "skip_weekdays": ["Sat", "Sun"]}}, now="2026-12-03")
    assert scenario.date == "2026-12-02 16:00:00-08:00"
    times = pd.Timestamp(scenario.date) + pd.to_timedelta(ns.review_log(scenario)["time"], "D")
    assert set(times.dt.day_of_week) == {0, 1, 2, 3, 4}


def test_the_command_says_how_many_cards_are_not_yet_started(command):
    status, out, errors = command("fit", str(FILES / "fsrs.colpkg"), "--free", "gain")
    assert status == 0 and "That is of 125 items" in out and "41 not yet started" in out and "not used" not in errors


@pytest.mark.parametrize("name", ["options", "options_legacy"])
def test_unusual_options_and_cards_in_learning(name):
    log = read_log(FILES / f"{name}.colpkg")
    record, tomorrow = log.collection, 1_798_921_800 * 10**6
    assert (record.day_zero + DAY, record.utc_offset, record.fsrs) == (tomorrow, DAY * 11 // 48, False)
    own = record.decks["Maths::algebra"]
    assert own[:-2] == ((0.5, 15, 1440), (), 7, 0, 2, 5, 3, 365, 2.3, 1.4, 1.1, 0.25, 0.8)
    assert own.weights[-3:] == (0.6621, 0, 0.5) and own.retention == 0.93
    assert record.decks["Maths::Calculus"] == DeckOptions(new_per_day=0, reviews_per_day=33, retention=0.85)
    assert record.cards.index.get_indexer(record.new_cards).tolist() == [2, 3, 1, 0]  # as Anki queued them
    cards = record.cards.loc[log.names].set_axis(log.about["text"])[["state", "steps_left", "due"]].fillna(0)
    assert cards.T.to_dict("list") == {
        "second step": ["learning", 2, 1_798_894_433e6],
        "third step": ["learning", 1, tomorrow],
        "relearning": ["relearning", 1, 1_798_894_180e6],
        "suspended in learning": ["learning", 2, 1_798_893_520e6],
        "typed": ["review", 0, tomorrow + 4 * DAY],
    }


def old_collection(path, changes):
    rows = {"type": [0, 0, 0, 1, 1, 1, 2], "ease": [1, 2, 3, 2, 3, 1, 2], "factor": 2500, "counts": True}
    collection(path, pd.DataFrame(rows).assign(cid=1, id=1_700_000_000_000 + np.arange(7)))
    with closing(sqlite3.connect(path)) as anki:
        anki.executescript(
            "create table cards (id, did, type, queue, due, data); insert into cards values (1, 1, 2, 2, 3, '');"
            "create table col (crt, conf, decks);"
            """insert into col values (1699992000, '{}', '{"1": {"name": "a"}}');""" + changes
        )
    return path


@pytest.mark.parametrize(
    ("changes", "grades"),
    [
        ("", [1, 3, 4, 2, 3, 1, 3]),
        ("""update col set conf = '{"schedVer": 2}'""", [1, 2, 3, 2, 3, 1, 2]),
        ("create table config (KEY, val); insert into config values ('schedVer', x'32')", [1, 2, 3, 2, 3, 1, 2]),
        ("drop table col", [1, 2, 3, 2, 3, 1, 2]),
    ],
)
def test_steps_of_the_first_scheduler_had_no_hard(tmp_path, changes, grades):
    assert ns.read_reviews(old_collection(tmp_path / "old", changes))["grade"].tolist() == grades


def test_a_card_that_is_new_again_is_known_without_a_row_for_its_reset(tmp_path):
    log = read_log(old_collection(tmp_path / "old", "update cards set type = 0, queue = 0"))
    assert log.left_out == {"reset": 1} and not log.in_use.any()


def test_odd_cells_in_what_is_optional_do_no_harm(tmp_path):
    changes = "alter table revlog add time; update revlog set time = 1500.5 where ease = 1; update cards set data = 'x'"
    seconds = ns.read_reviews(old_collection(tmp_path / "old", changes))["seconds"]
    assert seconds.fillna(0).tolist() == [1.5005, 0, 0, 0, 0, 1.5005, 0]


def test_what_an_old_collection_does_not_note_follows_from_the_rest(tmp_path):
    preset = """cast('{"new": {"perDay": 50}}' as blob)"""
    changes = f"create table deck_config (id, config); insert into deck_config values (1, {preset});"
    record = read_log(old_collection(tmp_path / "old", changes + """update cards set data = '{"s": 4}'""")).collection
    assert record.utc_offset == DAY // 3 and record.cards["due"].item() == 1_699_992_000e6 + 3 * DAY
    assert record.decks["a"].new_per_day == 50 and record.fsrs


@pytest.mark.parametrize(
    "changes",
    [
        "update col set decks = '{'",
        "update col set conf = '[]'",
        "update cards set due = 'soon'",
        "create table decks (id, name, kind); insert into decks values (2, 'b', x'0a0580')",
    ],
)
def test_damaged_settings_are_bad_input(tmp_path, changes):
    with pytest.raises(ns.InputError, match="cannot be read"):
        ns.read_reviews(old_collection(tmp_path / "old", changes))


@pytest.mark.parametrize(
    ("front", "text"),
    [
        ("{{c1::a {{c2::b::hint}} c}} {{c2,3::<i>d</i>}}", "a [b] c [d]"),
        ("{{c12::std::x}} a::b {{c2::image-occlusion:rect:left=.1}} x^{y^{2}} {{c1::z", "std a::b x^{y^{2}} z"),
        ("<style>p {}</style><!-- a > b --><P>1 &lt;b&gt; 2</P>x<sub>i</sub>", "1 <b> 2 xi"),
        ("<img alt='' src='a b.png'><img src=c.png><img src=\"data:image/png;base64,AAAA\">", "a b.png c.png data"),
        ("[latex]x^2[/latex] [$]y[/$] 1 < 2 > 0", "x^2 y 1 < 2 > 0"),
    ],
)
def test_markup_is_taken_out(front, text):
    assert card_texts(pd.Series([front]), templates=pd.Series([1])).tolist() == [text]
