"""`plan` against FSRS, with the same reviews on each day: python -m benchmarks.plans [PATTERN]

FSRS goes first. Under a daily limit it has the desired retention that does best, and else its default. The plan then
gets FSRS's mean number of reviews on each day. Every review is one session of the same kind, and neither has steps.
"""

import re
import sys
import time
from itertools import product

import numpy as np
import pandas as pd

import neurosim as ns
from neurosim.engine.neurons.exact import ExactRetention
from neurosim.engine.plan import make_plan
from neurosim.io.durations import DAY
from neurosim.laws.read_out import recall_chance
from neurosim.planning.allocation import Patterns

CARDS, EXAM, LEARNERS = 2000, 60, 100
DAYS = np.arange(EXAM)
NEW_PER_DAY = {"at once": CARDS, "staggered": 100, "history": None}
RETENTIONS = [0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.99]
COST_STEPS = 100


def as_history(log: pd.DataFrame, now: int) -> dict[str, str]:
    words = (now - log["time"]).map("{:g}".format) + np.where(log["recalled"], "+", "-")
    return words.groupby(log["item"].astype(str)).agg(" ".join).to_dict()


def deck(preset: str, cards: str) -> tuple[ns.Scenario, dict[str, int]]:
    """The memory, and the day of each card's lesson. A history is 120 days of FSRS, with 20 new cards a day."""
    scenario = ns.Scenario(preset=preset, seed=1, network={"items": CARDS}, probes={"times": [EXAM]})
    if new := NEW_PER_DAY[cards]:
        return scenario, {str(card): card // new for card in range(CARDS)}
    past = {"schedules.past": {"kind": "fsrs", "new_per_day": 20, "until": 119}, "probes.times": [120]}
    return scenario.replace({"network.history": as_history(ns.review_log(scenario.replace(past)), 120)}), {}


def fsrs(
    scenario: ns.Scenario, lessons: dict[str, int], new: int | None, limit: int | None
) -> tuple[float, np.ndarray]:
    """Its recall at the exam, and its reviews on each day."""
    keys = {"kind": "fsrs", "until": EXAM - 0.5, "new_per_day": new, "daily_limit": limit}
    tried = {str(retention): keys | {"retention": retention} for retention in (RETENTIONS if limit else [0.9])}
    recalls = ns.run(scenario.replace({"schedules": tried, "probes.metrics": ["recall"]}), replicates=20).summary
    best = tried[recalls.set_index("schedule")["mean"].idxmax()]
    daily = {"schedules.fsrs": best, "probes": {"every": 1, "until": EXAM, "metrics": ["recall", "practices"]}}
    summary = ns.run(scenario.replace(daily), replicates=LEARNERS).summary
    means = summary.pivot(index="time", columns="metric", values="mean")
    sessions = np.diff(np.rint(CARDS * means["practices"][DAYS]), prepend=0).astype(int)
    return means["recall"][EXAM], sessions - np.bincount(list(lessons.values()), minlength=EXAM)


def replanned(scenario: ns.Scenario, lessons: dict[str, int], room: np.ndarray) -> tuple[float, float]:
    """One learner, who plans again from the log each week: the recall that the last plan expects, and that they get."""
    sessions = pd.DataFrame({"item": list(lessons), "time": list(lessons.values())})
    past = [
        (card, -float(word[:-1]), word[-1] == "+")
        for card, text in (scenario.network.history or {}).items()
        for word in text.split()
    ]
    log = past = pd.DataFrame(past, columns=["item", "time", "recalled"])
    for now in range(0, EXAM, 7):
        known = scenario.replace({"network.history": as_history(log[log["time"] < now], now) or None})
        to_come = {card: day - now for card, day in lessons.items() if day >= now}
        best = ns.plan(known, to_come, slots=DAYS[: EXAM - now], per_slot=room[now:], exam=EXAM - now)
        week = best.table.query("time < 7").astype({"item": str})
        sessions = pd.concat([sessions, week.assign(time=week["time"] + now)])
        # A replicate's draws follow each card's own sessions, so a longer schedule keeps the outcomes so far.
        followed = scenario.replace({"schedules.own": ns.Fixed(table=sessions), "probes.metrics": ["recall"]})
        log = pd.concat([past, ns.review_log(followed)])
    return best.recall, ns.run(followed, replicates=1).summary["mean"].item()


def upper_bound(scenario: ns.Scenario, lessons: dict[str, int], room: np.ndarray) -> float:
    """A recall that no fixed plan exceeds, for new cards under the rule `spacing` without `retrieval`.

    Put any price on each day's reviews. A plan's total recall is then at most the price of all the room, plus the
    most that each card's recall can exceed the price of its own reviews. The search's own prices make that tight.
    """
    model, taught = make_plan(scenario, 0).model, np.array(list(lessons.values()))
    law, initial = model.dynamics.law, model.dynamics.initial.min()

    def score(cards, patterns):
        held = np.sort(np.where(patterns | (taught[cards, None] == DAYS), DAYS, EXAM))
        exact = ExactRetention(law, np.full((1, len(cards)), initial), intact=False)
        retention = exact.after(np.where(held < EXAM, held * DAY, -1), law.practice, EXAM * DAY)
        return recall_chance(model.recall_by_count, retention)

    allowed = taught[:, None] < DAYS
    search = Patterns(score, np.zeros_like(allowed), allowed, room)
    search.generate(80_000, np.random.default_rng(0))
    # Reviews that cost more than this leave a card less than a known pattern does, even if they make it perfect.
    known = pd.Series(search.scores - search.patterns @ search.prices).groupby(search.groups).max().min()
    step = (model.recall_by_count[-1] - known) / COST_STEPS
    prices = np.rint(search.prices / step).astype(int)
    total = step * prices @ room
    for lesson, cards in zip(*np.unique(taught, return_counts=True), strict=True):
        recall = recall_chance(model.recall_by_count, most_retention(law, initial, lesson, prices)[None])
        surplus = (recall - step * np.arange(COST_STEPS)).max()
        total += cards * max(surplus, model.recall_by_count[-1] - step * COST_STEPS)
    return total / CARDS


def most_retention(law, initial: float, lesson: int, prices: np.ndarray) -> np.ndarray:
    """For each total price of a card's reviews, a p(exam) that no such pattern exceeds.

    A neuron's stability depends only on the day that it was recruited, and earlier is better. A pattern leaves the
    chance of being retained and recruited by each day. Like patterns are stood for by the greatest of those chances.
    """
    recruit, gain = law.parameters["recruit"], law.parameters["gain"]
    states = {lesson: (np.zeros(1, int), recruit * (lesson <= DAYS)[None])}  # by the day of the last session

    def surviving(day):
        for last, (paid, held) in states.items():
            stability = initial + gain * DAY * np.maximum(last - DAYS, 0)
            yield paid, (np.diff(held, prepend=0) * law.retention((day - last) * DAY, stability)).cumsum(1)

    for day in range(lesson + 1, EXAM):
        paid, held = map(np.concatenate, zip(*surviving(day), strict=True))
        held[:, day:] += recruit * (1 - held[:, -1:])
        paid += prices[day]
        likeness = [paid, held[:, -1] // 0.02, held[:, :day].mean(1) // 0.02]
        merged = pd.DataFrame(held).groupby(likeness).max().loc[: COST_STEPS - 1]
        states[day] = merged.index.get_level_values(0).to_numpy(), merged.to_numpy()
    paid, held = map(np.concatenate, zip(*surviving(EXAM), strict=True))
    np.maximum.at(most := np.zeros(COST_STEPS), paid, held[:, -1])
    return most


def main(pattern: str = "") -> None:
    print("preset, cards, daily limit       reviews    FSRS    plan   simulated   seconds")
    for preset, cards, limit in product(["flashcards", "facts", "lab"], NEW_PER_DAY, [100, 300, None]):
        if not re.search(pattern, name := f"{preset}, {cards}, {limit}"):
            continue
        scenario, lessons = deck(preset, cards)
        rival, room = fsrs(scenario, lessons, NEW_PER_DAY[cards], limit)
        start = time.perf_counter()
        best = ns.plan(scenario, lessons, slots=DAYS, per_slot=room, exam=EXAM)
        seconds = time.perf_counter() - start
        alone = {"schedules": {"best": best.scenario.schedules["best"]}, "probes.metrics": ["recall"]}
        simulated = ns.run(best.scenario.replace(alone), replicates=LEARNERS).summary["mean"].item()
        print(f"{name:32}{room.sum():8,}{rival:8.2%}{best.recall:8.2%}{simulated:12.2%}{seconds:10.1f}", flush=True)
        if rival - best.recall > 0.01:
            print(
                "    planned again each week: {:.2%} expected, {:.2%} got".format(*replanned(scenario, lessons, room))
            )
            if cards == "at once" and preset != "facts":
                print(f"    no fixed plan exceeds {upper_bound(scenario, lessons, room):.2%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
