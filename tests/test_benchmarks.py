"""The benchmarks still run, and their rival still agrees with us. Nothing is timed."""

import pytest

import neurosim as ns
from benchmarks import fits, plain
from benchmarks.cases import CASES
from benchmarks.timing import agrees


@pytest.mark.parametrize("name", [name for name in CASES if name.endswith(" small")])
def test_plain_numpy_gives_our_means(name):
    summary = ns.run(scenario := CASES[name]()).summary.sort_values("time", kind="stable")
    assert all(agrees(summary[summary["metric"] == metric], own) for metric, own in plain.simulate(scenario).items())


def test_the_log_that_is_fitted_has_its_size(tmp_path):
    assert len(ns.read_reviews(fits.write_csv(400, tmp_path))) == 400
