"""Writes anki_answers.json: what the `anki` package, which the tests do not need, makes of each grade of some cards.

ANKI_TEST_MODE=1 python make_anki_answers.py     (that mode has no fuzz)
"""

import json
import random
import tempfile
import time
from pathlib import Path

from anki.cards_pb2 import FsrsMemoryState
from anki.collection import Collection

WEIGHTS = [0.4, 0.9, 4, 12, 6, 0.7, 2.5, 0.01, 1.6, 0.2, 0.9, 1.5, 0.07, 0.3, 1.7, 0.5, 2, 0.5, 0.1, 0.07, 0.3]
ODD = {"graduating_interval": 2, "easy_interval": 5, "minimum_interval": 3, "starting_ease": 2.3, "easy_bonus": 1.4}
ODD |= {"hard_factor": 0.9, "lapse_factor": 0.4, "interval_factor": 0.8, "longest": 200}
DECKS = [
    {"fsrs": False},
    {"fsrs": False, "steps": [5, 30, 2880], "relearning_steps": [10, 1440]} | ODD,
    {"fsrs": False, "steps": [15], "relearning_steps": [], "lapse_factor": 0.5},
    {"fsrs": True},
    {"fsrs": True, "steps": [15], "relearning_steps": [5, 20], "weights": WEIGHTS, "retention": 0.85, "longest": 200},
]
PLACES = {
    "steps": "new.delays", "relearning_steps": "lapse.delays", "easy_bonus": "rev.ease4", "lapse_factor": "lapse.mult",
    "minimum_interval": "lapse.minInt", "hard_factor": "rev.hardFactor", "interval_factor": "rev.ivlFct",
    "longest": "rev.maxIvl",
}  # fmt: skip


def configured(deck):
    collection = Collection(f"{tempfile.mkdtemp()}/collection.anki2")
    collection.set_config("fsrs", deck["fsrs"])
    preset = collection.decks.get_config(1)
    for key in deck.keys() & PLACES.keys():
        table, name = PLACES[key].split(".")
        preset[table][name] = deck[key]
    preset["new"]["ints"][:2] = deck.get("graduating_interval", 1), deck.get("easy_interval", 4)
    preset["new"]["initialFactor"] = round(1000 * deck.get("starting_ease", 2.5))
    preset.update(fsrsParams6=deck.get("weights", []), desiredRetention=deck.get("retention", 0.9))
    collection.decks.update_config(preset)
    return collection, preset


def outcome(state):
    """The minutes to the next step, or else the days to the next review."""
    state = state.normal
    kind = state.WhichOneof("kind")
    step = {"learning": state.learning, "relearning": state.relearning.learning}.get(kind)
    review = state.relearning.review if kind == "relearning" else state.review
    memory = (step or review).memory_state
    found = {"minutes": step.scheduled_secs / 60} if step else {"days": review.scheduled_days}
    found |= {"ease": review.ease_factor, "stability": memory.stability, "difficulty": memory.difficulty}
    return {key: round(value, 4) for key, value in found.items() if value}


def case(collection, preset, fsrs, kind, rng):
    """`kind` is Anki's: 0 for a new card, then learning, review and relearning."""
    note = collection.new_note(collection.models.by_name("Basic"))
    note.fields[0] = "front"
    collection.add_note(note, 1)
    card, before = note.cards()[0], {"gap": 0}
    if kind:
        card.type, card.queue, card.due = kind, 1, int(time.time())
        steps = preset["new" if kind == 1 else "lapse"]["delays"]
        if kind > 1:
            card.ivl, card.factor = round(150 ** rng.random()), rng.randrange(1300, 3000, 50)
            before |= {"interval": card.ivl, "ease": card.factor / 1000}
        if kind == 2:
            late = rng.choice([0, 0, 1, 5, 20])
            card.queue, card.due, before["gap"] = 2, collection.sched.today - late, card.ivl + late
        else:
            card.left = before["steps_left"] = rng.randint(1, len(steps))
        if fsrs:
            stability = round((card.ivl or 1) * rng.uniform(0.3, 2), 2)
            before |= {"stability": stability, "difficulty": round(rng.uniform(1, 10), 2)}
            card.memory_state = FsrsMemoryState(stability=stability, difficulty=before["difficulty"])
        card.last_review_time = int(time.time()) - 86400 * before["gap"]
        collection.update_card(card)
    states = collection._backend.get_scheduling_states(card.id)
    return [before, *map(outcome, (states.again, states.hard, states.good, states.easy))]


if __name__ == "__main__":
    rng, decks = random.Random(1), []
    for deck in DECKS:
        collection, preset = configured(deck)
        kinds = [0, *[1] * 6, *[2] * 20, *[3] * 6 * bool(preset["lapse"]["delays"])]
        decks.append({"options": deck, "cases": [case(collection, preset, deck["fsrs"], kind, rng) for kind in kinds]})
    Path(__file__).with_name("anki_answers.json").write_text(json.dumps(decks).replace("], [{", "],\n[{") + "\n")
