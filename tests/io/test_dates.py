"""Dates and times in a column: read right, or refused with the cause."""

import pandas as pd
import pytest

import neurosim as ns
from tests.support.builders import refusal_of
from tests.support.tables import log_of


def times_of(folder, cells, header="time", **options):
    rows = (f'cat,"{cell}",1' for cell in cells.split("|"))
    return log_of(folder, f"item,{header},recalled", *rows, **options)["time"].tolist()


def in_utc(moments):
    return [pd.Timestamp(moment, tz="UTC") for moment in moments.split("|")]


@pytest.mark.parametrize(
    ("cells", "moments"),
    [
        ("Fri 01/03/2024|Fri 15/03/2024", "2024-03-01|2024-03-15"),
        ("Fri 01/03/2024|Saturday, 02/03/2024", "2024-03-01|2024-03-02"),
        ("Wed 01/03/2024", "2024-01-03"),
        ("01-Mar-24|15-Mar-24", "2024-03-01|2024-03-15"),
        ("March 1st, 2024 at 12:05 AM|Sept. 2, 2024 12:05 pm", "2024-03-01 00:05|2024-09-02 12:05"),
        ("Mar 1, 2024 10 AM|Mar 2, 2024 12am|Mar 2, 2024 9:30 p.m.", "2024-03-01 10:00|2024-03-02|2024-03-02 21:30"),
        ("2024-03|2024-04", "2024-03-01|2024-04-01"),
        ("March 2024|Apr 2024", "2024-03-01|2024-04-01"),
        ("15/03/24|16/03/24", "2024-03-15|2024-03-16"),
        ("01.03.24|02.03.24", "2024-03-01|2024-03-02"),
        ("30-Mar-24", "2024-03-30"),
        ("2024-3-1 9:5:3,25", "2024-03-01 09:05:03.25"),
        ("01.03.2024|2.3.2024 7:05", "2024-03-01|2024-03-02 07:05"),
        ("2024年3月1日|2024年3月2日", "2024-03-01|2024-03-02"),
        ("2024-03-01 10:00 UTC+08:00", "2024-03-01 02:00"),
        ("2024-03-01 10:00 GMT-3:30", "2024-03-01 13:30"),
        ("Fri Mar 01 2024 10:00:00 GMT+0100 (Central European Standard Time)", "2024-03-01 09:00"),
        ("Fri Mar  1 10:00:00 PST 2024", "2024-03-01 18:00"),
        ("2024-03-01 10:00:00 CET|2024-04-02 10:00:00 CEST", "2024-03-01 09:00|2024-04-02 08:00"),
        ("2024-03-01T10:00:00.123456789Z", "2024-03-01 10:00:00.123457"),
        ("20240301100000|20240302100001", "2024-03-01 10:00|2024-03-02 10:00:01"),
        ("202403011030", "2024-03-01 10:30"),
        ("20240301T103000Z", "2024-03-01 10:30"),
        ("1709287200|1709287201.5", "2024-03-01 10:00|2024-03-01 10:00:01.5"),
    ],
)
def test_dates_as_they_are_written(tmp_path, cells, moments):
    assert times_of(tmp_path, cells) == in_utc(moments)


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ("24-03-01|24-03-02", "ambiguous: 2001-03-24 or 2024-03-01"),
        ("24/03/01|24/03/02", "ambiguous"),
        ("24-Mar-01|24-Mar-02", "ambiguous"),
        ("|".join(f"25-01-{day:02}" for day in range(1, 29)), "ambiguous"),
        ("01/03/2024 10:00|02/03/2024 10:00", "ambiguous: 2024-03-01 or 2024-01-03"),
        ("2024-03-01|2024-03-02|15/03/2024", "row 4: time = '15/03/2024': is not written like the other"),
        ("13/03/2024|01-03-2024", "is not written like the other"),
        ("2024-03-01|2024-03-02|2024-04", "is not written like the other"),
        ("Mon 01/03/2024", "not on that day of the week"),
        ("2024-03-01 10:00 IST", "Write an offset"),
        ("2024-03-01 25:00", "is not a date"),
        ("1 March|2 March", "is not a"),
        ("45352|45353.5", "serial date"),
        ("2024030110|2024030210", "a date and an hour"),
        ("1e300", "no count since 1970"),
        ("1 marraskuuta 2024", "is not a date"),
        ("240301|240302", "centuries"),
        ("240301100000|240302100000", "no count since 1970"),
    ],
)
def test_doubtful_dates_are_refused(tmp_path, cells, words):
    assert words in refusal_of(times_of, tmp_path, cells)


