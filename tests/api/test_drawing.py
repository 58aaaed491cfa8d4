"""Networks drawn with each vertex coloured by its retention."""

import io

import networkx as nx
import numpy as np
import pytest

import neurosim as ns
from neurosim.reports.plots import new_axes
from tests.support.builders import traces
from tests.support.tangled_graph import masks_of, scenario, tangle


def colours(source, *arguments, **keys):
    """The value that colours each vertex, by the name that is written beside it."""
    axes = ns.draw(source, *arguments, ax=new_axes(managed=False), **keys)
    names = {text.xy: text.get_text() for text in axes.texts if hasattr(text, "xy")}
    dots = axes.collections[-1]
    return {names[tuple(place)]: value for place, value in zip(dots.get_offsets(), dots.get_array(), strict=True)}


def test_a_simulation_is_drawn_as_it_stands():
    simulation = ns.Simulation(scenario(tangle())).run(5)
    assert colours(simulation) == {name: mask.mean() for name, mask in masks_of(simulation).items()}


@pytest.mark.parametrize(
    "tested",
    [
        scenario(tangle()),
        scenario(tangle(), {"forgetting.mode": "independent"}),
        scenario(tangle(), {"forgetting.mode": "deterministic"}),
        scenario(tangle(), {"forgetting.mode": "deterministic", "schedules.plan": {"kind": "poisson", "rate": 0.5}}),
        traces({"schedules.plan": {"kind": "poisson", "rate": 0.5}}),
    ],
)
def test_a_result_is_the_mean_of_its_own_replicates_at_any_time(tested):
    live = [masks_of(ns.Simulation(tested, replicate).run(6.5)) for replicate in range(3)]
    expected = {str(name): np.mean([masks[name] for masks in live]) for name in live[0]}
    assert colours(ns.run(tested, replicates=3), 6.5) == pytest.approx(expected)


def test_exact_retention_is_what_the_replicates_estimate():
    result = ns.run(scenario(tangle()), replicates=2000)
    early = colours(result, "36 hours", exact=True)
    assert (early["left"], early["join"]) == pytest.approx((np.exp(-1.5 / 9), np.exp(-1.5 / 5)))
    assert colours(result) == pytest.approx(colours(result, exact=True), abs=0.03)


def test_names_stay_text():
    tested = scenario(nx.relabel_nodes(tangle(), {"top": "$\\frac$"}), {"title": "$\\oops$"})
    axes = ns.draw(ns.Simulation(tested), ax=new_axes(managed=False))
    axes.figure.savefig(io.BytesIO(), dpi=20)
    assert "$\\frac$" in [text.get_text() for text in axes.texts]


def test_bad_input_is_refused():
    tested = scenario(tangle(), {"reinforcement.practice": "recall"})
    result = ns.run(tested)
    for source, keys, message in [
        (result, {"time": 99}, "past the run's last probe"),
        (result, {"schedule": "plann"}, "Did you mean 'plan'"),
        (result, {"exact": True}, "no exact retention"),
        (ns.Simulation(tested), {"time": 1}, "as it stands"),
        (ns.run("vesicles", replicates=1), {}, "Vesicles have no retention"),
        (tested, {}, "Draw a Simulation"),
    ]:
        with pytest.raises(ns.InputError, match=message):
            ns.draw(source, **keys)
