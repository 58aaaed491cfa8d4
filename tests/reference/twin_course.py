"""Literal twins of the schedulers and of a course: one object a card, one review at a time, in days."""

import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import fsrs

from tests.reference.twin import Dice, Neuron, tick


class LeitnerCard:
    def __init__(self, schedule):
        self.schedule, self.box = schedule, None

    def interval(self, now, passed):
        self.box = self.box + 1 if passed and self.box is not None else 0
        return self.schedule.first * self.schedule.factor**self.box


class SM2Card:
    def __init__(self, schedule):
        self.schedule, self.repetition, self.days, self.ease = schedule, 0, 0, Decimal("2.5")

    def interval(self, now, passed):
        studied_before, self.repetition = self.repetition > 0, self.repetition + 1 if passed else 1
        self.days = {1: 1, 2: 6}.get(self.repetition) or math.ceil(self.days * self.ease)
        if studied_before:
            q = self.schedule.pass_grade if passed else self.schedule.fail_grade
            self.ease += Decimal("0.1") - (5 - q) * (Decimal("0.08") + (5 - q) * Decimal("0.02"))
            self.ease = max(self.ease, Decimal("1.3"))
        return self.days


class FSRSCard:
    """The `fsrs` package itself."""

    def __init__(self, schedule):
        self.card = fsrs.Card(card_id=1)
        self.scheduler = fsrs.Scheduler(
            schedule.weights, schedule.retention, learning_steps=(), relearning_steps=(), enable_fuzzing=False
        )

    def interval(self, now, passed):
        when = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=now)
        self.card, _ = self.scheduler.review_card(self.card, fsrs.Rating.Good if passed else fsrs.Rating.Again, when)
        return (self.card.due - when).days


CARDS = {"leitner": LeitnerCard, "sm2": SM2Card, "fsrs": FSRSCard}


class Item:
    def __init__(self, scenario, dice, number, arrival):
        self.network, self.dice, self.number, self.due = scenario.network, dice, number, arrival
        self.neurons = [Neuron(scenario, dice, number, row, False) for row in range(self.network.neurons)]
        self.card = CARDS[scenario.schedules["plan"].kind](scenario.schedules["plan"])
        self.ease, self.practices = dice.normal("ease", number, 0), 0

    def recalled(self, now):
        kept, u = (
            sum(neuron.retained(now) for neuron in self.neurons),
            self.dice.uniform("luck", self.number, tick(now)),
        )
        strength = kept + self.network.spread * self.ease + self.network.softness * math.log(u / (1 - u))
        return kept >= self.network.minimum and strength > self.network.threshold - 0.5

    def review(self, now):
        passed, rho = self.recalled(now), 1 - self.network.drift
        for neuron in self.neurons:
            neuron.practise(now, kind="recall" if neuron.rules.practice == "recall" else "review")
        self.practices += 1
        self.ease = rho * self.ease + math.sqrt(1 - rho**2) * self.dice.normal("ease", self.number, self.practices)
        self.due = now + self.card.interval(now, passed)
        return self.number, now, passed


def run_course(scenario, replicate):
    """The review log, and (recall, practices, backlog) at each probe. Steps by the half day."""
    plan, dice, probes = scenario.schedules["plan"], Dice(scenario.seed, replicate), scenario.probes.times
    count = scenario.network.items
    open_days = [day for day in range(1000) if day not in plan.skip_days and day % 7 not in plan.skip_weekdays]
    items = [Item(scenario, dice, k, open_days[k // (plan.new_per_day or count)]) for k in range(count)]
    log, rows = [], []
    for now in (half / 2 for half in range(int(2 * max(probes)) + 1)):
        sitting = math.floor(now) if plan.daily_limit else now
        if math.floor(now) in open_days and sitting == now:
            new = [item for item in items if item.due <= now and not item.practices]
            due = [item for item in items if item.due <= now and item.practices]
            due.sort(key=lambda item: -math.floor(now - item.due))
            log += sorted(item.review(now) for item in new + due[: plan.daily_limit])
        if now in probes:
            recall = sum(item.recalled(now) for item in items) / count
            backlog = sum(item.due <= sitting for item in items)
            rows.append((recall, sum(item.practices for item in items) / count, backlog))
    return log, rows
