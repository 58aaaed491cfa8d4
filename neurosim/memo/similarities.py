"""Section 8: the ten similarities between forgetting networks and human memory."""

from collections.abc import Mapping

import numpy as np

import neurosim as ns
from neurosim.compiled.vectors import Array
from neurosim.memo import bench
from neurosim.memo.bench import COMPENSATED, EQUATION_15, GRID, SCALED, equal, equal_units, last, phi, read, simulate
from neurosim.memo.findings import Curve, Experiments, Plot, Report, in_passing, should_hold, stretched

TIMES = np.linspace(0, 5, 101)


def gradual() -> Report:
    grids = [np.linspace(0, 3, 3 * steps + 1) for steps in (10, 100, 1000)]
    scaled, random = (
        [read(simulate(equal_units(10), [1], times, forgetting, replicates=1)) for times in grids]
        for forgetting in (SCALED, {})
    )
    smooth, jumps = (np.array([np.abs(np.diff(path)).max() for path in paths]) for paths in (scaled, random))
    yield should_hold(
        "(1)",
        "Forgetting is gradual",
        smooth[-1] < smooth[0] / 50,
        "the largest drop in δt = 0.1, 0.01, 0.001 is {drops:.2g}",
        drops=smooth,
    )
    yield stretched(
        "(1)",
        "The same for one run with random losses",
        jumps[-1] < jumps[0] / 50,
        "of ten equal neurons, {drops:.2g}",
        drops=jumps,
    )
    curves = [Curve("deterministic", grids[1], scaled[1]), Curve("one random run", grids[1], random[1], "steps")]
    yield Plot("(1) Gradual, but not in one run", "Time", "Output of ten equal neurons", curves)


def unavoidable() -> Report:
    before, after = read(simulate(equal_units(10), [1], [0, 20], SCALED))
    yield should_hold(
        "(2)", "It is unavoidable", after < 1e-6 * before, "{kept:.2g} is left at t = 20", kept=after / before
    )


def reinforced() -> Report:
    schedules = {f"f = {count}": {"times": [0] * count} for count in (1, 3)}
    practised = simulate(equal_units(1), [1], TIMES, SCALED, reinforcement=EQUATION_15, schedules=schedules)
    paths = {"f = 0": read(simulate(equal_units(1), [1], TIMES, SCALED))}
    paths |= {name: read(practised, schedule=name) for name in schedules}
    half_lives = [bench.crossing(TIMES, np.log(2 * path)) for path in paths.values()]
    yield should_hold(
        "(3)",
        "Reinforcement delays it: the half-life is (ln 2 + βf)/α",
        equal(half_lives, (np.log(2) + bench.BETA * np.array([0, 1, 3])) / bench.ALPHA),
        "{half_lives:.3f} after 0, 1, 3 firings",
        half_lives=half_lives,
    )
    yield Plot("(3) Early firings delay it", "Time", "Retention", [Curve(f, TIMES, path) for f, path in paths.items()])


def width() -> Report:
    sizes = (10, 100, 1000)
    results = [simulate(equal_units(size), [1], 1, replicates=2000) for size in sizes]
    yield should_hold(
        "(4)",
        "More neurons do not raise the mean retention",
        all(bench.near(result, phi(1)) for result in results),
        "N = 10, 100, 1000 keep {means:.3f} at t = 1, with spreads of {spreads:.3f}",
        means=[last(result) for result in results],
        spreads=[last(result, figure="sd") for result in results],
    )
    paths = {}
    for size in (1, 10, 100):
        vesicles = {"kind": "vesicles", "inputs": 5, "width": size} | ({"combine": "any"} if size > 1 else {})
        paths[size] = read(simulate(vesicles, None, TIMES, metrics=["recall"], replicates=10_000), "recall")
    half_lives = [bench.crossing(TIMES, path - 0.5) for path in paths.values()]
    yield stretched(
        "(4)",
        "The same for the OR of N vesicles",
        equal(half_lives, half_lives[0], 0.1),
        "N = 1, 10, 100 have half-lives of {half_lives:.2f}",
        half_lives=half_lives,
    )
    curves = [Curve(f"N = {size}", TIMES, path) for size, path in paths.items()]
    yield Plot("(4) Width does help an OR of vesicles", "Time", "Recall", curves)


def signals(stability: list[float]) -> Array:
    """The share of its signal that each of three ReLU layers passes on, when φ = 0.8 in those that forget."""
    forgetting = COMPENSATED | {"stability": stability}
    before, after = bench.read_by(simulate(bench.three_layers(), GRID, bench.when([1, 0.8]), forgetting, by="layer"))
    return np.asarray(after / before)


def features_and_concepts() -> Report:
    only_first, all_alike = signals([1, np.inf, np.inf]), signals([1, 1, 1])
    yield should_hold(
        "(5)",
        "Lost features propagate to concepts",
        equal(only_first, 0.8**2),
        "with φ = 0.8 in the first only, three layers keep {kept}",
        kept=only_first,
    )
    yield should_hold(
        "(6)",
        "Concepts go before features",
        equal(all_alike, 0.8 ** (2 * np.arange(1, 4))),
        "with φ = 0.8 in all, they keep {kept:.3f}",
        kept=all_alike,
    )
    narrow, wide = (
        bench.runs(simulate(equal_units(size), [1], bench.when([0.8, 0.3]), metrics=["retained"]), "retained") <= 0.5
        for size in (2, 64)
    )
    yield in_passing(
        "(6)",
        "The reason is that a narrow layer is likelier to lose half its neurons",
        (narrow.mean(0) > wide.mean(0)).all(),
        "widths 2, 64 do so in {early:.0%} of runs at φ = 0.8, but {late:.0%} at φ = 0.3",
        early=[narrow[:, 0].mean(), wide[:, 0].mean()],
        late=[narrow[:, 1].mean(), wide[:, 1].mean()],
    )


