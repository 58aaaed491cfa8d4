"""Formulas: arithmetic that users write as text. It is parsed into a tree, and never run as Python."""

import ast
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from neurosim.compiled.expressions import CHECK, MOST_NOTES, Fault, Tree, names_in, substituted
from neurosim.errors import InputError, nearest, refusal, suggest

LONGEST, DEEPEST = 1000, 50
"""The limits on a formula's characters, and on how deeply its operations are nested."""

FUNCTIONS = dict.fromkeys(("exp", "expm1", "log", "log1p", "sqrt", "abs", "floor", "ceil"), 1)
FUNCTIONS |= {"minimum": 2, "maximum": 2, "clip": 3, "where": 3}
"""Each with the number of its arguments."""

UNIT = "time unit"
"""The parameter that says how long the scenario's unit of time is, on the clock of whoever evaluates the formula."""
MATTERS = "it matters"
"""The input that says in which lanes a formula's value is used. Only those are checked."""

_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_INSTEAD = {
    ast.BitXor: "Write a power as **.",
    ast.BoolOp: "Write & for and, and | for or, with each comparison in brackets.",
    ast.Not: "Write ~ for not.",
    ast.IfExp: "Write where(condition, if true, if false).",
    ast.Attribute: "Write a function by its name alone, as in exp(x).",
}
_USUAL = {
    "min": "Did you mean 'minimum'?", "max": "Did you mean 'maximum'?", "ln": "Did you mean 'log'?",
    "log10": "Write log(x) / log(10).", "log2": "Write log(x) / log(2).", "e": "Write exp(x) for a power of e.",
}  # fmt: skip
"""What to write in place of names that are usual elsewhere."""


def words_in(text: object) -> set[str]:
    """The names that a formula seems to use, functions aside. It need not be valid."""
    return set(_words(text[:LONGEST])) if isinstance(text, str) else set()


_words = lru_cache(256)(re.compile(r"(?<![\w.])([^\W\d]\w*+)(?!\s*\()").findall)


@lru_cache(256)
def parse(text: str) -> Tree:
    """Raises a ValueError that says what is wrong."""
    if len(text) > LONGEST:
        raise ValueError(f"has {len(text):,} characters, and a formula may have {LONGEST:,}. Shorten it.")
    try:
        if "#" in text:
            raise SyntaxError("it has a #")
        if "lambda" in words_in(text) and ":" not in text:
            raise SyntaxError("`lambda` is a word of Python's, so call that parameter something else")
        with warnings.catch_warnings(action="ignore"):  # of Python's own syntax
            return _tree(ast.parse(" ".join(text.split()), mode="eval").body, 0)
    except (SyntaxError, OverflowError, MemoryError, RecursionError) as error:
        problem = getattr(error, "msg", "a number or its nesting is too large").replace("invalid", "wrong")
        raise ValueError(f"is not a formula: {problem}. Write arithmetic such as exp(-age / stability).") from None


def _tree(node: ast.AST, depth: int) -> Tree:
    if depth > DEEPEST:
        raise ValueError(f"has operations nested more than {DEEPEST} deep. Simplify it.")

    def inner(*nodes: ast.AST) -> list[Tree]:
        return [_tree(operand, depth + 1) for operand in nodes]

    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            return float(number)
        case ast.Name(name):
            return name
        case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
            return (_ARITHMETIC[type(operator)], *inner(left, right))
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as operator, right):
            first, second = inner(left, right)
            truth = ("where", second, 1.0, 0.0)
            return ("where", first, truth, 0.0) if isinstance(operator, ast.BitAnd) else ("where", first, 1.0, truth)
        case ast.UnaryOp(ast.UAdd(), operand):
            return inner(operand)[0]
        case ast.UnaryOp(ast.USub(), operand):
            return ("negative", *inner(operand))
        case ast.UnaryOp(ast.Invert(), operand):
            return ("==", *inner(operand), 0.0)
        case ast.Compare(left, operators, others):
            logic = (isinstance(getattr(side, "op", None), ast.BitAnd | ast.BitOr) for side in (left, *others))
            if len(others) > 1 or any(logic):
                raise ValueError("needs each comparison in brackets of its own, as in (age > 1) & (age < 7).")
            return _comparison(operators[0], *inner(left, others[0]))
        case ast.Call(ast.Name(name), arguments, keywords):
            if name not in FUNCTIONS:
                fix = _USUAL.get(name) or suggest(name, FUNCTIONS)
                raise ValueError(f"calls {name!r}, which a formula may not. {fix}")
            if keywords or len(arguments) != FUNCTIONS[name]:
                raise ValueError(f"calls {name} wrongly. Give it {FUNCTIONS[name]} values, without names.")
            first, *rest = inner(*arguments)
            return ("minimum", ("maximum", first, rest[0]), rest[1]) if name == "clip" else (name, first, *rest)
    kinds = type(node), type(getattr(node, "op", None)), type(getattr(node, "func", None))
    fix = next((_INSTEAD[kind] for kind in kinds if kind in _INSTEAD), "Keep to numbers, names and arithmetic.")
    raise ValueError(f"has {ast.unparse(node)!r:.80}, which a formula may not. {fix}")


