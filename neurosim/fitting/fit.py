"""`fit`, which takes a study table or a review log."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

from neurosim.errors import refusal
from neurosim.fitting import going_on, study_tables
from neurosim.fitting.fits import StudyFit
from neurosim.fitting.going_on import Moment
from neurosim.fitting.logs.reading import open_table, read_log
from neurosim.fitting.parameters import family
from neurosim.fitting.review_fit import ReviewFit
from neurosim.io.columns import Layout
from neurosim.io.sources import Source
from neurosim.laws.law import RECALL


def fit(
    table: Source,
    preset: Literal["lab", "flashcards", "facts"] | None = None,
    free: Iterable[str] | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    since: Moment | None = None,
    columns: Mapping[str, str | None] | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
) -> StudyFit | ReviewFit:
    """Fit traces to a study table (`practice_days`, `test_day`, `recall`) or to a log that `read_reviews` takes.

    A study starts from `lab` and a log from `flashcards`, with the parameters free that the preset was fitted on.
    A study with tests among its `practices`, or with several of `experiment`, starts from `facts`, and so does a log
    that has recalls and tests its items before their last row, unless `free` is given.
    A log's grades, answer times, kinds of practice and learners are used where it has them.
    `changes` maps dotted keys to values, such as another curve or rule. A parameter given there is held, unless
    `free` names it. With `since`, a date or a day of the log, only the reviews from then on are fitted and scored;
    the earlier ones still count as history. `columns`, `date_format` and `encoding` are as for `read_reviews`.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"practice_days": 0, "test_day": [1, 7, 30], "recall": [0.8, 0.5, 0.2]})
    >>> round(fit(table, free=["stability"]).parameters["stability"], 1)
    2.3
    """
    opened = open_table(table, Layout(columns, date_format, encoding), study_tables.STUDY_COLUMNS)
    if study_tables.is_study(opened):
        if since is not None:
            raise refusal("since", since, f"has no effect: {opened.source} is a study table. Remove it.")
        return StudyFit(opened, preset, free, changes or {})
    log = read_log(opened)
    del opened  # a long log's text is large
    if since is not None:
        log = replace(log, logged=replace(log.logged, since=going_on.tick_of_since(log, since)))
    rows = log.histories
    shows_testing = free is None and RECALL in rows.practices and rows.practices[~rows.first & ~rows.last].any()
    return ReviewFit(family(preset or ("facts" if shows_testing else "flashcards"), free, changes or {}, rows), log)
