"""Anki's scheduler as a schedule: its options, its decks, and the state of its cards."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, StrictBool

from neurosim.compiled.vectors import Array
from neurosim.io.durations import DAY, LAST_TICK, TICKS, Duration
from neurosim.laws import anki, schedulers
from neurosim.laws.schedulers import FSRS_WEIGHTS
from neurosim.scenario.schedules.adaptive import (
    CourseKeys,
    Delays,
    Quota,
    Reviews,
    Weights,
    checked_fsrs,
    checked_steps,
    separate_quotas,
)
from neurosim.scenario.schedules.series import Frame, Timetable
from neurosim.scenario.settings import ByItem, Count, ItemName, Key, ListOf, Number, Settings, build, checked

CARD_FIELDS = ("due", "steps_left", *anki.Card._fields)
_CARD_BOUNDS = ((-1e6, 1e6), (0, 1000), (0, 1e6), (1, 1000), (0.001, 1e6), (1, 10))
_OF_SM2 = ("graduating_interval", "easy_interval", "minimum_interval", *anki.OPTIONS[5:])


@dataclass(frozen=True, kw_only=True)
class AnkiReviews(Reviews):
    options: Array
    """Of each preset, as `anki.answered` takes them."""
    presets: Array
    """Which of those each item has."""
    cards: pd.DataFrame
    """By item: the `CARD_FIELDS`, or NaN."""
    today: int
    """The tick at which Anki's day of time 0 began."""


class _Options(Settings):
    steps: Delays = Key(("1 min", "10 min"), "a list of the learning steps.")
    relearning_steps: Delays = Key(("10 min",), "a list of the steps after a lapse.")
    new_per_day: Count | None = Key(None, "the most new cards in a day. By default 20 in a deck.", ge=0)
    daily_limit: Count | None = Key(None, "the most reviews in a day. By default 200 in a deck.", ge=0)
    longest: Duration = Key("36500 days", "the cap on an interval.")
    retention: Number = Key(0.9, "the desired retention of FSRS, such as 0.9.", ge=0.01, lt=1)
    weights: Weights = Key(FSRS_WEIGHTS, "the weights of FSRS: a list, or text as in Anki.")
    graduating_interval: Count = Key(1, "the days after the last learning step.", ge=1)
    easy_interval: Count = Key(4, "the days after Easy in a learning step.", ge=1)
    minimum_interval: Count = Key(1, "the fewest days after a lapse.", ge=1)
    starting_ease: Number = Key(2.5, "a card's first ease.", ge=1.3, le=100)
    easy_bonus: Number = Key(1.3, "what Easy multiplies an interval by, beside the ease.", ge=1, le=100)
    hard_factor: Number = Key(1.2, "what Hard multiplies an interval by.", gt=0, le=100)
    lapse_factor: Number = Key(0.0, "what a lapse multiplies an interval by.", ge=0, le=1)
    interval_factor: Number = Key(1.0, "the interval modifier.", gt=0, le=100)


class Deck(_Options):
    """Some items with options of their own. The limits of "A" also hold for "A::B"."""

    items: ListOf[ItemName] = Key((), "a list of the deck's own items.")


def _decks(given: Any) -> Any:
    """So that a complaint names the deck and its key."""
    tables = given.items() if isinstance(given, Mapping) else None
    return given if tables is None else {name: build(Deck, own, f"decks.{name}") for name, own in tables}


