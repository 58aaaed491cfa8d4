"""Reading many probes while the reviews are held, so that a course need not stop at each of them.

A card is read while it is in the gather buffer, with a vector of probes in place of a vector of cards. After each
review it notes its margins at the probes before its next. When it leaves, it draws their luck and adds up its passes.
"""

from typing import NamedTuple

import numpy as np

from neurosim.compiled.draws import draw, logistic
from neurosim.compiled.jit import inline, kernel
from neurosim.compiled.vectors import (
    WIDE,
    WIDTH,
    Array,
    aligned_zeros,
    convert,
    count_true,
    fetch_wide,
    load,
    padded,
    reinterpret,
    store,
)
from neurosim.engine.adaptive.deciding import Cards
from neurosim.engine.model import Scores
from neurosim.engine.neurons.lanes import STRIP
from neurosim.engine.traces.person import Person
from neurosim.engine.traces.traces import TraceMemory, is_recalled, margin_at

_PROBES = range(128, 2048)  # with fewer it gains little, and with more its tables leave the cache
_METRICS = ("recall", "retained")


class Tallies(NamedTuple):
    probes: Array  # padded with the tick after the last
    start: int  # no review is held before this tick, or after `until`
    until: int
    noted: Array  # for each lane, how many probes are in its slot's table or in the sums
    added: Array  # and how many are in the sums
    margins: Array  # [slot, probe]
    retained: Array  # [slot, probe]; empty if it is not wanted
    luck: Array  # [probe]
    items: int
    sums: Array  # [metric, replicate, probe]


def pays(probes: Array, scores: Scores) -> bool:
    return len(probes) in _PROBES and all(level != "item" and metric in _METRICS for level, metric in scores)


def empty_tallies(memory: TraceMemory, probes: Array, scores: Scores, start: int, until: int) -> Tallies:
    (replicates, items), width = memory.population.shape, padded(len(probes), WIDE) + 2 * WIDE
    with_retained = any(metric == "retained" for _, metric in scores)
    return Tallies(
        np.append(probes, np.full(width - len(probes), probes[-1] + 1)),
        start,
        min(until, int(probes[-1])),
        np.zeros(replicates * items, np.uint32),
        np.zeros(replicates * items, np.uint32),
        aligned_zeros((STRIP, width), np.float32),
        aligned_zeros((STRIP * with_retained, width), np.int32),
        aligned_zeros((width,), np.float32),
        items,
        np.zeros((1 + with_retained, replicates, width), np.int32),
    )


def read_tallies(tallies: Tallies, neurons: int, probes: Array, scores: Scores) -> None:
    """As `Memory.read`, for probes before any review that is still to be held."""
    places = tallies.probes.searchsorted(probes)
    for (_, metric), out in scores.items():
        counted = tallies.items * (neurons if metric == "retained" else 1)
        out[..., 0] = tallies.sums[_METRICS.index(metric)][:, places] / counted


@inline
def _note_vector(tallies: Tallies, person: Person | None, cards: Cards, card: int, slot: int, lane: int) -> bool:
    """The card is this `lane` of the block, and has this `slot` in the tables. Gives whether more probes may follow."""
    due, place = np.maximum(cards.due[card], tallies.start), tallies.noted[lane]
    now = load(tallies.probes, place)
    margin, retained = margin_at(person, cards.state, cards.readers, (card,), now)
    store(tallies.margins[slot], place, np.where(retained >= cards.readers.minimum, margin, -np.inf))
    if len(tallies.retained):
        store(tallies.retained[slot], place, retained)
    count = count_true(now < (due if due <= tallies.until else tallies.probes[-1]))
    tallies.noted[lane] = place + count
    return bool(count == WIDTH)


@inline
def _add_card(tallies: Tallies, cards: Cards, card: int, slot: int, lane: int) -> None:
    first, stop, luck, readers = np.intp(tallies.added[lane]), np.intp(tallies.noted[lane]), tallies.luck, cards.readers
    replicate, unit = fetch_wide(cards.state.replicate[card], 0), fetch_wide(cards.state.unit[card], 0)
    needs_luck = readers.has_luck and (cards.state.sessions[card] > 0 or readers.minimum == 0)
    for at in range(first, stop if needs_luck else first, WIDE):
        word = draw(readers.luck_key, replicate, unit, fetch_wide(tallies.probes, at))[0]
        store(luck, at, reinterpret(word, np.float32))
    for at in range(first, stop if needs_luck else first, WIDE):
        store(luck, at, logistic(reinterpret(fetch_wide(luck, at), np.uint32)))
    row, end = lane // tallies.items, tallies.probes[stop]
    for at in range(first, stop, WIDTH):
        noted = load(tallies.probes, at) < end
        recalled = noted & is_recalled(readers, (card,), load(tallies.margins[slot], at), load(luck, at))
        store(tallies.sums[0, row], at, load(tallies.sums[0, row], at) + convert(recalled, np.int32))
        if len(tallies.retained):
            retained = np.where(noted, load(tallies.retained[slot], at), 0)
            store(tallies.sums[1, row], at, load(tallies.sums[1, row], at) + retained)
    tallies.added[lane] = stop


@inline
def note_margins(
    tallies: Tallies | None, person: Person | None, buffer: Cards, lanes: Array, taken: Array, slots: Array
) -> None:
    """Of each card in the buffer, up to its next review. `slots` is room for a list of the unfinished."""
    if tallies is None:
        return
    count = 0  # a list, since the processor could not predict how many vectors each card takes
    for slot in range(len(taken)):
        slots[np.uintp(count)] = slot
        count += taken[slot]
    while count:
        unfinished, count = slots[:count], 0
        for slot in unfinished:
            slots[np.uintp(count)] = slot
            count += _note_vector(tallies, person, buffer, slot, slot, lanes[slot])


@inline
def add_to_sums(tallies: Tallies | None, buffer: Cards, lanes: Array, leaving: Array) -> None:
    if tallies is None:
        return
    for slot in leaving:
        _add_card(tallies, buffer, slot, slot, lanes[slot])


@kernel
def read_until_due(tallies: Tallies, person: Person | None, cards: Cards) -> None:
    """Every lane of the block, at the probes before its first review."""
    for lane in range(len(tallies.noted)):
        while _note_vector(tallies, person, cards, lane, 0, lane):
            pass
        _add_card(tallies, cards, lane, 0, lane)
