"""Sobolev norms, mollifiers, and the test of compositionality."""

import math

import numpy as np
import pytest

import neurosim as ns
from neurosim.construction.functions import TARGETS
from neurosim.theory.compositionality import compositionality
from neurosim.theory.sobolev import (
    STEP,
    difference,
    mollifier,
    mollifier_constant,
    mollify,
    multi_indices,
    sobolev_norm,
)


def of_columns(function):
    return lambda x: function(*x.T)


def test_the_norm_has_a_term_for_each_multi_index():
    for inputs, order in [(1, 0), (1, 4), (2, 3), (8, 2)]:
        indices = multi_indices(inputs, order)
        assert len(indices) == len(set(map(tuple, indices))) == math.comb(inputs + order, inputs)
        assert max(map(sum, indices)) == order


@pytest.mark.parametrize(
    ("function", "inputs", "order", "p", "expected"),
    [
        (TARGETS["cubic"], 1, 4, math.inf, 6 + 10 + 12 + 6),
        (TARGETS["sine"], 1, 3, math.inf, 1 + math.pi + math.pi**2 + math.pi**3),
        (TARGETS["sine"], 1, 2, 2, 1 + math.pi + math.pi**2),
        (TARGETS["abs"], 1, 1, 1, 1 + 2),
        (TARGETS["abs"], 1, 2, 2, math.inf),
        (TARGETS["crossed"], 4, 1, math.inf, 2 + 3 + 0 + 1 + 1),
        (of_columns(np.multiply), 2, 2, 1, 1 + 2 + 2 + 4),
        (of_columns(lambda u, v: np.maximum(u - v, 0.3)), 2, 2, math.inf, math.inf),
        (lambda x: 1e6 + 0 * x, 1, 4, math.inf, 1e6),
    ],
)
def test_sobolev_norms(function, inputs, order, p, expected):
    assert sobolev_norm(function, inputs, order, p) == pytest.approx(expected, rel=1e-3)


def test_the_mollifier_has_its_constant_and_integral_1():
    assert mollifier_constant(1) == pytest.approx(2.252283621044, abs=1e-12)
    line = np.linspace(-0.4, 0.4, 201)
    plane = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    assert mollifier(line, 0.3).sum() * 0.004 == pytest.approx(1)
    assert mollifier(plane, 0.3, inputs=2).sum() * 0.004**2 == pytest.approx(1)


def test_mollifying_does_what_lemma_3_2_says():
    x = np.linspace(-1, 1, 41)
    errors = [np.abs(mollify(np.abs, epsilon)(x) - np.abs(x)).max() for epsilon in (0.2, 0.1)]
    assert errors[0] < 0.2 and errors[1] == pytest.approx(errors[0] / 2)
    curvature = difference(mollify(np.abs, 0.5), x[:, None], [2], STEP)
    np.testing.assert_allclose(curvature, 2 * mollifier(x, 0.5), atol=0.01)
    smoothed = mollify(TARGETS["bump"], 0.25, inputs=2)([[1.1, 0], [1.25, 0]])
    assert smoothed[0] > 0 == smoothed[1]


def test_equation_13_rules_out_the_papers_counterexample():
    found = compositionality(TARGETS["crossed"])
    np.testing.assert_allclose(found.equation_13.residuals, -2, atol=1e-6)
    assert found.equation_13.violated and found.ruled_out


def test_the_stronger_test_catches_what_equation_13_misses():
    function = of_columns(lambda x1, x2, x3, x4: x1 * x3 + x2 * x4)
    found = compositionality(function, x=[0.1, 0.7, -0.3, 0.4])
    assert found.equation_13.residuals == pytest.approx([0], abs=1e-6) and not found.equation_13.violated
    assert found.gradients.residuals[0] == pytest.approx([0.7, -0.1, 0.4, 0.3]) and found.ruled_out
    assert not compositionality(function, pairs=[(0, 2), (1, 3)]).ruled_out


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e4)])
def test_the_verdict_does_not_depend_on_units(scale, offset):
    composed = of_columns(lambda x1, x2, x3, x4: offset + scale * (x1 * x2 + x3 * x4) ** 2)
    assert not compositionality(composed).ruled_out
    assert compositionality(composed, pairs=[(0, 2), (1, 3)]).ruled_out


def test_the_tree_function_and_a_tree_network_pass_for_their_own_pairs_only():
    network = ns.train("tree", "tree", examples=50, starts=1, steps=3)
    for function in (TARGETS["tree"], network.predict):
        assert not compositionality(function, 8, [(0, 1), (6, 7)]).ruled_out
        assert compositionality(function, 8, [(0, 4), (1, 5)]).ruled_out


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sobolev_norm(np.abs, 1, 9), "order = 9"),
        (lambda: sobolev_norm(np.abs, 1, 1, p=0.5), "p = 0.5"),
        (lambda: sobolev_norm(np.abs, 2, 1), "a number a point"),
        (lambda: mollify(np.abs, -1), "epsilon = -1"),
        (lambda: compositionality(np.sum, pairs=[(0, 1), (1, 2)]), "different columns"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ns.InputError, match=message):
        call()