def sine(frequency: float) -> ns.Network:
    """ReLUs that join up points of sin(ωx) on [-1, 1]."""
    knots = np.linspace(-1, 1, 201)
    values = np.sin(frequency * knots)
    bends = np.diff(np.diff(values) / np.diff(knots), prepend=0)
    return bench.shallow([values[0], *bends], [0, *np.ones_like(bends)], [1, *-knots[:-1]])


def fine_detail() -> Report:
    frequencies = np.arange(1, 9)

    def relative_error(frequency: float, forgetting: Mapping[str, object]) -> float:
        result = simulate(sine(frequency), GRID, bench.when(0.9), forgetting, metrics=["error"])
        return last(result, "error") / float(np.sqrt(np.mean(np.sin(frequency * GRID) ** 2)))

    w_only, a_only = (
        np.array([relative_error(frequency, forgetting) for frequency in frequencies.tolist()])
        for forgetting in (bench.W_ONLY, SCALED)
    )
    yield should_hold(
        "(7)",
        "High frequencies go first, roughly, when only w decays",
        w_only[-1] > 2 * w_only[0],
        "at φ = 0.9, sin(ωx) is off by {errors:.2f} of itself for ω = 1, 2, 8",
        errors=w_only[[0, 1, -1]],
    )
    yield stretched(
        "(7)", "The same when a decays", a_only[-1] > 2 * a_only[0], "{errors:.2f}", errors=a_only[[0, 1, -1]]
    )
    curves = [Curve("w decays", frequencies, w_only), Curve("a decays", frequencies, a_only)]
    yield Plot("(7) Fine detail, at φ = 0.9", "Frequency ω", "Relative error on sin(ωx)", curves)


def two_sides(network: ns.Network) -> Array:
    """The share of the output that is kept at x = 0.5, which is shown four times, and at x = −0.5."""
    result = simulate(
        network,
        [0.5, -0.5],
        [0, 2],
        SCALED,
        item=["shown", "not shown"],
        by="item",
        reinforcement=EQUATION_15,
        schedules={"one side": {"times": [0.5, 1, 1.5, 2], "items": ["shown"]}},
    )
    before, after = bench.read_by(result)
    return np.asarray(after / before)


def local() -> Report:
    apart, shared = two_sides(bench.shallow(1, [1, -1])), two_sides(bench.shallow(1, [1, -1, 1], [0, 0, 1]))
    yield should_hold(
        "(8)",
        "Only what is not reinforced is lost",
        equal(apart, phi([0, 2])),
        "at t = 2, the two sides of r(x) + r(−x) keep {kept:.3f}",
        kept=apart,
    )
    yield stretched(
        "(8)",
        "The same when a neuron serves both sides",
        equal(shared, phi([0, 2])),
        "with r(x + 1) added, {kept:.3f}",
        kept=shared,
    )


def speed() -> Report:
    alike, mixed = (read(simulate(equal_units(2), [1], TIMES, SCALED | {"stability": tau})) for tau in (1, [1, 10]))
    steady, drifting = (-np.diff(np.log(path)) / np.diff(TIMES) for path in (alike, mixed))
    yield should_hold(
        "(9)",
        "It goes at Ebbinghaus's speed, which is put in and not derived",
        equal(steady, bench.ALPHA),
        "the rate is {rates:.2f} at t = 0, 5",
        rates=steady[[0, -1]],
    )
    yield stretched(
        "(9)",
        "The same with τ = 1 in one neuron and 10 in another",
        equal(drifting, drifting[0], 0.01),
        "the rate drifts: {rates:.2f}, and {kept:.3f} is left",
        rates=drifting[[0, -1]],
        kept=mixed[-1],
    )
    curves = [Curve("τ = 1", TIMES, alike), Curve("τ = 1 and 10", TIMES, mixed)]
    yield Plot("(9) Mixed speeds are not exponential", "Time", "Retention", curves, log="y")


def hardwired() -> Report:
    path = read(simulate(equal_units(10), [1], [*TIMES, 20], SCALED | {"hardwired": 0.3}))
    yield should_hold(
        "(10)",
        "Hard-wired knowledge is never lost",
        equal(path, 0.3 + 0.7 * phi([*TIMES, 20])),
        "with 3 of 10 neurons fixed, {kept:.3f} is left at t = 2, 20",
        kept=path[[40, -1]],
    )
    curves = [Curve("3 of 10 fixed", TIMES, path[:-1]), Curve("none fixed", TIMES, phi(TIMES), "theory")]
    yield Plot("(10) Hard-wiring leaves a floor", "Time", "Retention", curves)


EXPERIMENTS: Experiments = (
    gradual,
    unavoidable,
    reinforced,
    width,
    features_and_concepts,
    fine_detail,
    local,
    speed,
    hardwired,
)
