"""A law: a forgetting curve, a reinforcement rule and a chance of recruitment, with their parameters.

Kernels, the exact solver, the filter and fits all take a law from here, whether it is named or a user's own.
"""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numba
import numpy as np

from neurosim.compiled.expressions import (
    Constants,
    Expression,
    Tree,
    compute,
    evaluate,
    kernel_constants,
    names_in,
    substituted,
)
from neurosim.compiled.jit import inline
from neurosim.compiled.vectors import Array, Lanes, by_lane
from neurosim.io.columns import PRACTICES
from neurosim.io.durations import LAST_TICK
from neurosim.laws.formulas import MATTERS, UNIT, Formula, Role, explaining, parse
from neurosim.laws.lifetimes import NO_TABLE, find_lifetimes, tabulate
from neurosim.laws.named import CURVES, PARAMETERS, RULES

STUDY, RECALL, REVIEW = range(len(PRACTICES))

_ROUNDING = 1e-6  # by which a chance in float32 may stray from 0 to 1
_GRID_ROUNDING = 1e-9  # the same in float64
_FINE, _COARSE = 3000, 150  # ages at which a user's curve is tried, for one set of parameters and for many
_CHANCE = "a chance from 0 to 1", -_ROUNDING, 1 + _ROUNDING
CURVE = Role(("age", "stability"), ("age", "stability"), *_CHANCE)
RULE = Role(
    ("age", "stability", "initial", "sessions", "retrieved"), ("age", "stability", "initial"),
    "a positive stability", 1e-37, np.inf, gives_a_time=True,
)  # fmt: skip
RECRUIT = Role(("age", "sessions", "retrieved"), ("age",), *_CHANCE)
FACTOR = Role(("retention", "age", "stability"), ("age", "stability"), "a factor from 0 to 1", *_CHANCE[1:])

EARLIER_SESSIONS = "earlier sessions"
"""The parameter that counts an item's sessions before the run, which `sessions` includes."""
_DURATIONS = [name for table in PARAMETERS.values() for name, parameter in table.items() if parameter.is_duration]
_CERTAIN_LOSS = 1e30  # the hazard where a curve is 0
_MOST_BOOST = 600.0  # e to the minus this is about the smallest retention that float64 holds
_BOOSTS = Role(("firings",), (), f"at most {_MOST_BOOST:g} beside a curve of your own", -np.inf, _MOST_BOOST)


def practice_number(name: Any) -> int:
    if name not in PRACTICES:
        raise ValueError('should be "study", "recall" or "review".')
    return PRACTICES.index(name)


class _Expressions(NamedTuple):
    """Each comment gives the inputs. The last of each is whether the value matters in a lane."""

    hazard: Expression  # age, stability
    lifetime: Expression | None  # hazard, stability, age
    searched: Expression | None  # `hazard`, if there is no `lifetime`
    rule: Expression | None  # age, stability, initial, sessions, retrieved
    recruit: Expression  # age, sessions, retrieved
    odds: Expression  # 1 / `recruit`
    surplus: Expression | None  # age, stability, firings: log(φ(age)·e^(βf)), which is Eq. 15 before its cap
    table: Array  # of lifetimes


class CompiledLaw(_Expressions):
    """A law as kernels take it. It has either a `rule` or a `surplus`, and a kernel holds no code for the other."""

    @cached_property
    def _numba_type_(self) -> Any:  # which Numba would otherwise work out in every call
        return numba.typeof(self)


class _Translation(NamedTuple):
    formulas: list[Formula]
    constants: list[Tree]
    expressions: CompiledLaw
    names: set[str]  # the parameters of the curve


@lru_cache(256)
def _translate(curve: str, rule: str, recruit: str, terms: tuple[str, ...]) -> _Translation:
    formulas: list[Formula] = []

    def own(key: str, text: str, role: Role) -> Tree:
        formulas.append(Formula(key, text, role))
        tree = formulas[-1].on_the_clock(len(formulas) - 1)
        return substituted(tree, {"sessions": ("+", "sessions", EARLIER_SESSIONS)})

    def named(text: str) -> Tree:
        return substituted(parse(text), {name: ("*", name, UNIT) for name in _DURATIONS})

    def unless_hardwired(tree: Tree, otherwise: float) -> Tree:
        """An endless stability would make a NaN of many a formula."""
        mortal = ("<", "stability", np.inf)
        return ("where", mortal, substituted(tree, {MATTERS: ("where", mortal, MATTERS, 0.0)}), otherwise)

    def chance(tree: Tree) -> Tree:
        return ("minimum", ("maximum", tree, 0.0), 1.0)

    if curve in CURVES:
        hazard, inverse = named(CURVES[curve].hazard), CURVES[curve].lifetime
    else:
        hazard, inverse = ("negative", ("log", chance(own("forgetting.curve", curve, CURVE)))), None
        hazard = unless_hardwired(("minimum", hazard, _CERTAIN_LOSS), 0.0)
    boosts, grown = None, None
    if rule not in RULES:
        grown = unless_hardwired(own("reinforcement.rule", rule, RULE), np.inf)
    elif (text := RULES[rule].stability) is not None:
        grown = named(" + ".join([text, *terms]))
        grown = unless_hardwired(grown, np.inf) if terms else grown
    else:
        boosts = parse("boost * firings") if curve in CURVES else own("reinforcement.boost", "boost * firings", _BOOSTS)
    joins = recruit if recruit == "recruit" else chance(own("reinforcement.recruit", recruit, RECRUIT))
    constants: list[Tree] = []

    def compiled(tree: Tree, *inputs: str) -> Any:
        return tree and Expression(tree, (*inputs, MATTERS), constants)

    cumulative = compiled(hazard, *CURVE.variables)
    expressions = CompiledLaw(
        hazard=cumulative,
        lifetime=compiled(inverse and named(inverse), "hazard", "stability", "age"),
        searched=None if inverse else cumulative,
        rule=compiled(grown, *RULE.variables),
        recruit=compiled(joins, *RECRUIT.variables),
        odds=compiled(("/", 1.0, ("abs", joins)), *RECRUIT.variables),
        surplus=compiled(boosts and ("-", boosts, hazard), *CURVE.variables, "firings"),
        table=NO_TABLE,
    )
    return _Translation(formulas, constants, expressions, names_in(hazard) - {*CURVE.variables, MATTERS})


