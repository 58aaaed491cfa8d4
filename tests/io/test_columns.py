"""Each reader's columns: every one is used or reported, and none that tells rows apart is dropped."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import neurosim as ns
from neurosim.cli.commands import app
from neurosim.fitting.logs.reading import read_log
from tests.support import ROOT
from tests.support.builders import assert_same_run, refusal_of, traces
from tests.support.learners import dated_log
from tests.support.tables import log_of, saved, study_of

TWO_PEOPLE = "ann,cat,2024-03-01,0", "bob,cat,2024-03-01,0", "ann,cat,2024-03-05,1", "bob,cat,2024-03-06,0"


@pytest.mark.parametrize("header", ["learner", "user", "student_id", "Subject ID", "participantId"])
def test_learners_are_not_merged(tmp_path, header):
    reviews = log_of(tmp_path, f"{header},word,time,correct", *TWO_PEOPLE)
    assert reviews["learner"].tolist() == ["ann", "bob", "ann", "bob"] and set(reviews["item"]) == {"cat"}
    assert read_log(reviews).histories.item.tolist() == [0, 0, 1, 1]


def test_an_unknown_column_that_tells_rows_apart_is_asked_about(tmp_path):
    rows = "who,item,time,recalled", *TWO_PEOPLE
    assert "--column learner=who" in refusal_of(log_of, tmp_path, *rows)
    assert log_of(tmp_path, *rows, columns={"learner": "Who"})["learner"].nunique() == 2
    assert len(log_of(tmp_path, *rows, columns={"learner": ""})) == 4
    unnamed = "item,time,recalled,", "a,0,1,ann", "a,0,1,bob", "a,1,1,ann", "a,1,1,bob"
    assert "differ in `unnamed:_4`" in refusal_of(log_of, tmp_path, *unnamed)
    assert "both `word` and `term`" in refusal_of(log_of, tmp_path, "word,term,time,recalled", "a,x,0,1", "a,y,1,1")


def test_unused_columns_and_near_misses_are_reported(tmp_path, caplog):
    reviews = log_of(tmp_path, "item,time,recalled,mood,rt", "Sie,0,1,good,2", "sie,0,1,bad,3")
    assert reviews.attrs["unused"] == ["mood", "rt"] and "columns not used: 'mood', 'rt'" in caplog.text
    assert len(reviews) == 2 and "'Sie' and 'sie' are two names" in caplog.text


@pytest.mark.parametrize(
    "column",
    ["subject maths art", "grade 7 7", "rating Good Again", "practice 1 2", "seconds slow 0:04", "day Fri Sat"],
)
def test_a_known_header_over_something_else_is_not_used(tmp_path, column):
    header, first, second = column.split()
    reviews = log_of(tmp_path, f"item,time,recalled,{header}", f"cat,0,1,{first}", f"average,1,0,{second}")
    assert reviews.to_numpy().tolist() == [["cat", 0, True], ["average", 1, False]]
    assert reviews.attrs["unused"] == [header]


def test_a_second_try_on_one_day_is_no_second_learner(tmp_path):
    assert len(log_of(tmp_path, "item,time,recalled,attempt", "a,0,0,1", "a,0,1,2", "a,1,0,1", "a,1,1,2")) == 4


def test_columns_may_be_named(tmp_path):
    rows = "漢字;Wann;OK", "猫;0;0", "猫;48;1"
    columns = {"item": "漢字", "time": "wann (hours)", "recalled": "ok"}
    assert log_of(tmp_path, *rows, columns=columns).to_numpy().tolist() == [["猫", 0, False], ["猫", 2, True]]
    assert "Did you mean 'item'" in refusal_of(log_of, tmp_path, *rows, columns={"items": "漢字"})
    assert "Did you mean 'wann'" in refusal_of(log_of, tmp_path, *rows, columns=columns | {"time": "wan"})


def test_a_log_has_its_details_row_by_row(tmp_path):
    header = "item,time,recalled,grade,rt (ms),deck,practice"
    reviews = log_of(tmp_path, header, "b,2,1,4,1500,French,Recall", "b,0,,,,French,study", "a,1,0,1,250,,review")
    assert reviews.to_csv(index=False).split() == [
        "item,time,recalled,grade,seconds,deck,practice",
        *("b,0.0,,,,French,study", "a,1.0,False,1,0.25,,review", "b,2.0,True,4,1.5,French,recall"),
    ]
    assert ns.read_reviews(reviews).equals(reviews)
    assert "neither a pass nor a fail" in refusal_of(log_of, tmp_path, header, "b,0,,,,,review")
    assert "at odds with `recalled`" in refusal_of(log_of, tmp_path, header, "b,0,1,1,,,review")


@pytest.mark.parametrize("ratings", ["220102", "0123123", "0101", "330030313"])
def test_ratings_from_0_are_not_taken_for_rows_set_by_hand(ratings):
    table = pd.DataFrame({"card_id": 1, "review_time": range(len(ratings)), "review_rating": list(ratings)})
    assert "look like 0 to" in refusal_of(ns.read_reviews, table)
    timed = table.assign(review_duration=np.where(table["review_rating"] == "0", 0, 900))
    assert len(ns.read_reviews(timed)) == len(ratings) - ratings.count("0")


def test_the_columns_of_srs_benchmark(tmp_path):
    header = "card_id,day_offset,rating,state,duration,elapsed_days,elapsed_seconds"
    rows = "0,3,3,0,5000,-1,-1", "0,3,1,1,4000,0,600", "1,3,3,0,900,-1,-1", "0,3,3,1,800,0,0", "0,5,4,2,700,2,129600"
    card = log_of(tmp_path, header, *rows).query("item == 0")
    assert card["grade"].tolist() == [3, 1, 3, 4] and card["seconds"].tolist() == [5, 4, 0.8, 0.7]
    assert (card["time"] // 1).tolist() == [3, 3, 3, 5]
    assert np.diff(card["time"]) * 86_400 == pytest.approx([600, 0, 129_600], abs=1e-3)


def test_a_study_by_subject_is_fitted_like_its_sums():
    cells = pd.read_csv(ROOT / "analysis/data/cepeda2008.csv").head(12)
    rows = cells.loc[cells.index.repeat(20)].assign(subject=np.tile(range(20), 12), n=5)
    rows["recalled"] = np.random.default_rng(0).binomial(5, rows.pop("recall"))
    sums = rows.groupby(["practice_days", "test_day"], as_index=False)[["recalled", "n"]].sum()
    expected = ns.fit(sums, free=["stability"]).parameters
    for table in (rows, rows.drop(columns="subject")):
        fitted = ns.fit(table, free=["stability"])
        assert len(fitted.residuals) == 240 and fitted.parameters == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("lines", "first_row"),
    [
        (["practice_days,test_day (hours),recall", "0,24,0.8"], ["0", 1, 0.8]),
        (["practice [min],test_hours,recall", "0 720,24,80"], ["0 0.5", 1, 0.8]),
        (["practice_days,test_day,recall", '"0,7",14,0.8', '"0, 14",21,0.7'], ["0 7", 14, 0.8]),
        (["practice_days,Retention interval (h),Proportion correct", "7 0,48,0.8"], ["0 7", 9, 0.8]),
        (["practice_days,retention_interval,test_day,recall", "0 7,2,9,0.8"], ["0 7", 9, 0.8]),
        (["practice_days;test_day;recall", "0 0,5;14;0,8"], ["0 0.5", 14, 0.8]),
        (["practice_days,test_day,correct,n", "0,14,16,20"], ["0", 14, 0.8, 20]),
        (["practice_days,test_day,recall (%),n", "0,14,16,20"], ["0", 14, 0.16, 20]),
        (["practice_days,test_day,recall,n", "0,14,80,20"], ["0", 14, 0.8, 20]),
    ],
)
def test_studies_as_they_are_written(tmp_path, lines, first_row):
    assert study_of(tmp_path, *lines).iloc[0].tolist() == first_row


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["practice_days,test_day,recall,n", "0 7,14,16,20", "0,7,9,20"], "may be a count"),
        (["practice_days,test_day,recall", '"0,7",14,0.8', "0 14,21,0.7"], "may mark decimals or part two"),
        (["condition,practice_days,test_day,recall", "a,0,7,0.5", "Mean,0,7,0.5"], "row of totals"),
        (["practice_days,practices,test_day,recall", "0 1 2,study study,7,0.5"], "one word for each"),
        (["practice_days,practices,test_day,recall", "0 1,study test,7,0.5"], "A test is `recall` without feedback"),
        (["practice_days,delay,recall", "0 1,7,0.5"], "`test_day`, or `retention_interval`"),
    ],
)
def test_doubtful_studies_are_refused(tmp_path, lines, words):
    assert words in refusal_of(study_of, tmp_path, *lines)


@pytest.mark.parametrize(("header", "is_noted"), [("N", True), ("answers", False)])
def test_a_count_that_may_be_of_people_is_noted(tmp_path, caplog, header, is_noted):
    assert study_of(tmp_path, f"practice_days,test_day,recall,{header}", "0,7,0.55,24")["n"].tolist() == [24]
    assert ("is read as the answers behind each row" in caplog.text) == is_noted


@pytest.mark.parametrize("header", ["Week", "Week no.", "week #", "WeekNumber"])
def test_a_header_that_is_a_unit_gives_the_unit(tmp_path, header):
    assert log_of(tmp_path, f"{header},item,recalled", "2,a,1", columns={"time": header})["time"].tolist() == [14]


@pytest.mark.parametrize("header", ["word", "card", "item_id"])
def test_a_schedule_keeps_its_items(tmp_path, header):
    path = saved(tmp_path, f"{header},time (h)", "total,0", "b,12", "total,72")
    assert ns.Fixed(path=path).item_times == {"total": ("0.0 hours", "72.0 hours"), "b": ("12.0 hours",)}


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["vocab,time", "a,0", "b,3"], "If `vocab` names the items"),
        (["item,time", "a,1", "b,3", "Total,4"], "row 4: 'Total' looks like a row of totals"),
        (["item,time", "a,1", "b,3", "Total sessions,2"], "row of totals"),
        (["item,time", "a,1", "b,3", "Total,4", "Mean,2"], "row of totals"),
        ([",time", "0,1", "1,3", "Sum:,4"], "row of totals"),
        (["student,item,time", "ann,a,0", "bob,a,3"], "a schedule is one learner's"),
        (["item;time", "a;7", "b;1.200"], "the point may mark decimals or thousands"),
        (["time", "46447", "46450"], "serial date"),
    ],
)
def test_doubtful_schedules_are_refused(tmp_path, lines, words):
    assert words in refusal_of(ns.Fixed, path=saved(tmp_path, *lines))


def test_the_dates_of_all_schedules_count_from_one_day(tmp_path):
    early = {"path": saved(tmp_path, "time", "2027-03-01", "2027-03-04", name="early.csv")}
    late = {"path": saved(tmp_path, "am", "03/03/2027", "04/03/2027"), "columns": {"time": "am"}}
    dated = traces({"schedules": {"early": early, "late": late | {"date_format": "%d/%m/%Y"}}})
    stored = ns.run(dated, out=tmp_path / "run")
    assert_same_run(stored, ns.run(traces({"schedules": {"early": {"times": [0, 3]}, "late": {"times": [2, 3]}}})))
    assert_same_run(stored, ns.run(tmp_path / "run/scenario.toml"))
    shifted = traces({"schedules": {"early": {"times": [1, 4]}, "late": {"times": [3, 4]}}})
    assert_same_run(ns.run(dated.replace({"date": "2027-02-28"})), ns.run(shifted))
    assert "`date`" in refusal_of(ns.run, dated.replace({"date": "2027-03-02"}))


def test_a_task_may_name_its_columns(tmp_path):
    path = saved(tmp_path, "a,label,group", "0.5,1,cat")
    examples = ns.Task(path=path, columns={"y": "label", "item": "group"}).examples()
    assert (examples.x.tolist(), examples.y.tolist(), examples.item.tolist()) == ([[0.5]], [[1]], ["cat"])
    assert ns.Task(path=saved(tmp_path, "user,sensor_id,y", "1,2,mean")).examples().x.tolist() == [[1, 2]]
    assert "no effect" in refusal_of(ns.Task(x=[[1]], columns={"y": "label"}).examples)
    assert "no effect" in refusal_of(traces, {"schedules.plan.date_format": "serial"})


def test_the_command_takes_a_layout_and_says_what_it_did_not_use(tmp_path, caplog):
    table = (
        dated_log().assign(время=dated_log()["time"].dt.strftime("%y/%m/%d %H:%M:%S"), mood="ok").drop(columns="time")
    )
    table.to_csv(tmp_path / "log.csv", index=False, encoding="koi8-r")
    options = "--column", "time=время", "--date-format", "%y/%m/%d", "--encoding", "koi8-r", "--free", "gain"
    done = CliRunner().invoke(app, ["fit", str(tmp_path / "log.csv"), *options], catch_exceptions=False)
    assert f"{len(table)} reviews of 40 items" in done.output and "columns not used: 'mood'" in caplog.text
