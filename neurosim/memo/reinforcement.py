"""Section 2.5: Eq. 15, and the open question of what random firing does to it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.stats import poisson

from neurosim.compiled.vectors import Array
from neurosim.memo import bench
from neurosim.memo.bench import ALPHA, BETA, EQUATION_15, SCALED, Run, averages, crossing, equal, equal_units
from neurosim.memo.notes import Curve, Experiments, Notes

RATES = np.linspace(1, 2.6, 9)
"""Firings in a unit of time: the ρ of the Poisson process."""


def equation_15(time: ArrayLike, firings: ArrayLike) -> Array:
    """φ(t, f) as printed, without the cap that the engine puts on it."""
    return np.asarray(np.exp(-ALPHA * np.asarray(time) + BETA * np.asarray(firings)))


def fired_at_random(neurons: int, times: Array, rate: float, rule: dict[str, Any]) -> Run:
    schedules = {"random": {"kind": "poisson", "rate": rate}}
    return Run(equal_units(neurons), [1], times, reinforcement=rule, schedules=schedules)


def three_firings(notes: Notes) -> None:
    notes.about("Eq. 15")
    times, schedules = np.linspace(0, 4, 41), {"thrice": {"times": [1, 1, 1]}}
    printed = equation_15(times, 3 * (times >= 1))
    notes.as_printed("φ = exp(−αt + βf) is a retention", printed.max() <= 1)
    notes.figures("three firings at t = 1 make it {peak}", peak=printed.max())
    run = Run(equal_units(10), [1], times, reinforcement=EQUATION_15, schedules=schedules, metrics="retained")
    notes.ours("Mended: the retention is min(1, φ)", run.passes("Eq. 15") and run.near(np.minimum(printed, 1)))
    notes.figures("retained {retained:.3f} at t = 1, 2, 3", retained=run.mean[[10, 20, 30]])
    curves = [Curve("simulated, with the cap", times, run.mean, "dots"), Curve("as printed", times, printed, "theory")]
    notes.plot("Eq. 15 passes 1", "Time", "Retention", curves)


def timing_of_practice(notes: Notes) -> None:
    notes.about("Eq. 15")
    schedules = {"spaced": {"times": [1, 2, 3]}, "massed": {"times": [3, 3, 3]}}
    spaced, massed = kept = Run(equal_units(1), [1], 6, SCALED, reinforcement=EQUATION_15, schedules=schedules).mean
    notes.ours("It has no spacing effect: only the number of firings counts", equal(kept, equation_15(6, 3)))
    notes.figures("at t = 6, spaced {spaced} and massed {massed}", spaced=spaced, massed=massed)


def random_firing(notes: Notes) -> None:
    notes.about("§2.5")
    rates, times, firings = (1.5, 3), np.array([5, 15, 50]), np.arange(600)[:, None]
    slow, fast = (fired_at_random(1, times, rate, EQUATION_15) for rate in rates)
    notes.as_printed("Under random firing the mean retention still tends to 0 (a guess)", fast.mean[-1] < 0.5)
    notes.figures("with the cap, at the Poisson rate ρ = 3: {mean:.3f} at t = 5, 15, 50", mean=fast.mean)
    exact = [(poisson.pmf(firings, rate * times) * np.minimum(equation_15(times, firings), 1)).sum(0) for rate in rates]
    notes.ours("Mended: it tends to 0 only below ρ = α/β", slow.near(exact[0]) and equal(fast.mean, exact[1], 0.02))
    notes.figures("at ρ = 1.5: {mean:.3f}, exactly {exact:.3f}", mean=slow.mean, exact=exact[0])


def poisson_thresholds(notes: Notes) -> None:
    notes.about("§2.5")
    generator = np.random.default_rng(bench.SEED)
    # Each unit of time multiplies φ by an independent factor, so the mean of one factor sets the growth of E φ.
    # A plain average of late values would miss the rare runs that carry it.
    mean_growth = np.log(equation_15(1, generator.poisson(RATES, (200_000, len(RATES)))).mean(0))
    typical_growth = np.log(equation_15(200, generator.poisson(200 * RATES, (2000, len(RATES))))).mean(0) / 200

    rate, horizon = 1.8, 100
    firings = generator.poisson(rate, (bench.REPLICATES, horizon))
    mean, kept = equation_15(1, firings).mean() ** horizon, equation_15(horizon, firings.sum(1)) >= 1
    found, exact = crossing(RATES, mean_growth), ALPHA / np.expm1(BETA)
    notes.ours("Without the cap, the mean decays only below ρ = α/(e^β − 1)", equal(found, exact, 0.02))
    text = "threshold {found:.3f}, exactly {exact:.3f}; at ρ = 1.8, t = 100, E φ = {mean:.1e}"
    notes.figures(text, mean=mean, found=found, exact=exact)
    found, exact = crossing(RATES, typical_growth), ALPHA / BETA
    agrees = equal(found, exact, 0.02) and averages(kept, poisson.sf(exact * horizon - 1, rate * horizon))
    notes.ours("Almost every run forgets below ρ = α/β, even where the mean explodes", agrees)
    text = "threshold {found:.3f}, exactly {exact:g}; at ρ = 1.8, t = 100 only {kept:.1%} have φ ≥ 1"
    notes.figures(text, found=found, exact=exact, kept=kept.mean())
    curves = [
        Curve("the mean", RATES, mean_growth, "dots"),
        Curve("a typical run", RATES, typical_growth, "dots"),
        Curve("ρ(e^β − 1) − α", RATES, RATES * np.expm1(BETA) - ALPHA, "theory"),
        Curve("ρβ − α", RATES, RATES * BETA - ALPHA, "theory"),
        Curve("no growth", RATES, 0 * RATES, "theory"),
    ]
    notes.plot("Poisson firing has two thresholds", "Firing rate ρ", "Growth rate of φ", curves)


def capped_at_each_firing(rate: float, horizon: float = 50, count: int = 4000) -> Array:
    """φ at the horizon in many runs, when each firing makes it min(1, φe^β)."""
    generator = np.random.default_rng(bench.SEED)
    times = generator.exponential(1 / rate, (count, int(2 * rate * horizon))).cumsum(1)
    happened = times <= horizon
    uncapped = np.where(happened, equation_15(times, happened.cumsum(1)), 0)
    # The caps have taken away as much as the uncapped φ ever rose above 1.
    return np.asarray(equation_15(horizon, happened.sum(1)) / np.maximum(uncapped.max(1), 1))


def poisson_with_a_ceiling(notes: Notes) -> None:
    notes.about("§2.5")
    rate, times = 4, np.linspace(0, 1, 11)
    slow, fast = capped_at_each_firing(1), capped_at_each_firing(rate)
    theta = brentq(lambda theta: ALPHA * theta + rate * np.expm1(-BETA * theta), 1e-3, rate / ALPHA)
    agrees = slow.mean() < 0.01 and averages(fast, theta / (1 + theta))
    notes.ours("If each firing gives min(1, φe^β), memory lasts only above ρ = α/β", agrees)
    text = "at t = 50, {slow:.3f} at ρ = 1 and {fast:.3f} at ρ = 4 (exactly {exact:.3f})"
    notes.figures(text, slow=slow.mean(), fast=fast.mean(), exact=theta / (1 + theta))

    notes.about("§8.4")
    reset = fired_at_random(10, times, rate, {"rule": "reset"})
    exact = (rate + ALPHA * np.exp(-(rate + ALPHA) * times)) / (rate + ALPHA)
    notes.ours("If each firing resets φ to 1, the mean levels off at ρ/(ρ + α)", reset.near(exact))
    notes.figures("ρ = 4, t = 1: {mean:.3f}, exactly {exact:.3f}", mean=reset.mean[-1], exact=exact[-1])
    curves = [Curve("simulated", times, reset.mean, "dots"), Curve("exact", times, exact, "theory")]
    notes.plot("Resets at the Poisson rate 4", "Time", "Retention", curves)


EXPERIMENTS: Experiments = (
    three_firings,
    timing_of_practice,
    random_firing,
    poisson_thresholds,
    poisson_with_a_ceiling,
)