@dataclass(frozen=True, eq=False)
class Law:
    """`curve` and `rule` are names or formulas. Its methods take arrays, with times in the clock's unit."""

    curve: str
    rule: str
    recruit: str
    """A formula, or just the name of the parameter `recruit`."""
    parameters: Mapping[str, Any]
    """Numbers, or arrays with a value for each lane. Durations are in the scenario's unit."""
    unit: float
    """The scenario's unit of time, in the clock's."""
    practice: int = STUDY
    """The kind of a session, unless its schedule says otherwise."""

    @property
    def relearns(self) -> bool:
        """Whether lost neurons fire, and may return."""
        return self.practice != RECALL

    @property
    def counts(self) -> bool:
        """Whether the rule is Eq. 15, under which no clock restarts."""
        return self.expressions.rule is None

    @cached_property
    def strengthens(self) -> bool:
        """Whether practice can change a neuron's stability."""
        if self.rule not in RULES:
            return True
        changing = RULES[self.rule].parameters.keys() - {"recruit", *_DURATIONS}
        return not self.counts and any(np.any(self._values[name]) for name in changing)

    @property
    def always_recruits(self) -> bool:
        return self.recruit == "recruit" and bool(np.all(self._values["recruit"] == 1))

    def with_values(self, values: Mapping[str, Any]) -> Self:
        return replace(self, parameters={**self.parameters, **values}) if values else self

    def reshaped(self, change: Callable[[Array], Array]) -> Self:
        """With the parameters that differ by lane laid out anew."""
        return self.with_values({name: change(value) for name, value in self.parameters.items() if np.ndim(value)})

    @cached_property
    def _values(self) -> dict[str, Any]:
        held = RULES[self.rule].held if self.rule in RULES else {}
        return {"recruit": 1.0, EARLIER_SESSIONS: 0.0, **self.parameters, **held, UNIT: self.unit}

    @cached_property
    def _translation(self) -> _Translation:
        terms = RULES[self.rule].terms if self.rule in RULES else {}
        used = tuple(term for name, term in terms.items() if np.any(self._values.get(name, 0)))
        return _translate(self.curve, self.rule, self.recruit, used)

    @cached_property
    def _constants(self) -> list[Array]:
        return [compute(tree, self._values) for tree in self._translation.constants]

    def _evaluate(self, name: str, *inputs: Any) -> Array:
        with explaining(self._translation.formulas) if self.is_checked else nullcontext():
            return np.asarray(evaluate(getattr(self.expressions, name), self._constants, 0, inputs))

    def retention(self, age: Any, stability: Any) -> Array:
        return np.exp(-self.hazard(age, stability))

    def hazard(self, age: Any, stability: Any, matters: Any = True) -> Array:
        """−log φ(age). A formula is checked wherever its value `matters`."""
        return self._evaluate("hazard", age, stability, matters)

    def strengthened(
        self, age: Any, stability: Any, initial: Any, sessions: Any, retrieved: Any, matters: Any
    ) -> Array:
        return self._evaluate("rule", age, stability, initial, sessions, retrieved, matters)

    def recruit_chance(self, age: Any, sessions: Any, retrieved: Any, matters: Any = True) -> Array:
        return self._evaluate("recruit", age, sessions, retrieved, matters)

    def surplus(self, age: Any, stability: Any, firings: Any) -> Array:
        return self._evaluate("surplus", age, stability, firings, True)

    def half_life(self) -> Array:
        """As a multiple of the stability, for a curve that `is_scale_free`."""
        if self.expressions.lifetime:
            return self._evaluate("lifetime", np.log(2), 1.0, 0.0, True)
        with explaining(self._translation.formulas):
            hazard = self.expressions.hazard
            return find_lifetimes(hazard, self._constants, np.log(2), self.unit) / self.unit

    @cached_property
    def is_scale_free(self) -> bool:
        """Whether the curve depends on age / stability alone. Scaling both by a power of 4 is exact, even in a root."""
        if self.curve in CURVES:
            return UNIT not in self.curve_parameters  # which only a duration among them brings in
        stability, ratio = 4.0 ** np.arange(-16, 17, 4)[:, None], np.geomspace(1e-9, 1e9, _COARSE)
        found, _ = self._on_a_grid(ratio * stability, stability, sets=8)
        return bool(np.allclose(found, found[..., :1, :], rtol=0, atol=_GRID_ROUNDING, equal_nan=True))

    @property
    def curve_parameters(self) -> set[str]:
        return self._translation.names

    @property
    def _curve_values(self) -> dict[str, Any]:
        return {name: self._values[name] for name in self.curve_parameters}

    def _on_a_grid(self, ages: Array, stabilities: Array, sets: int | None = None) -> tuple[Array, dict[str, Array]]:
        """A user's curve as [set of parameters, stability, age], and the values of its names there."""
        grid = {name: np.reshape(value, (-1, 1, 1))[:sets] for name, value in self._curve_values.items()}
        grid |= {"age": ages, "stability": stabilities}
        return compute(parse(self.curve), grid) + np.zeros(np.broadcast_shapes(ages.shape, stabilities.shape)), grid

    def check_curve(self, stabilities: Array) -> None:
        """Refuse a user's curve that is none, at these initial stabilities and at those that practice may give."""
        if self.curve in CURVES or not (finite := stabilities[np.isfinite(stabilities)]).size:
            return
        grown = [1.0, 30.0, 1000.0] if self.strengthens and not self.is_scale_free else [1.0]
        tried = np.unique(np.outer([finite.min(), finite.max()], grown))
        is_shared = not any(map(np.ndim, self._curve_values.values()))
        ages = np.append(0, np.geomspace(1, LAST_TICK, _FINE if is_shared else _COARSE))
        found, grid = self._on_a_grid(ages / self.unit, tried[:, None] / self.unit)
        lowest = np.minimum.accumulate(found, axis=-1)
        if not (rises := found > lowest + 1e-3).any():  # the message can show a rise of that size
            rises = found > lowest + _GRID_ROUNDING
        problems = {
            "A curve must start at 1.": (ages == 0) & ~(np.abs(found - 1) < _GRID_ROUNDING),
            "A curve must never rise, and this one is lower at an earlier age.": rises,
            "": ~(found >= -_GRID_ROUNDING),
        }
        for problem, bad in problems.items():
            if bad.any():
                curve, first = self._translation.formulas[0], bad.argmax()
                there = {name: np.broadcast_to(grid[name], bad.shape).flat[first] for name in ("age", *curve.shown)}
                raise curve.failure(found.flat[first], there, problem)

    @property
    def expressions(self) -> CompiledLaw:
        """For a kernel that draws no lifetimes."""
        return self._translation.expressions

    @cached_property
    def compiled(self) -> CompiledLaw:
        expressions = self.expressions
        shared = not any(map(np.ndim, self._curve_values.values()))
        if expressions.searched and shared and not self.counts and self.is_scale_free:
            values = tuple((name, float(value)) for name, value in sorted(self._curve_values.items()))
            return expressions._replace(table=_lifetime_table(self.curve, values, self.unit))
        return expressions

    def constants(self, shape: tuple[int, ...] = ()) -> Constants:
        """For one kernel at a time. Parameters that differ by lane broadcast to `shape`."""
        return kernel_constants(by_lane(self._constants, shape))

    @property
    def is_checked(self) -> bool:
        """Whether it has a user's formula, which may give a value that it should not."""
        return bool(self._translation.formulas)

    def raise_any_fault(self, constants: Constants) -> None:
        """To be called after a kernel that has evaluated the law."""
        if self.is_checked:
            with explaining(self._translation.formulas):
                constants.raise_any_fault()


def curve_factors(curve: Formula, law: Law, retention: Any, age: Any, stability: Array) -> Array:
    """What a curve of Def. 2.3 leaves of each neuron's a, w or b. It leaves all of a hard-wired one's."""
    inputs = {"retention": retention, "age": age, "stability": stability, MATTERS: stability < np.inf, UNIT: law.unit}
    with explaining([curve]):
        return np.where(stability < np.inf, compute(curve.on_the_clock(0), {**law.parameters, **inputs}), 1.0)


@lru_cache(32)
def _lifetime_table(curve: str, values: tuple[tuple[str, float], ...], unit: float) -> Array:
    law = Law(curve, "reset", "recruit", dict(values), unit)
    with explaining(law._translation.formulas):
        return tabulate(law.expressions.hazard, law._constants, law.unit)


@inline
def return_chance(before: Lanes, after: Lanes) -> Lanes:
    """`count`: the share of lost neurons that must return when the surplus rises, (p′ − p) / (1 − p)."""
    lost = -np.expm1(np.minimum(before, -1e-30))
    regained = np.exp(np.minimum(after, 0)) * np.abs(np.expm1(np.minimum(before - after, 0)))  # never −0
    return np.where(after >= 0, 1.0, regained / lost)
