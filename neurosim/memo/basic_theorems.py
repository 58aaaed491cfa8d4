"""Section 4: forgetting is not instantaneous, and it is unavoidable."""

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.memo import bench
from neurosim.memo.bench import GRID, SCALED, W_ONLY, Run, max_error, three_layers, two_sigmoids
from neurosim.memo.notes import Curve, Experiments, Notes

MOMENTS = np.array([1e-4, 1e-3, 1e-2, 1e-1])
ZERO = np.zeros_like(GRID)
"""With this for its target, a network's `max_error` is its sup norm."""


def vanishes(changes: Array) -> bool:
    """Whether changes at the `MOMENTS` shrink about as fast as the moments do."""
    return bool((changes[:-1] < changes[1:] / 5).all())


def theorem_4_1(notes: Notes) -> None:
    notes.about("Thm 4.1")
    smooth = max_error(three_layers("tanh"), GRID, MOMENTS)
    notes.should_hold("Forgetting is not instantaneous", vanishes(smooth.mean) and smooth.passes("Thm 4.1"))
    notes.figures("three tanh layers change by {changes:.2g} in δt = 0.1, 0.01, 0.001", changes=smooth.mean[:0:-1])
    jumps = max_error(bench.shallow(1, 1, -1, "step"), GRID, MOMENTS, W_ONLY).mean
    notes.stretched("The same for the step of Eq. 137, when w decays", vanishes(jumps))
    notes.figures("it changes by {jump} in δt = 0.0001", jump=jumps[0])
    curves = [Curve("three tanh layers", MOMENTS, smooth.mean), Curve("a step whose w decays", MOMENTS, jumps)]
    notes.plot("Theorem 4.1", "δt", "Largest change of the output", curves, log="xy")


def theorem_4_2(notes: Notes) -> None:
    notes.about("Thm 4.2")
    times, hardwired = np.linspace(0, 20, 41), SCALED | {"hardwired": 0.5}
    cases: dict[str, bench.Keys] = {"a decays": SCALED, "only w decays": W_ONLY, "one neuron is hard-wired": hardwired}
    sizes = {name: max_error(two_sigmoids(), GRID, times, case, y=ZERO).mean for name, case in cases.items()}
    layers = Run(three_layers("tanh"), GRID, times, SCALED, y=ZERO, metrics=["max_error", "output"])
    shallow, deep, limit = sizes["a decays"][-1], layers.mean[-1], sizes["only w decays"][-1]
    faded = max(deep, shallow) < 1e-6 < layers.mean[0]
    notes.should_hold("Forgetting is unavoidable: the output tends to 0", faded and layers.passes("Thm 4.2"))
    text = "at t = 20, the sup norm is {shallow:.2g} for two sigmoids and {deep:.2g} for three tanh layers"
    notes.figures(text, shallow=shallow, deep=deep)
    notes.stretched("The same when only w decays, as in Thm 5.2", limit < 1e-6)
    notes.figures("the two sigmoids tend to Σ aσ(b) = {limit}", limit=limit)
    limit = Run(two_sigmoids(), [0.5], 20, hardwired).mean.item()
    notes.stretched("The same with a hard-wired neuron", abs(limit) < 1e-6)
    notes.figures("at x = 0.5 they tend to {limit}", limit=limit)
    curves = [Curve(name, times[:17], size[:17]) for name, size in sizes.items()]
    notes.plot("Theorem 4.2, for two sigmoids", "Time", "Sup norm of the output", curves)


def extinction(notes: Notes) -> None:
    notes.about("Thm 4.2")
    times = np.linspace(0, 20, 81)
    gone = Run(bench.equal_units(10), [1], times, metrics="retained").trajectories() == 0
    lifetimes, exact = np.trapezoid(~gone * 1.0, times), (1 / np.arange(1, 11)).sum()
    agrees = bench.averages(lifetimes, exact)
    notes.ours("With random losses, all N neurons are gone after τ(1 + 1/2 + … + 1/N) on average", agrees)
    text = "N = 10: {mean:.2f}, exactly {exact:.2f}; {gone:.0%} of runs by t = 3"
    notes.figures(text, mean=lifetimes.mean(), exact=exact, gone=gone[:, times == 3].mean())
    times, share = times[:33], gone.mean(0)[:33]
    curves = [
        Curve("simulated", times, share, "dots"),
        Curve("(1 − φ)¹⁰", times, (1 - bench.phi(times)) ** 10, "theory"),
    ]
    notes.plot("Ten neurons die out in finite time", "Time", "Share of runs with none left", curves)


EXPERIMENTS: Experiments = (theorem_4_1, theorem_4_2, extinction)