@pytest.mark.parametrize(
    ("cells", "form"),
    [
        ("24-03-01 00:00|24-03-02 12:00", "%y-%m-%d"),
        ("01/03/2024 0h00|02/03/2024 12h00", "%d/%m/%Y %Hh%M"),
        ("2403010000|2403021200", "%y%m%d%H%M"),
        ("45352|45353.5", "serial"),
    ],
)
def test_a_format_may_be_named(tmp_path, cells, form):
    assert times_of(tmp_path, cells, date_format=form) == in_utc("2024-03-01|2024-03-02 12:00")


@pytest.mark.parametrize("form", ["dd/mm/yyyy", "%Y-%m-%d", "%Y%Q", "%Y%Y", 5])
def test_a_format_that_does_not_fit_is_refused(tmp_path, form):
    assert str(form) in refusal_of(times_of, tmp_path, "01/03/2024", date_format=form)


@pytest.mark.parametrize(
    ("header", "cell"),
    [("time (hours)", 48), ("Time [s]", 172_800), ("time_min", 2880), ("time in ms", 172_800_000), ("hours", 48)],
)
def test_a_unit_in_the_header_counts(tmp_path, header, cell):
    assert times_of(tmp_path, f"0|{cell}", header) == [0, 2]


def test_what_else_a_header_says_of_its_times(tmp_path):
    assert times_of(tmp_path, "45352", "date") == times_of(tmp_path, "1709251200", "time (s)") == in_utc("2024-03-01")
    assert times_of(tmp_path, "2024-03-01 10:00", "time (UTC+8)") == in_utc("2024-03-01 02:00")
    assert times_of(tmp_path, "45352", "time (days since start)") == [45352]
    assert "Write an offset" in refusal_of(times_of, tmp_path, "2024-03-01 10:00", "time (Europe/Berlin)")
    assert "names no unit" in refusal_of(times_of, tmp_path, "0|5", "time (m)")
    assert "not the unit of the header" in refusal_of(times_of, tmp_path, "0|5", "time (h)", time_unit="min")


def test_a_date_beside_a_time(tmp_path):
    def times(first, second, header="date,time", **options):
        rows = f"cat,2024-03-01,{first},0", f"cat,2024-03-05,{second},1"
        return log_of(tmp_path, f"item,{header},recalled", *rows, **options)["time"].tolist()

    assert times("9:30", "5:00 PM") == in_utc("2024-03-01 09:30|2024-03-05 17:00")
    assert times(0.25, 4.5) == [0.25, 4.5]
    for header in ("date,time", "timestamp,time (s)"):
        assert "either may say when" in refusal_of(times, 4.2, 1.9, header)
    assert times(4.2, 1.9, columns={"time": "date", "seconds": "time"}) == in_utc("2024-03-01|2024-03-05")


@pytest.mark.parametrize("exam", ["Thu 04/03/2027", "20270304", 20270304, "4 March 2027"])
def test_an_exam_is_read_like_any_date(exam):
    best = ns.optimize("spacing", 1, exam, start="2027-01-05")
    assert best.scenario.title.endswith("the exam (day 58) is Thu 2027-03-04")


def test_an_exam_beyond_the_calendar_is_refused():
    assert "year 9999" in refusal_of(ns.optimize, "spacing", 2, 4032027, start="2027-01-05")


@pytest.mark.parametrize("day", ["Friday", "1 March", "May 3rd"])
def test_a_day_without_its_year_is_asked_for_as_a_date(day):
    assert "Write it like 2024-03-30" in refusal_of(ns.plan, "facts", {"cells": 0}, slots=[day], exam=30)
