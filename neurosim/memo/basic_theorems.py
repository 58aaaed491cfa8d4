"""Section 4: forgetting is not instantaneous, and it is unavoidable."""

from collections.abc import Mapping

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.memo import bench
from neurosim.memo.bench import GRID, SCALED, W_ONLY, last, read, simulate, three_layers, two_sigmoids
from neurosim.memo.findings import Curve, Experiments, Plot, Report, our_claim, should_hold, stretched

MOMENTS = np.array([1e-4, 1e-3, 1e-2, 1e-1])
ZERO = np.zeros_like(GRID)
"""With this for its target, a network's `max_error` is its sup norm."""


def vanishes(changes: Array) -> bool:
    """Whether changes at the `MOMENTS` shrink about as fast as the moments do."""
    return bool((changes[:-1] < changes[1:] / 5).all())


def theorem_4_1() -> Report:
    smooth = simulate(three_layers("tanh"), GRID, MOMENTS, SCALED, metrics=["max_error"])
    changes = read(smooth, "max_error")
    yield should_hold(
        "Thm 4.1",
        "Forgetting is not instantaneous",
        vanishes(changes) and bench.passes(smooth, "Thm 4.1"),
        "three tanh layers change by {changes:.2g} in δt = 0.1, 0.01, 0.001",
        changes=changes[:0:-1],
    )
    step = bench.shallow(1, 1, -1, "step")
    jumps = read(simulate(step, GRID, MOMENTS, W_ONLY, metrics=["max_error"]), "max_error")
    yield stretched(
        "Thm 4.1",
        "The same for the step of Eq. 137, when w decays",
        vanishes(jumps),
        "it changes by {jump} in δt = 0.0001",
        jump=jumps[0],
    )
    curves = [Curve("three tanh layers", MOMENTS, changes), Curve("a step whose w decays", MOMENTS, jumps)]
    yield Plot("Theorem 4.1", "δt", "Largest change of the output", curves, log="xy")


def theorem_4_2() -> Report:
    times = np.linspace(0, 20, 41)
    cases: dict[str, Mapping[str, object]] = {
        "a decays": SCALED,
        "only w decays": W_ONLY,
        "one neuron is hard-wired": SCALED | {"hardwired": 0.5},
    }
    sizes = {
        name: read(simulate(two_sigmoids(), GRID, times, forgetting, y=ZERO, metrics=["max_error"]), "max_error")
        for name, forgetting in cases.items()
    }
    deep = simulate(three_layers("tanh"), GRID, times, SCALED, y=ZERO, metrics=["max_error", "output"])
    before, after = read(deep, "max_error")[[0, -1]]
    yield should_hold(
        "Thm 4.2",
        "Forgetting is unavoidable: the output tends to 0",
        max(after, sizes["a decays"][-1]) < 1e-6 < before and bench.passes(deep, "Thm 4.2"),
        "at t = 20, the sup norm is {shallow:.2g} for two sigmoids and {deep:.2g} for three tanh layers",
        shallow=sizes["a decays"][-1],
        deep=after,
    )
    limit = sizes["only w decays"][-1]
    yield stretched(
        "Thm 4.2",
        "The same when only w decays, as in Thm 5.2",
        limit < 1e-6,
        "the two sigmoids tend to Σ aσ(b) = {limit}",
        limit=limit,
    )
    limit = last(simulate(two_sigmoids(), [0.5], 20, cases["one neuron is hard-wired"]))
    yield stretched(
        "Thm 4.2",
        "The same with a hard-wired neuron",
        abs(limit) < 1e-6,
        "at x = 0.5 they tend to {limit}",
        limit=limit,
    )
    curves = [Curve(name, times[:17], size[:17]) for name, size in sizes.items()]
    yield Plot("Theorem 4.2, for two sigmoids", "Time", "Sup norm of the output", curves)


def extinction() -> Report:
    times = np.linspace(0, 20, 81)
    gone = bench.runs(simulate(bench.equal_units(10), [1], times, metrics=["retained"]), "retained") == 0
    lifetimes = np.trapezoid(~gone * 1.0, times)
    exact = (1 / np.arange(1, 11)).sum()
    yield our_claim(
        "Thm 4.2",
        "With random losses, all N neurons are gone after τ(1 + 1/2 + … + 1/N) on average",
        bench.averages(lifetimes, exact),
        "N = 10: {mean:.2f}, exactly {exact:.2f}; {gone:.0%} of runs by t = 3",
        mean=lifetimes.mean(),
        exact=exact,
        gone=gone[:, times == 3].mean(),
    )
    times, share = times[:33], gone.mean(0)[:33]
    curves = [
        Curve("simulated", times, share, "dots"),
        Curve("(1 − φ)¹⁰", times, (1 - bench.phi(times)) ** 10, "theory"),
    ]
    yield Plot("Ten neurons die out in finite time", "Time", "Share of runs with none left", curves)


EXPERIMENTS: Experiments = (theorem_4_1, theorem_4_2, extinction)
