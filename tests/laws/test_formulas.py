"""What a formula may say, and that kernels compute it as NumPy does."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import neurosim as ns
from neurosim.compiled.expressions import Expression, compute, evaluate, kernel_constants, names_in
from neurosim.compiled.vectors import WIDTH, by_lane, load, padded, store
from neurosim.engine.plan import make_plan
from neurosim.laws.formulas import FUNCTIONS, parse
from tests.support.builders import refusal_of, traces

TEXTS = [
    *(f"{name}(x)" for name, count in FUNCTIONS.items() if count == 1),
    "x ** y", "minimum(x, y)", "maximum(x, y)", "clip(x, y, 2)", "where(x, y, 3)", "-x + y * k / (x - +y)",
    "(x < y) + 2 * (x <= y) + 4 * (x > y) + 8 * (x >= y) + 16 * (x == y) + 32 * (x != y)",
    "((x > 0) & (y > 0)) + 2 * ((x > 0) | (y > 0)) + 4 * ~(x > 0)",
]  # fmt: skip
VALUES = np.array([0, 1, -1, 2, -2, 3, 0.5, -0.5, 1e-5, 7.25, -7.25, 20, np.nan])
X, Y = (np.resize(grid, padded(grid.size)) for grid in np.meshgrid(VALUES, VALUES))


@pytest.mark.parametrize("text", TEXTS)
def test_a_tree_means_what_numpy_means(text):
    with np.errstate(all="ignore"):
        expected = eval(text, vars(np), {"x": X, "y": Y, "k": 0.3})
    assert_allclose(compute(parse(text), {"x": X, "y": Y, "k": 0.3}), expected, rtol=1e-15)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2e-5), (np.float64, 1e-13)])
def test_a_kernel_computes_every_operation_as_numpy_does(dtype, error):
    @numba.njit(_nrt=False)
    def run(expression, constants, which, x, y, out):
        for lane in range(0, len(x), WIDTH):
            store(out, lane, evaluate(expression, constants, lane, (load(x, lane), load(y, lane), which)))

    tree, constants = 0.0, []
    for number, text in enumerate(TEXTS):  # one kernel for all
        tree = ("where", ("==", "which", float(number)), parse(text), tree)
    expression = Expression(tree, ("x", "y", "which"), constants)
    constants = kernel_constants(by_lane([compute(part, {"k": 0.3}) for part in constants], ()))
    x, y = X.astype(dtype), Y.astype(dtype)
    for number, text in enumerate(TEXTS):
        run(expression, constants, number, x, y, found := np.empty_like(x))
        with np.errstate(over="ignore"):
            expected = compute(parse(text), {"x": x, "y": y, "k": 0.3}).astype(dtype)
        assert_allclose(found, expected, rtol=error, atol=1e-37, err_msg=text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("exp(-agee / stability)", "Did you mean 'age'?"),
        ("exp(-(age / stability) ** shap)", "Did you mean 'shape'?"),
        ("exp(-age / tau)", "[parameters]"),
        ("Power", "Did you mean 'power'?"),
        ("__import__('os').getcwd()", "may not"),
        ("open('x', 'w')", "calls 'open'"),
        ("np.exp(-age)", "by its name alone"),
        ("age.real", "by its name alone"),
        ("max(1 - age, 0)", "Did you mean 'maximum'?"),
        ("exp(-age, 2)", "Give it 1 values"),
        ("2 ^ -age", "**"),
        ("1 if age < 1 else 0", "where("),
        ("age < 1 & age < 2", "brackets"),
        ("0 < age < 1", "brackets"),
        ("(age < 1) and (age < 2)", "Write &"),
        ("[1][0]", "may not"),
        ("(lambda: 1)()", "may not"),
        ("'1'", "may not"),
        ("exp(-age", "is not a formula"),
        ("1 # - age", "is not a formula"),
        ("", "is not a formula"),
        ("1\0", "is not a formula"),
        ("9" * 400, "too large"),
        ("1 + " * 300 + "1", "1,000"),
        ("-" * 60 + "1", "50 deep"),
        ("(" * 300 + "1" + ")" * 300, "is not a formula"),
        ("0.9 * exp(-age / stability)", "gives 0.9 at age = 0, stability = 4. A curve must start at 1."),
        ("1 + age", "never rise"),
        ("1 + age", "gives 1.001"),
        ("exp(-age / stability) + 0.5 * (age > 9) * (age < 10)", "never rise"),
        ("1 - age / stability", "a chance from 0 to 1"),
        ("sqrt(1 - age / stability)", "gives nan at age = 4.0"),
        ("exp(-t / stability)", "Did you mean 'age'?"),
        ("1 / (1 + log10(1 + age))", "log(x) / log(10)"),
        ("exp(-lambda * age)", "call that parameter something else"),
    ],
)
def test_a_bad_curve_is_refused_with_its_cause(text, words):
    changes = {"forgetting.curve": text} | ({"parameters.shape": 0.6} if "shap" in text else {})
    message = refusal_of(lambda: ns.run(traces(changes)))
    assert message.startswith("forgetting.curve = ") and words in message


def test_a_curve_that_practice_cannot_slow_is_pointed_out(caplog):
    make_plan(ns.load("spacing", {"forgetting.curve": "exp(-age / 3)"}), 0)
    assert "does not name `stability`" in caplog.text


def test_any_text_is_parsed_or_refused():
    rng = np.random.default_rng(0)
    pieces = [*"()+-*/<>=&|~,.^[]'@%: ", "**", "age", "1", "1e400", "2j", "exp(", "where(", "not ", "é", "\n", "True"]
    parsed = 0
    for _ in range(5000):
        try:
            tree = parse("".join(rng.choice(pieces, rng.integers(1, 7))))
        except ValueError:
            continue
        parsed += compute(tree, dict.fromkeys(names_in(tree), 2.0)).size
    assert parsed > 100


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"parameters.shape": 2}, "no formula names it"),
        ({"parameters.step": np.nan, "reinforcement.rule": "stability + step"}, "parameters.step = nan"),
        ({"parameters.age": 2, "reinforcement.rule": "stability + age"}, "Rename it"),
        ({"parameters.gain": 2, "reinforcement.rule": "stability + gain * age"}, "Rename it"),
        ({"forgetting.curve": "(1 + age / stability) ** -exponent"}, "forgetting.exponent is missing"),
        ({"reinforcement.rule": "stability * 2", "reinforcement.gain": 3}, "has no effect"),
        ({"forgetting.curve": "exp(-age / stability - age)", "forgetting.half_life": 2}, "age / stability alone"),
        ({"forgetting.curve": "0.6 + 0.4 * exp(-age / stability)", "forgetting.half_life": 2}, "or never"),
        ({"schedules.plan": {"kind": "formula", "interval": "2 ** streek"}}, "Did you mean 'streak'?"),
    ],
)
def test_parameters_must_be_given_once_and_used(changes, words):
    assert words in refusal_of(lambda: ns.run(traces(changes)))
