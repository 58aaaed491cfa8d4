"""A slow, literal twin of the engine: one Python object a neuron, one draw at a time, in float64 and days.

It shares with the engine only the addresses of the draws: (seed and stream, replicate, unit, practice or tick).
"""

import hashlib
import math
from dataclasses import dataclass
from functools import cache
from itertools import cycle

import numpy as np
from scipy.optimize import brentq

from tests.reference.exact_answers import MIDPOINTS, curve, forward, scores

TICKS_IN_A_DAY = 86_400_000_000


@cache
def philox(counter, key):
    """Philox4x32-10, as Salmon, Moraes, Dror and Shaw (2011) give it."""
    (a, b, c, d), (low, high) = counter, key
    for _ in range(10):
        (a_high, a_low), (c_high, c_low) = divmod(0xD2511F53 * a, 2**32), divmod(0xCD9E8D57 * c, 2**32)
        a, b, c, d = c_high ^ b ^ low, c_low, a_high ^ d ^ high, a_low
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return a, b, c, d


@cache
def _key(seed, stream):
    return int.from_bytes(hashlib.sha256(f"{seed}/{stream}".encode()).digest()[:8]) >> 2


@dataclass
class Dice:
    """The draws of one replicate."""

    seed: int
    replicate: int

    def uniform(self, stream, unit, when, row=0):
        key = _key(self.seed, stream) + row // 4
        words = philox((self.replicate, unit, when % 2**32, when >> 32), (key % 2**32, key >> 32))
        return (words[row % 4] // 2 + 0.5) / 2**31

    def normal(self, stream, unit, when):
        radius, angle = (self.uniform(stream, unit, when, row) for row in (0, 1))
        return math.sqrt(-2 * math.log(radius)) * math.sin(math.pi * (angle - 0.5))


def tick(time):
    return round(time * TICKS_IN_A_DAY)


def own_law(scenario):
    """The scenario's formulas as Python functions. A test writes them itself, so here Python may run them."""
    texts = {"curve": scenario.forgetting.curve, "rule": scenario.reinforcement.rule}
    texts["recruit"] = scenario.reinforcement.recruit
    own = {key: text for key, text in texts.items() if isinstance(text, str) and not text.isidentifier()}
    if not own:
        return {}
    names = vars(np) | scenario.parameters | dict(scenario.reinforcement) | {"exponent": scenario.forgetting.exponent}
    return {key: lambda text=text, **values: float(eval(text, names, values)) for key, text in own.items()}


class Neuron:
    def __init__(self, scenario, dice, unit, row, hardwired):
        self.dice, self.unit, self.row = dice, unit, row
        self.exponent, self.fresh = scenario.forgetting.exponent, scenario.forgetting.mode == "independent"
        self.rules = scenario.reinforcement
        self.own = own_law(scenario)
        self.initial = math.inf if hardwired else scenario.forgetting.stability
        self.stability = None  # idle
        self.firings = self.sessions = 0
        self.first = self.last = self.lost_at = 0.0

    def curve(self, age):
        if "curve" in self.own and self.stability < math.inf:
            return self.own["curve"](age=age, stability=self.stability)
        return curve(age, self.stability, self.exponent)

    def retention(self, now):
        if self.stability is None:
            return 0.0
        if self.rules.rule == "count":
            boost = math.exp(self.rules.boost * self.firings)
            return min(1.0, self.curve(now - self.first) * boost)
        return self.curve(now - self.last)

    def retained(self, now):
        if self.fresh:
            return self.dice.uniform("reading", self.unit, tick(now), self.row) < self.retention(now)
        return self.stability is not None and now < self.lost_at

    def age_when_curve_is(self, level):
        if "curve" in self.own:
            return (
                math.inf
                if self.curve(1e9) > level
                else brentq(lambda age: self.curve(age) - level, 0, 1e9, maxiter=500)
            )
        return self.stability * (level ** (-1 / self.exponent) - 1 if self.exponent else -math.log(level))

    def start_intact(self):
        """Four replicates share the four words of one draw."""
        group, word = divmod(self.dice.replicate, 4)
        self.stability, self.sessions = self.initial, 1
        self.lost_at = self.age_when_curve_is(Dice(self.dice.seed, group).uniform("first life", self.unit, 0, word))

    def practise(self, now, examples=1, kind=None):
        """One draw says whether it is retained after the session, and what is left of the draw says for how long."""
        u = self.dice.uniform("life", self.unit, self.sessions, self.row)
        learning, retained = self.sessions == 0, self.retained(now)
        self.sessions += 1
        kind = kind or self.rules.practice
        if kind == "recall" and not (retained or learning):
            self.last = now
            return
        if self.rules.rule == "count":
            self._count(now, u, retained, learning, examples)
            return
        now_known = {"age": 0 if learning else now - self.last, "sessions": self.sessions - 1}
        now_known["retrieved"] = kind == "review" or (kind == "recall" and not learning)
        chance = 1.0 if retained else self.own["recruit"](**now_known) if "recruit" in self.own else self.rules.recruit
        if retained and "rule" in self.own and self.stability < math.inf:
            self.stability = self.own["rule"](stability=self.stability, initial=self.initial, **now_known)
        elif retained:
            rules, age, old = self.rules, now - self.last, self.stability
            self.stability += (rules.gain or 0) * age
            if rules.retrieval and kind != "study" and old < math.inf:
                self.stability += rules.retrieval * old / (1 + old / rules.ceiling) * age / (age + rules.refractory)
        else:
            self.stability = self.initial if u < chance else None
        self.firings, self.last = self.firings + examples, now
        if self.stability is not None:
            self.lost_at = now + self.age_when_curve_is(u / chance)

    def _count(self, now, u, retained, learning, examples):
        before = self.retention(now)
        if learning:
            self.first, self.stability = now, self.initial
        else:
            self.firings += examples
        after = self.retention(now)
        chance = 1.0 if retained or after == 1 else (after - before) / (1 - before)
        if u < chance:
            level = u / chance * after * math.exp(-self.rules.boost * self.firings)
            self.lost_at = self.first + self.age_when_curve_is(level)


def _timeline(scenario, dice, blank):
    """(time, is a probe), with practices before the probes of their instant."""
    schedule, probes = scenario.schedules["plan"], scenario.probes.times
    if schedule.kind == "poisson":
        times = [schedule.start]
        while times[-1] <= max(probes):
            times.append(times[-1] - math.log(dice.uniform("arrivals", 0, len(times) - 1)) / schedule.rate)
        times = times[0 if blank else 1 :]
    else:
        times = schedule.times
    return sorted([(time, False) for time in times] + [(time, True) for time in probes])


def _kind(scenario, session):
    """That of a listed schedule's session, counted in the order of time, if it says."""
    schedule = scenario.schedules["plan"]
    if not isinstance(schedule.practice, tuple):
        return schedule.practice
    return sorted(zip(schedule.times, cycle(schedule.practice)), key=lambda pair: pair[0])[session][1]


def _is_hardwired(scenario, position, size):
    return position < round(scenario.forgetting.hardwired * size)


def run_traces(scenario, replicate):
    """Every metric of each item at each probe, as rows."""
    dice, network, rows = Dice(scenario.seed, replicate), scenario.network, []
    size, rho, chosen = network.neurons, 1 - network.drift, scenario.schedules["plan"].items
    for item in range(network.items):
        neurons = [Neuron(scenario, dice, item, row, _is_hardwired(scenario, row, size)) for row in range(size)]
        ease, practices = dice.normal("ease", item, 0), 0
        for now, is_probe in _timeline(scenario, dice, blank=True):
            if is_probe:
                kept, u = sum(neuron.retained(now) for neuron in neurons), dice.uniform("luck", item, tick(now))
                strength = kept + network.spread * ease + network.softness * math.log(u / (1 - u))
                recalled = kept >= network.minimum and strength > network.threshold - 0.5
                firings = sum(neuron.firings for neuron in neurons) / size
                found = {"recall": float(recalled), "retained": kept / size, "firings": firings, "practices": practices}
                rows.append({"replicate": replicate, "time": now, "item": item} | found)
            elif chosen is None or item in chosen:
                for neuron in neurons:
                    neuron.practise(now, kind=_kind(scenario, practices))
                practices += 1
                ease = rho * ease + math.sqrt(1 - rho**2) * dice.normal("ease", item, practices)
    return rows


def run_layers(scenario, replicate, weights, biases, activation):
    """Rows of every metric at each probe: for the whole network, for each layer and for each item."""
    dice, x, items = Dice(scenario.seed, replicate), scenario.task.x, np.array(scenario.task.item)
    places = [(layer, position, len(b)) for layer, b in enumerate(biases[:-1], 1) for position in range(len(b))]
    neurons = [Neuron(scenario, dice, k, 0, _is_hardwired(scenario, *place[1:])) for k, place in enumerate(places)]
    for neuron in neurons:
        neuron.start_intact()
    layers, intact = np.array([place[0] for place in places]), forward(weights, biases, activation, x)
    pattern = np.hstack(intact[:-1]) > MIDPOINTS[activation]
    shown = np.isin(items, scenario.schedules["plan"].items or items)
    practices, rows = dict.fromkeys(items, 0), {"all": [], "layer": [], "item": []}
    sessions = iter(range(10**6))
    for now, is_probe in _timeline(scenario, dice, blank=False):
        retained = np.array([neuron.retained(now) for neuron in neurons])
        sd = scenario.forgetting.noise
        noise = [sd * dice.normal("noise", k, tick(now)) for k in range(len(neurons))] if sd else None
        values = forward(weights, biases, activation, x, retained, noise)
        if not is_probe:
            as_it_stands = (np.hstack(values[:-1]) > MIDPOINTS[activation]) & retained
            kind = _kind(scenario, next(sessions)) or scenario.reinforcement.practice
            fired = (as_it_stands if kind == "recall" else pattern)[shown].sum(0)
            for k in np.flatnonzero(fired):
                neurons[k].practise(now, int(fired[k]), kind)
            practices = {item: count + (item in items[shown]) for item, count in practices.items()}
            continue
        firings = np.array([neuron.firings for neuron in neurons])
        whole = scores(values[-1], intact[-1]) | {"practices": np.mean(list(practices.values()))}
        groups = [("all", slice(None), whole)]
        for layer in range(1, len(biases)):
            groups.append(("layer", layers == layer, scores(values[layer - 1], intact[layer - 1])))
        for item, count in practices.items():
            own = items == item
            groups.append(
                ("item", pattern[own].any(0), scores(values[-1][own], intact[-1][own]) | {"practices": count})
            )
        for level, members, found in groups:
            rows[level].append(found | {"retained": retained[members].mean(), "firings": firings[members].mean()})
    return rows
