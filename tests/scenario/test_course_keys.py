"""The keys of a course, as people write them: days of the week, and the weights of FSRS."""

import pandas as pd
import pytest

import neurosim as ns
from tests.support.builders import refusal_of

FSRS_4_5 = (
    "0.4872, 1.4003, 3.7145, 13.8206, 5.1618, 1.2298, 0.8975, 0.031, 1.6474, 0.1367, 1.0461, 2.1072, 0.0793, 0.3246, "
    "1.587, 0.2272, 2.8755"
)
FSRS_5 = (
    "[0.40255 1.18385 3.173 15.69105 7.1949 0.5345 1.4604 0.0046 1.54575 0.1192 1.01925 1.9395 0.11 0.29605\n"
    "2.2698 0.2315 2.9898 0.51655 0.6621]"
)


def course(plan, **keys):
    keys = {"network": {"items": 30}, "probes": {"times": [40]}} | keys
    return ns.Scenario(preset="flashcards", seed=1, schedules={"plan": plan}, **keys)


@pytest.mark.parametrize("keys", [{}, {"start": 0.5}, {"daily_limit": 9, "start": 0.5}, {"new_per_day": 2}])
@pytest.mark.parametrize("date", ["2027-03-03", "2027-03-06 19:30", "2027-03-07T23:00-08:00", None])
def test_names_of_weekdays_follow_the_calendar(date, keys):
    plan = {"kind": "leitner", "first": 0.3, "factor": 1.3, "skip_weekdays": ["Sat", "sunday"]} | keys
    times = pd.Timestamp(date or "2027-03-01") + pd.to_timedelta(ns.review_log(course(plan, date=date))["time"], "D")
    assert set(times.dt.day_of_week) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("days", [[5, 6], "5, 6", ["5", "6"]])
def test_numbers_of_weekdays_count_from_day_0(days):
    plan = {"kind": "leitner", "factor": 1, "skip_weekdays": days}
    assert set(ns.review_log(course(plan, date="2027-03-03"))["time"] % 7) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize(
    ("plan", "keys", "words"),
    [
        ({"skip_weekdays": ["S"]}, {}, "is not a day of the week"),
        ({"skip_weekdays": ["Sat", 6]}, {}, "all names, or all numbers"),
        ({"skip_weekdays": [7]}, {}, "at most 6"),
        ({"skip_weekdays": "Mo Tu We Th Fr Sa Su"}, {}, "no day"),
        ({"skip_weekdays": "Sat"}, {"network": {"history": {"a": "3+"}}}, "Give the scenario a `date`"),
        ({}, {"date": "03/04/2027"}, "with the year first"),
        ({"new_per_day": 5}, {"network": {"history": {"a": "3+"}}}, "has no effect"),
        ({"new_per_day": 5, "items": ["a"]}, {"network": {"history": {"a": "3+"}, "items": ["a", "b"]}}, "no effect"),
        ({"weights": FSRS_4_5.replace(".", ",")}, {}, "weights"),
        ({"weights": "0.4, 0.6"}, {}, "has 2 numbers"),
    ],
)
def test_what_cannot_be_followed_is_refused(plan, keys, words):
    assert words in refusal_of(lambda: ns.run(course({"kind": "fsrs"} | plan, **keys)))


@pytest.mark.parametrize(("weights", "stability"), [(FSRS_4_5, 22.63), (FSRS_5, 19.71)])
def test_older_weights_give_the_stability_that_anki_does(weights, stability):
    """The stabilities are from `compute_memory_state` of Anki 26.9."""
    network = {"history": {"card": "30- 29+ 26+ 16- 13+ 0+"}}
    plan = {"kind": "fsrs", "weights": weights, "retention": 0.5}
    due = ns.review_log(course(plan, network=network, probes={"times": [400]}))["time"][0]
    assert due == pytest.approx(stability * 3 / (0.9**-2 - 1), abs=0.6)