def _comparison(operator: ast.cmpop, left: Tree, right: Tree) -> Tree:
    equal = ("==", left, right)
    trees = {ast.Lt: ("<", left, right), ast.LtE: ("<=", left, right), ast.Eq: equal}
    trees |= {ast.Gt: ("<", right, left), ast.GtE: ("<=", right, left), ast.NotEq: ("==", equal, 0.0)}
    if type(operator) not in trees:
        raise ValueError("has a comparison that a formula may not. Use <, <=, ==, !=, >= or >.")
    return trees[type(operator)]


class FormulaError(InputError):
    """A formula gave a value that it must not."""


@dataclass(frozen=True)
class Role:
    """What a formula is for: what it may name, and what it must give."""

    variables: tuple[str, ...]
    times: tuple[str, ...]
    """Those of the variables that are durations."""
    gives: str
    low: float
    high: float
    gives_a_time: bool = False


@dataclass(frozen=True)
class Formula:
    """A user's formula, at the dotted `key` of a scenario."""

    key: str
    text: str
    role: Role

    @property
    def names(self) -> set[str]:
        try:
            return names_in(parse(self.text))
        except ValueError as error:
            raise refusal(self.key, self.text, str(error)) from None

    def require_known(self, parameters: Collection[str], instead: Collection[str] = ()) -> None:
        """`instead` has the words that may stand in place of the whole formula."""
        known = [*self.role.variables, *parameters]
        for name in sorted(self.names.difference(known)):
            if instead and name == self.text.strip():
                raise refusal(self.key, self.text, f"is unknown. {suggest(name, instead)} Or write a formula.")
            fix = _USUAL.get(name) or nearest("age" if name in ("t", "time") else name, known)
            fix = fix or f"Give it a value in [parameters], or use one of: {', '.join(known)}."
            raise refusal(self.key, self.text, f"has the unknown name {name!r}. {fix}")

    @property
    def shown(self) -> list[str]:
        """The names whose values an error gives."""
        return sorted(self.names, key=lambda name: (name not in self.role.variables, name))[: MOST_NOTES - 1]

    def on_the_clock(self, label: int) -> Tree:
        """The checked tree, taking and giving times in the clock's unit. `label` tells its faults from others'."""
        role = self.role
        checked = (CHECK, parse(self.text), MATTERS, role.low, role.high, float(label), *self.shown)
        tree = substituted(checked, {name: ("/", name, UNIT) for name in role.times})
        return ("*", tree, UNIT) if role.gives_a_time else tree

    def failure(self, value: float, values: Mapping[str, Any], problem: str = "") -> InputError:
        situation = ", ".join(f"{name} = {float(number):.6g}" for name, number in values.items())
        fix = problem or f"It must give {self.role.gives}."
        found = f"gives {value:.6g}{' at ' * bool(values)}{situation}. {fix}"
        return FormulaError(f"{self.key} = {self.text!r}: {found}")


@contextmanager
def explaining(formulas: Sequence[Formula]) -> Iterator[None]:
    """Turn a failed check into an error that names the formula. A formula's label is its place in the list."""
    try:
        yield
    except Fault as fault:
        value, label, *values = fault.args
        formula = formulas[int(label)]
        raise formula.failure(value, dict(zip(formula.shown, values, strict=False))) from None
