"""Section 8.3: synaptic vesicles, which fire when half of their n inputs are on."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

import neurosim as ns
from neurosim.compiled.vectors import Array
from neurosim.memo import bench
from neurosim.memo.bench import averages, last, margin, near, read, when
from neurosim.memo.findings import Curve, Experiments, Plot, Report, as_printed, our_claim, should_hold, stretched

CHANCES = np.linspace(0.98, 0.02, 49)
WIDE = {"width": 10_000}


def probe(chances: ArrayLike, replicates: int = 200_000, **keys: object) -> ns.Result:
    """Read vesicles at the times when their inputs are on with these chances, from the largest down."""
    network = {"kind": "vesicles", **keys}
    return bench.simulate(network, None, when(chances), metrics=["recall"], replicates=replicates)


def equation_139(inputs: int, p: Array | float) -> Array:
    return np.asarray(binom.sf(np.ceil(inputs / 2) - 1, inputs, p))


def equation_138() -> Report:
    inputs, width, counts = 3, 2, np.arange(4)
    result = probe(0.4, inputs=inputs, width=width)
    firing = np.rint(width * bench.runs(result, "recall")) == counts
    printed, mended = np.asarray(binom.pmf(counts, [[inputs], [width]], equation_139(inputs, 0.4)))
    yield as_printed(
        "Eq. 138",
        "Of N vesicles with n inputs each, Bin(n, p̃) fire",
        averages(firing, printed),
        "n = 3, N = 2, p = 0.4: none fires in {none:.3f} of runs, not {printed:.3f}",
        none=firing[:, 0].mean(),
        printed=printed[0],
    )
    yield our_claim(
        "Eq. 138",
        "Mended: Bin(N, p̃) fire, with the p̃ of Eq. 139",
        averages(firing, mended) and bench.passes(result, "Eq. 138"),
        "0, 1, 2 fire in {shares:.3f} of runs; exactly {exact:.3f}",
        shares=firing.mean(0)[:3],
        exact=mended[:3],
    )
    either, exact = probe(0.4, inputs=inputs, width=width, combine="any"), 1 - mended[0]
    yield should_hold(
        "§8.3",
        "The OR of N vesicles fires with the chance 1 − (1 − p̃)ᴺ",
        near(either, exact, "recall"),
        "{share:.3f}, exactly {exact:.3f}",
        share=last(either, "recall"),
        exact=exact,
    )


def tipping_point() -> Report:
    results = {inputs: probe(CHANCES, 200, inputs=inputs, **WIDE) for inputs in (5, 4, 10)}
    gains = {inputs: read(result, "recall") - CHANCES for inputs, result in results.items()}
    yield as_printed(
        "§8.3",
        "A vesicle tips at 1/2: below it, p̃ < p",
        all((gains[n] < margin(result, "recall"))[CHANCES < 0.5].all() for n, result in results.items()),
        "n = 4 lifts p = 0.4 to {lifted:.3f}",
        lifted=read(results[4], "recall")[np.isclose(CHANCES, 0.4)].item(),
    )
    found = [bench.crossing(CHANCES, gain) for gain in gains.values()]
    exact = [ns.Vesicles(inputs=inputs).tipping_point or np.nan for inputs in gains]
    yield our_claim(
        "§8.3",
        "Mended: it tips at 1/2 for odd n, and lower for even n, whose ties fire",
        bench.equal(found, exact, 0.02),
        "n = 5, 4, 10 tip at {found:.3f}; exactly {exact:.3f}",
        found=found,
        exact=exact,
    )
    curves = [Curve(f"n = {inputs}", CHANCES, gain + CHANCES) for inputs, gain in gains.items()]
    curves.append(Curve("p̃ = p", CHANCES, CHANCES, "theory"))
    yield Plot("A vesicle tips where it meets the diagonal", "Chance p that an input is on", "Share that fire", curves)


def layers() -> Report:
    first, second = (probe(0.4, inputs=3, depth=depth) for depth in (1, 2))
    one, two = last(first, "recall"), last(second, "recall")
    chance = (margin(first, "recall") + margin(second, "recall")).item()
    yield as_printed(
        "§8.3",
        "From layer to layer, pₗ = pₗ₋₁",
        abs(one - two) <= chance,
        "n = 3, p = 0.4: the first layer fires at {first:.3f} and the second at {second:.3f}",
        first=one,
        second=two,
    )
    exact = equation_139(3, equation_139(3, 0.4))
    yield our_claim(
        "§8.3",
        "Mended: pₗ = p̃(pₗ₋₁), on a tree",
        near(second, exact, "recall") and bench.passes(second, "Eq. 138"),
        "{second:.3f}, exactly {exact:.3f}",
        second=two,
        exact=exact,
    )
    shared = probe(0.4, inputs=3, depth=2, wiring="sampled")
    yield stretched(
        "§8.3",
        "The same when the inputs of a vesicle share their source",
        near(shared, exact, "recall"),
        "they all agree, so it stays at {shared:.3f}",
        shared=last(shared, "recall"),
    )
    curves = [
        Curve(f"depth {depth}", CHANCES, read(probe(CHANCES, 20, inputs=3, depth=depth, **WIDE), "recall"))
        for depth in (1, 2, 4, 8)
    ]
    yield Plot("Depth makes a cliff (n = 3)", "Chance p that an input is on", "Share of the top that fire", curves)


EXPERIMENTS: Experiments = (equation_138, tipping_point, layers)
