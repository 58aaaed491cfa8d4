"""Section 8: the ten similarities between forgetting networks and human memory."""

import numpy as np

import neurosim as ns
from neurosim.compiled.vectors import Array
from neurosim.memo import bench
from neurosim.memo.bench import EQUATION_15, GRID, SCALED, Run, equal, equal_units, phi, when
from neurosim.memo.notes import Curve, Experiments, Notes

TIMES = np.linspace(0, 5, 101)


def gradual(notes: Notes) -> None:
    notes.about("(1)")
    grids = [np.linspace(0, 3, 3 * steps + 1) for steps in (10, 100, 1000)]
    scaled = [Run(equal_units(10), [1], times, SCALED).mean for times in grids]
    random = [Run(equal_units(10), [1], times, replicates=1).mean for times in grids]
    smooth, jumps = ([np.abs(np.diff(path)).max() for path in paths] for paths in (scaled, random))
    notes.should_hold("Forgetting is gradual", smooth[-1] < smooth[0] / 50)
    notes.figures("the largest drop in δt = 0.1, 0.01, 0.001 is {drops:.2g}", drops=smooth)
    notes.stretched("The same for one run with random losses", jumps[-1] < jumps[0] / 50)
    notes.figures("of ten equal neurons, {drops:.2g}", drops=jumps)
    curves = [Curve("deterministic", grids[1], scaled[1]), Curve("one random run", grids[1], random[1], "steps")]
    notes.plot("(1) Gradual, but not in one run", "Time", "Output of ten equal neurons", curves)


def unavoidable(notes: Notes) -> None:
    notes.about("(2)")
    before, after = Run(equal_units(10), [1], [0, 20], SCALED).mean
    notes.should_hold("It is unavoidable", after < 1e-6 * before)
    notes.figures("{kept:.2g} is left at t = 20", kept=after / before)


def reinforced(notes: Notes) -> None:
    notes.about("(3)")
    firings = np.array([0, 1, 3])
    schedules = {f"f = {count}": {"times": [0] * count} for count in firings}
    run = Run(equal_units(1), [1], TIMES, SCALED, reinforcement=EQUATION_15, schedules=schedules)
    paths = dict(zip(schedules, np.split(run.mean, len(schedules)), strict=True))
    half_lives = [bench.crossing(TIMES, np.log(2 * path)) for path in paths.values()]
    exact = (np.log(2) + bench.BETA * firings) / bench.ALPHA
    notes.should_hold("Reinforcement delays it: the half-life is (ln 2 + βf)/α", equal(half_lives, exact))
    notes.figures("{half_lives:.3f} after 0, 1, 3 firings", half_lives=half_lives)
    notes.plot("(3) Early firings delay it", "Time", "Retention", [Curve(f, TIMES, path) for f, path in paths.items()])


def width(notes: Notes) -> None:
    notes.about("(4)")
    runs = [Run(equal_units(size), [1], 1, replicates=2000) for size in (10, 100, 1000)]
    notes.should_hold("More neurons do not raise the mean retention", all(run.near(phi(1)) for run in runs))
    text = "N = 10, 100, 1000 keep {means:.3f} at t = 1, with spreads of {spreads:.3f}"
    notes.figures(text, means=[run.mean.item() for run in runs], spreads=[run.sd.item() for run in runs])
    paths = {}
    for size in (1, 10, 100):
        vesicles = {"kind": "vesicles", "inputs": 5, "width": size} | ({"combine": "any"} if size > 1 else {})
        paths[size] = Run(vesicles, None, TIMES, metrics="recall", replicates=10_000).mean
    half_lives = [bench.crossing(TIMES, path - 0.5) for path in paths.values()]
    notes.stretched("The same for the OR of N vesicles", equal(half_lives, half_lives[0], 0.1))
    notes.figures("N = 1, 10, 100 have half-lives of {half_lives:.2f}", half_lives=half_lives)
    curves = [Curve(f"N = {size}", TIMES, path) for size, path in paths.items()]
    notes.plot("(4) Width does help an OR of vesicles", "Time", "Recall", curves)


def signals(stability: list[float]) -> Array:
    """The share of its signal that each of three ReLU layers passes on, when φ = 0.8 in those that forget."""
    forgetting = bench.COMPENSATED | {"stability": stability}
    before, after = Run(bench.three_layers(), GRID, when([1, 0.8]), forgetting, by="layer").mean_by("layer")
    return np.asarray(after / before)


def features_and_concepts(notes: Notes) -> None:
    only_first, all_alike = signals([1, np.inf, np.inf]), signals([1, 1, 1])
    notes.about("(5)")
    notes.should_hold("Lost features propagate to concepts", equal(only_first, 0.8**2))
    notes.figures("with φ = 0.8 in the first only, three layers keep {kept}", kept=only_first)

    notes.about("(6)")
    notes.should_hold("Concepts go before features", equal(all_alike, 0.8 ** (2 * np.arange(1, 4))))
    notes.figures("with φ = 0.8 in all, they keep {kept:.3f}", kept=all_alike)
    runs = (Run(equal_units(size), [1], when([0.8, 0.3]), metrics="retained") for size in (2, 64))
    narrow, wide = ((run.trajectories() <= 0.5).mean(0) for run in runs)
    notes.in_passing("The reason is that a narrow layer is likelier to lose half its neurons", (narrow > wide).all())
    text = "widths 2, 64 do so in {early:.0%} of runs at φ = 0.8, but {late:.0%} at φ = 0.3"
    notes.figures(text, early=[narrow[0], wide[0]], late=[narrow[1], wide[1]])


