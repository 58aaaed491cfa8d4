"""The bundled scenarios that put a passage of the paper to the test."""

import numpy as np
from numpy.testing import assert_allclose

import neurosim as ns
from tests.support.builders import assert_mean, figures, paths


def test_eq_128_holds_on_the_bowl_and_needs_its_masked_biases():
    result = ns.run("bowl")
    verdicts = result.checks[result.checks["claim"].str.startswith("Eq. 128")]["verdict"]
    assert verdicts.tolist() == ["holds", "holds"]
    assert figures(result, "error")[0] < 0.005
    times = np.arange(0, 61, 5)
    bound = figures(result, "output")[0] * 0.5 ** (times / 30 + times / 90)
    assert (figures(result, "output", "ci_low") > bound)[1:].all()
    unmasked = ns.run(ns.load("bowl", {"forgetting.compensate_bias": False}), replicates=1000)
    assert (figures(unmasked, "output", "ci_high") < bound)[1:].all()


def test_consolidation_slows_forgetting_from_its_onset_and_a_faster_pace_speeds_it():
    scenario, times = ns.load("consolidation", {"forgetting.mode": "deterministic"}), np.arange(0, 61, 2)
    for pace in (0.1, 1, 4):
        found = figures(ns.run(scenario.cell({"parameters.pace": pace})), "retained")
        assert_allclose(found[:4], np.exp(-times[:4] / 14))
        assert_allclose(found[4:], np.exp(-0.5 - pace * (times[4:] - 7) / 14))
    random = ns.run(ns.load("consolidation").cell({"parameters.pace": 4}), replicates=200)
    assert_mean(paths(random, "retained"), found, found * (1 - found) / 160)