class Anki(_Options, CourseKeys):
    """Anki's scheduler, in its SM-2 or its FSRS form, without fuzz. `going_on` fills its keys from a collection.

    >>> Anki(retention=0.85, new_per_day=10).steps
    ('1 min', '10 min')
    """

    kind: Literal["anki"] = "anki"
    fsrs: StrictBool | None = Key(None, "whether FSRS is on. By default, if it has any of its keys.")
    rollover: Number = Key(4, "the hour at which the day turns, given the `date`.", ge=0, lt=24)
    decks: Annotated[dict[str, Deck], BeforeValidator(_decks)] = Key(
        {}, "a table of decks by name. A key given beside it holds for all."
    )
    cards: ByItem[str] = Key(
        {}, f'a table of the state of each card, as in cat = "due 3 interval 21": {", ".join(CARD_FIELDS)}.'
    )

    @classmethod
    def void_keys(cls, keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        if _uses_fsrs(keys):
            yield from ((key, "it is an option of SM-2, and FSRS is on. Remove it") for key in _OF_SM2)
        else:
            yield from ((key, "FSRS is off. Set fsrs = true") for key in ("retention", "weights"))

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        for key, value in super().__repr_args__():
            yield key, f"<{len(value):,} {key}>" if key in ("cards", "decks") and value else value

    def timetable(self, frame: Frame) -> Timetable:
        all_at_once = self.model_copy(update={"new_per_day": None})  # the quotas hold new cards back
        course, given = all_at_once._course(frame, schedulers.ANKI), self.given()
        shared = {key: given[key] for key in given.keys() & _Options.model_fields.keys()}
        decks = {name: deck.model_copy(update=shared) for name, deck in ({"": Deck()} | self.decks).items()}
        rows = [self._numbers(deck, replace(frame, place=f"{frame.place}.decks.{name}") if name else frame)
                for name, deck in decks.items()]  # fmt: skip
        if frame.horizon is None:  # only checking, with no items as yet
            return course
        homes = np.zeros(len(frame.items), np.intp)
        for number, (name, deck) in enumerate(decks.items()):
            homes[frame.positions(f"decks.{name}.items", deck.items)] = number
        numbers, presets = np.unique(rows, axis=0, return_inverse=True)
        width, quotas = course.steps[0].size, self._quotas(decks, homes)
        policy = course.policy._replace(longest=float(LAST_TICK))
        steps = np.ascontiguousarray(numbers[:, :width].reshape(-1, *course.steps.shape[1:]))
        date = datetime.fromisoformat(frame.date) if frame.date else None
        hours = (date.hour + date.minute / 60 + date.second / 3600 - self.rollover) % 24 if date else 12
        course = replace(course, policy=policy, steps=steps, quotas=quotas, daily_limit=len(homes))
        options, today = np.ascontiguousarray(numbers[:, width:]), -round(hours * TICKS["hour"])
        return AnkiReviews(
            **vars(course), options=options, presets=presets.ravel()[homes], cards=self._cards(frame), today=today
        )

    def _numbers(self, deck: Deck, frame: Frame) -> Array:
        """Its `step_table`, and then its options."""
        if (longest := frame.ticks("longest", deck.longest) // DAY) < 1:
            raise frame.refuse("longest", deck.longest, "should be at least a day.")
        own = vars(deck) | {"fsrs": _uses_fsrs(self.given()), "longest": longest}
        steps, weights = checked_steps(frame, deck), checked_fsrs(frame, deck.weights, deck.retention)
        return np.concatenate([steps.ravel(), [own[key] for key in anki.OPTIONS], weights])

    def _quotas(self, decks: dict[str, Deck], homes: Array) -> tuple[Quota, ...]:
        """Subdecks come before their parents. As in Anki, a deck's limit on reviews also holds back its new cards."""
        quotas = []
        for name in sorted(decks, key=len, reverse=True):
            items = np.array([other == name or other.startswith(f"{name}::") for other in decks])[homes]
            new, reviews = decks[name].new_per_day, decks[name].daily_limit
            if self.new_per_day is None:
                quotas.append(Quota(items, 20 if new is None else new, new=True, reviews=False))
            if self.daily_limit is None:
                quotas.append(Quota(items, 200 if reviews is None else reviews, new=True, reviews=True))
        quotas += separate_quotas(np.ones(len(homes), np.bool_), self.new_per_day, self.daily_limit)
        return tuple(sorted(quotas, key=lambda quota: quota.reviews))

    def _cards(self, frame: Frame) -> pd.DataFrame:
        rows = [checked(f"{frame.place}.cards.{name}", text, _card) for name, text in self.cards.items()]
        table = np.full((len(frame.items), len(CARD_FIELDS)), np.nan)
        table[frame.positions("cards", self.cards)] = np.reshape(rows, (-1, len(CARD_FIELDS)))
        return pd.DataFrame(table, columns=list(CARD_FIELDS))


def _uses_fsrs(keys: Mapping[str, Any]) -> bool:
    return bool(keys["fsrs"] if keys.get("fsrs") is not None else keys.get("retention") or keys.get("weights"))


@lru_cache(100_000)  # schedules that go on from one collection list the same cards
def _card(text: str) -> list[float]:
    words, row = text.split(), [np.nan] * len(CARD_FIELDS)
    try:
        for name, number in zip(words[::2], words[1::2], strict=True):
            row[CARD_FIELDS.index(name)] = float(number)
    except ValueError:
        row[0] = np.nan
    if math.isnan(row[0]):
        raise ValueError(f'should be like "due 3 interval 21", with `due` and any of {", ".join(CARD_FIELDS[1:])}.')
    for name, value, (low, high) in zip(CARD_FIELDS, row, _CARD_BOUNDS, strict=True):
        if value < low or value > high:
            raise ValueError(f"should have its {name} from {low:,.10g} to {high:,.10g}.")
    return row
