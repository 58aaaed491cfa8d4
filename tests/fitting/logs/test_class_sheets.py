"""A teacher's sheets are read as they are meant, or get a message that says what to do."""

import pandas as pd
import pytest

import neurosim as ns
from neurosim.fitting.logs.reading import read_log
from tests.support.builders import refusal_of
from tests.support.tables import log_of


@pytest.mark.parametrize("header", ["Topic", "Unit"])
def test_topics_are_items(tmp_path, header):
    assert log_of(tmp_path, f"Pupil,{header},Day,Correct", "ann,cells,0,1")["item"].tolist() == ["cells"]


def test_questions_that_are_numbered_within_topics_are_not_merged(tmp_path):
    header = "Topic,Question,Day,Correct"
    assert "join them in one column" in refusal_of(log_of, tmp_path, header, "cells,1,0,1", "DNA,1,7,0")
    assert log_of(tmp_path, header, "cells,1,0,1", "cells,2,7,0")["item"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("header", "row", "is_noted"),
    [
        ("Pupil,Topic,Day,Grade", "ann,cells,0,2", True),
        ("Pupil,Topic,Day,Grade,Correct", "ann,cells,0,2,1", False),
        ("card_id,review_time,review_rating", "1,0,2", False),
    ],
)
def test_grades_that_may_be_a_schools_are_noted(tmp_path, caplog, header, row, is_noted):
    assert log_of(tmp_path, header, row)["recalled"].all()
    assert ("read as Anki's buttons" in caplog.text) == is_noted


@pytest.mark.parametrize("outcome", ["recalled", "grade"])
def test_an_absence_is_no_fail(outcome):
    sheet = pd.DataFrame({"pupil": ["ann", "bob", "cy", "cy"], "topic": "cells", "day": [0, 0, 0, 7]})
    log = read_log(sheet.assign(**{outcome: ["1", "Absent", "abs", "1"]}))
    assert log.dropped == {"absent": 2} and log.places.tolist() == [0, -1, -1, 1]
    assert log.learners.tolist() == ["ann", "cy"]
    message = refusal_of(read_log, sheet.assign(**{outcome: ["1", "", "1", "1"]}))
    assert "write `absent`" in message and "`practice`" in message and "or 0" not in message


def test_other_layouts_are_sent_to_the_manual():
    wide = pd.DataFrame({"Pupil": ["ann"], **{f"quiz {number}": 1 for number in range(40)}})
    message = refusal_of(ns.fit, wide)
    assert "and 29 more" in message and "one row for each answer" in message and "practice_days=NAME" in message
    marks = pd.DataFrame({"Pupil": ["ann"], "Topic": "cells", "Day": 0, "Score": 7, "Out of": 10})
    for columns in ({}, {"recalled": "Score"}, {"grade": "Score"}):
        assert "tables.md#class-sheets" in refusal_of(ns.fit, marks, columns=columns)