def error_on_sine(frequency: float, decays: str) -> float:
    """The relative error at φ = 0.9, of ReLUs that join up points of sin(ωx) on [-1, 1]."""
    knots = np.linspace(-1, 1, 201)
    values = np.sin(frequency * knots)
    bends = np.diff(np.diff(values) / np.diff(knots), prepend=0)
    network = bench.shallow([values[0], *bends], [0, *np.ones_like(bends)], [1, *-knots[:-1]])
    error = Run(network, GRID, when(0.9), SCALED | {"decays": [decays]}, metrics="error").mean.item()
    return float(error / np.sqrt(np.mean(np.sin(frequency * GRID) ** 2)))


def fine_detail(notes: Notes) -> None:
    notes.about("(7)")
    frequencies = range(1, 9)
    w_only, a_only = (np.array([error_on_sine(frequency, decays) for frequency in frequencies]) for decays in "wa")
    notes.should_hold("High frequencies go first, roughly, when only w decays", w_only[-1] > 2 * w_only[0])
    notes.figures("at φ = 0.9, sin(ωx) is off by {errors:.2f} of itself for ω = 1, 2, 8", errors=w_only[[0, 1, -1]])
    notes.stretched("The same when a decays", a_only[-1] > 2 * a_only[0])
    notes.figures("{errors:.2f}", errors=a_only[[0, 1, -1]])
    curves = [Curve("w decays", frequencies, w_only), Curve("a decays", frequencies, a_only)]
    notes.plot("(7) Fine detail, at φ = 0.9", "Frequency ω", "Relative error on sin(ωx)", curves)


def two_sides(network: ns.Network) -> Array:
    """The share of the output that is kept at x = 0.5, which is shown four times, and at x = −0.5."""
    schedules = {"one side": {"times": [0.5, 1, 1.5, 2], "items": ["shown"]}}
    keys = {"item": ["shown", "not shown"], "by": "item", "reinforcement": EQUATION_15, "schedules": schedules}
    before, after = Run(network, [0.5, -0.5], [0, 2], SCALED, **keys).mean_by("item")
    return np.asarray(after / before)


def local(notes: Notes) -> None:
    notes.about("(8)")
    apart, shared = two_sides(bench.shallow(1, [1, -1])), two_sides(bench.shallow(1, [1, -1, 1], [0, 0, 1]))
    notes.should_hold("Only what is not reinforced is lost", equal(apart, phi([0, 2])))
    notes.figures("at t = 2, the two sides of r(x) + r(−x) keep {kept:.3f}", kept=apart)
    notes.stretched("The same when a neuron serves both sides", equal(shared, phi([0, 2])))
    notes.figures("with r(x + 1) added, {kept:.3f}", kept=shared)


def speed(notes: Notes) -> None:
    notes.about("(9)")
    alike, mixed = (Run(equal_units(2), [1], TIMES, SCALED | {"stability": tau}).mean for tau in (1, [1, 10]))
    steady, drifting = (-np.diff(np.log(path)) / np.diff(TIMES) for path in (alike, mixed))
    notes.should_hold("It goes at Ebbinghaus's speed, which is put in and not derived", equal(steady, bench.ALPHA))
    notes.figures("the rate is {rates:.2f} at t = 0, 5", rates=steady[[0, -1]])
    notes.stretched("The same with τ = 1 in one neuron and 10 in another", equal(drifting, drifting[0], 0.01))
    notes.figures("the rate drifts: {rates:.2f}, and {kept:.3f} is left", rates=drifting[[0, -1]], kept=mixed[-1])
    curves = [Curve("τ = 1", TIMES, alike), Curve("τ = 1 and 10", TIMES, mixed)]
    notes.plot("(9) Mixed speeds are not exponential", "Time", "Retention", curves, log="y")


def hardwired(notes: Notes) -> None:
    notes.about("(10)")
    path = Run(equal_units(10), [1], [*TIMES, 20], SCALED | {"hardwired": 0.3}).mean
    notes.should_hold("Hard-wired knowledge is never lost", equal(path, 0.3 + 0.7 * phi([*TIMES, 20])))
    notes.figures("with 3 of 10 neurons fixed, {kept:.3f} is left at t = 2, 20", kept=path[[40, -1]])
    curves = [Curve("3 of 10 fixed", TIMES, path[:-1]), Curve("none fixed", TIMES, phi(TIMES), "theory")]
    notes.plot("(10) Hard-wiring leaves a floor", "Time", "Retention", curves)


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
