"""Section 8.3: synaptic vesicles, which fire when half of their n inputs are on."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

import neurosim as ns
from neurosim.compiled.vectors import Array
from neurosim.memo.bench import Run, averages, crossing, equal, when
from neurosim.memo.notes import Curve, Experiments, Notes

CHANCES = np.linspace(0.98, 0.02, 49)
WIDE = 10_000


def probe(chances: ArrayLike, replicates: int = 200_000, **keys: object) -> Run:
    """Read vesicles at the times when their inputs are on with these chances, from the largest down."""
    return Run({"kind": "vesicles", **keys}, None, when(chances), metrics="recall", replicates=replicates)


def equation_139(inputs: int, p: Array | float) -> Array:
    return np.asarray(binom.sf(np.ceil(inputs / 2) - 1, inputs, p))


def equation_138(notes: Notes) -> None:
    notes.about("Eq. 138")
    inputs, width, counts = 3, 2, np.arange(4)
    run = probe(0.4, inputs=inputs, width=width)
    firing = np.rint(width * run.trajectories()) == counts
    printed, mended = np.asarray(binom.pmf(counts, [[inputs], [width]], equation_139(inputs, 0.4)))
    notes.as_printed("Of N vesicles with n inputs each, Bin(n, p̃) fire", averages(firing, printed))
    text = "n = 3, N = 2, p = 0.4: none fires in {none:.3f} of runs, not {printed:.3f}"
    notes.figures(text, none=firing[:, 0].mean(), printed=printed[0])
    notes.ours("Mended: Bin(N, p̃) fire, with the p̃ of Eq. 139", averages(firing, mended) and run.passes("Eq. 138"))
    notes.figures(
        "0, 1, 2 fire in {shares:.3f} of runs; exactly {exact:.3f}", shares=firing.mean(0)[:3], exact=mended[:3]
    )

    notes.about("§8.3")
    either, exact = probe(0.4, inputs=inputs, width=width, combine="any"), 1 - mended[0]
    notes.should_hold("The OR of N vesicles fires with the chance 1 − (1 − p̃)ᴺ", either.near(exact))
    notes.figures("{share:.3f}, exactly {exact:.3f}", share=either.mean.item(), exact=exact)


def tipping_point(notes: Notes) -> None:
    notes.about("§8.3")
    runs = {inputs: probe(CHANCES, 200, inputs=inputs, width=WIDE) for inputs in (5, 4, 10)}
    falls = all((run.mean - CHANCES < run.margin)[CHANCES < 0.5].all() for run in runs.values())
    notes.as_printed("A vesicle tips at 1/2: below it, p̃ < p", falls)
    notes.figures("n = 4 lifts p = 0.4 to {lifted:.3f}", lifted=runs[4].mean[np.isclose(CHANCES, 0.4)].item())
    found = [crossing(CHANCES, run.mean - CHANCES) for run in runs.values()]
    exact = [ns.Vesicles(inputs=inputs).tipping_point or np.nan for inputs in runs]
    notes.ours("Mended: it tips at 1/2 for odd n, and lower for even n, whose ties fire", equal(found, exact, 0.02))
    notes.figures("n = 5, 4, 10 tip at {found:.3f}; exactly {exact:.3f}", found=found, exact=exact)
    curves = [Curve(f"n = {inputs}", CHANCES, run.mean) for inputs, run in runs.items()]
    curves.append(Curve("p̃ = p", CHANCES, CHANCES, "theory"))
    notes.plot("A vesicle tips where it meets the diagonal", "Chance p that an input is on", "Share that fire", curves)


def layers(notes: Notes) -> None:
    notes.about("§8.3")
    one, two = (probe(0.4, inputs=3, depth=depth) for depth in (1, 2))
    first, second, exact = one.mean.item(), two.mean.item(), equation_139(3, equation_139(3, 0.4))
    notes.as_printed("From layer to layer, pₗ = pₗ₋₁", abs(first - second) <= (one.margin + two.margin).item())
    text = "n = 3, p = 0.4: the first layer fires at {first:.3f} and the second at {second:.3f}"
    notes.figures(text, first=first, second=second)
    notes.ours("Mended: pₗ = p̃(pₗ₋₁), on a tree", two.near(exact) and two.passes("Eq. 138"))
    notes.figures("{second:.3f}, exactly {exact:.3f}", second=second, exact=exact)
    shared = probe(0.4, inputs=3, depth=2, wiring="sampled")
    notes.stretched("The same when the inputs of a vesicle share their source", shared.near(exact))
    notes.figures("they all agree, so it stays at {shared:.3f}", shared=shared.mean.item())
    runs = {depth: probe(CHANCES, 20, inputs=3, depth=depth, width=WIDE) for depth in (1, 2, 4, 8)}
    curves = [Curve(f"depth {depth}", CHANCES, run.mean) for depth, run in runs.items()]
    notes.plot("Depth makes a cliff (n = 3)", "Chance p that an input is on", "Share of the top that fire", curves)


EXPERIMENTS: Experiments = (equation_138, tipping_point, layers)
