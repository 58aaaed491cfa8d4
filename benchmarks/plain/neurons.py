"""Neurons as arrays of [neuron, lane]: drawn at random, or as their exact retention."""

import numpy as np

import neurosim as ns

F = np.float32
ALL = slice(None)


class Law:
    def __init__(self, scenario: ns.Scenario, layers: tuple[int, ...]) -> None:
        forgetting, self.rules = scenario.forgetting, scenario.reinforcement
        self.exponent, self.mode = forgetting.exponent, forgetting.mode
        days = forgetting.stabilities(layers, "day", scenario.law()) / 86_400e6
        self.initial = np.where(forgetting.hardwired_in(layers), 1e20, days).astype(F)[:, None]

    def curve(self, age, stability):
        return (1 + age / stability) ** -self.exponent if self.exponent else np.exp(-age / stability)

    def age_at(self, level, stability):
        return stability * (level ** (-1 / self.exponent) - 1 if self.exponent else -np.log(level))

    def counted(self, age, firings):
        return np.minimum(self.curve(age, self.initial) * np.exp(self.rules.boost * firings), 1)


class Neurons:
    """Under `count`, `clock` is the time of learning; under the other rules, that of the last practice."""

    def __init__(self, rng: np.random.Generator, law: Law, lanes: int, intact: bool) -> None:
        self.rng, self.law, shape = rng, law, (len(law.initial), lanes)
        self.stability = np.broadcast_to(law.initial, shape).copy()
        self.clock, self.firings, self.held = np.zeros(shape, F), np.zeros(shape, F), np.full(shape, intact)
        self.loss = law.age_at(self.uniform(shape), law.initial) if intact else np.zeros(shape, F)

    def uniform(self, shape):
        return 1 - self.rng.random(shape, F)

    def retained(self, now, at=ALL):
        if self.law.mode == "bernoulli":
            return self.loss[:, at] > now
        age = now - self.clock[:, at]
        if self.law.rules.rule == "count":
            chance = self.law.counted(age, self.firings[:, at])
        else:
            chance = self.law.curve(age, self.stability[:, at])
        return self.held[:, at] & (self.uniform(age.shape) <= chance)

    def practise(self, now, kept, at=ALL, fired=None, first=False) -> None:
        """`fired` counts the examples that each neuron fires on; without it, all fire once."""
        law, rules, u = self.law, self.law.rules, self.uniform(kept.shape)
        age, firings = now - self.clock[:, at], self.firings[:, at] + (1 if fired is None else fired)
        if rules.rule == "count":
            age, firings = np.where(first, 0, age), np.where(first, 0, firings)
            before, after = law.counted(age, self.firings[:, at]), law.counted(age, firings)
            chance = np.where(kept | first, 1, (after - before + 1e-12) / (1 - before + 1e-6))
            new = {"clock": now - age}
            level = np.maximum(u / chance * after * np.exp(-rules.boost * firings), 1e-9)
            life = law.age_at(level, law.initial) - age
        else:
            chance = np.where(kept, F(1), F(rules.recruit))
            new = {"stability": np.where(kept, self.stability[:, at] + (rules.gain or 0) * age, law.initial)}
            new["clock"], life = now, law.age_at(u / chance, new["stability"])
        held = u <= chance
        if rules.practice == "recall":
            held &= kept | first
        new |= {"firings": firings, "loss": np.where(held, now + life, 0)}
        if law.mode == "independent":
            new["held"] = held | (rules.rule == "count")
        for name, values in new.items():
            old = getattr(self, name)
            old[:, at] = values if fired is None else np.where(fired > 0, values, old[:, at])


class Expected:
    """The exact retention under `spacing` or `reset`: a sum over the practices that may have recruited a neuron."""

    def __init__(self, law: Law, intact: bool) -> None:
        self.law, self.stability = law, law.initial.astype(float)
        self.mass, self.clock = np.full_like(self.stability, intact), np.zeros_like(self.stability)

    def retained(self, now, at=ALL):
        return (self.mass * self.law.curve(now - self.clock, self.stability)).sum(1, keepdims=True)

    def practise(self, now, kept, at=ALL, fired=1, first=False) -> None:
        age, rules = (now - self.clock) * (fired > 0), self.law.rules
        recruited = (fired > 0) * rules.recruit * (1 - kept)
        self.mass = np.hstack([self.mass * self.law.curve(age, self.stability), recruited])
        self.stability = np.hstack([self.stability + (rules.gain or 0) * age, self.law.initial])
        self.clock = self.clock + age


def session_times(rng: np.random.Generator, schedule, count: int, end: float, blank: bool) -> np.ndarray:
    """The sessions of a schedule with set times, as [replicate or 1, session]."""
    if schedule is None:
        return np.zeros((1, int(blank)))
    if schedule.kind == "poisson":
        gaps = rng.exponential(1 / schedule.rate, (count, int(2 * end * schedule.rate) + 15))
        return np.pad(gaps, [(0, 0), (int(blank), 0)]).cumsum(1)
    if schedule.kind == "fixed":
        return np.sort([schedule.times])
    steps = np.arange(schedule.sessions)[None]
    if schedule.kind == "expanding":
        return schedule.first * (schedule.factor**steps - 1) / (schedule.factor - 1)
    return steps * schedule.gap
