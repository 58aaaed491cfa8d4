"""Arithmetic as data: trees of operations that NumPy computes and that kernels compile.

A tree is a number, a name, or a tuple of an operation and its operands. Every value is a float: a comparison gives 1
or 0, and any other number than 0 counts as true.

To compile a tree, the parts that do not depend on a kernel's inputs are cut out. NumPy computes those *constants* and
the kernel loads them, so a new value compiles nothing. What is left becomes the Numba type of an `Expression`. Numba
caches kernels by the types of their arguments, so an edited tree never meets a stale kernel.
"""

import hashlib
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba import types
from numba.core.cgutils import unpack_tuple
from numba.extending import NativeValue, models, register_model, unbox

from neurosim.compiled.jit import inline
from neurosim.compiled.operators import Call, Vector, define
from neurosim.compiled.vectors import WIDTH, Array, Lanes, aligned_empty, any_lane, convert, fetch, full_like, store

Tree: TypeAlias = Any

CHECK = "check"
"""`(CHECK, value, matters, low, high, *notes)` is `value`, and a `Fault` if it matters and is out of those bounds."""
MOST_NOTES = 16


class Fault(Exception):
    """A check failed. The arguments are the value, and then the check's notes."""


# The plain vector functions take no care over zero, negative numbers and NaN. These agree with NumPy there too.


@inline
def _at_the_edges(x: Lanes, logarithm: Lanes) -> Lanes:
    edge = np.where(x == 0, -np.inf, np.where(x > 0, x, np.nan))
    return np.where((x > 0) & (x < np.inf), logarithm, edge)


@inline
def _log(x: Lanes) -> Lanes:
    return _at_the_edges(x, np.log(x))


@inline
def _log1p(x: Lanes) -> Lanes:
    return _at_the_edges(1 + x, np.log1p(x))


@inline
def _power(x: Lanes, y: Lanes) -> Lanes:
    size = np.where((y == 0) | (np.abs(x) == 1), 1, np.exp(y * _log(np.abs(x))))
    whole, odd = np.floor(y) == y, np.floor(y * 0.5) * 2 < y
    size = np.where(whole & (y > 0) & (np.floor(x) == x), np.rint(size), size)  # so that floor(2 ** 3) is 8
    return np.where(x < 0, np.where(whole, np.where(odd, -size, size), np.nan), size)


@inline
def _minimum(x: Lanes, y: Lanes) -> Lanes:
    return np.where(y == y, np.minimum(x, y), y)


@inline
def _maximum(x: Lanes, y: Lanes) -> Lanes:
    return np.where(y == y, np.maximum(x, y), y)


OPERATIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    **{name: (getattr(np, name),) * 2 for name in ("exp", "expm1", "sqrt", "abs", "floor", "ceil", "where")},
    "log": (np.log, _log), "log1p": (np.log1p, _log1p), "**": (np.power, _power),
    "minimum": (np.minimum, _minimum), "maximum": (np.maximum, _maximum), "negative": (np.negative, operator.neg),
    "+": (np.add, operator.add), "-": (np.subtract, operator.sub),
    "*": (np.multiply, operator.mul), "/": (np.divide, operator.truediv),
    "<": (np.less, operator.lt), "<=": (np.less_equal, operator.le), "==": (np.equal, operator.eq),
}  # fmt: skip
"""Each operation for arrays, and for the vectors of a kernel."""


def substituted(tree: Tree, values: Mapping[str, Tree]) -> Tree:
    if isinstance(tree, tuple):
        return (tree[0], *(substituted(operand, values) for operand in tree[1:]))
    return values.get(tree, tree)


def names_in(tree: Tree) -> set[str]:
    if isinstance(tree, tuple):
        return set().union(*map(names_in, tree[1:]))
    return {tree} if isinstance(tree, str) else set()


def compute(tree: Tree, values: Mapping[str, Any]) -> Any:
    """With NumPy, in float64."""
    with np.errstate(all="ignore"):
        return _computed(tree, values)


def _computed(tree: Tree, values: Mapping[str, Any]) -> Any:
    if not isinstance(tree, tuple):
        return np.asarray(values.get(tree, tree), np.float64)
    operands = [_computed(operand, values) for operand in tree[1:]]
    if tree[0] != CHECK:
        return np.asarray(OPERATIONS[tree[0]][0](*operands), np.float64)
    value, matters, low, high, *notes = operands
    if (bad := (matters != 0) & ~((low <= value) & (value <= high))).any():
        bad, *found = np.broadcast_arrays(bad, value, *notes)
        raise Fault(*(array.flat[bad.argmax()] for array in found))
    return value


class Expression:
    """A tree of the names in `inputs`. Its other parts are moved to `constants`, a list that several may share."""

    def __init__(self, tree: Tree, inputs: Sequence[str], constants: list[Tree]) -> None:
        def cut(part: Tree) -> Tree:
            if names_in(part).isdisjoint(inputs):
                constants.append(part)
                return f"constant {len(constants) - 1}"
            return (part[0], *map(cut, part[1:])) if isinstance(part, tuple) else f"input {inputs.index(part)}"

        self.tree = cut(tree)
        self._numba_type_ = _ExpressionType(self.tree)


class Constants(NamedTuple):
    """The constants of some expressions, as [constant, lane]: one vector wide if all lanes have the same."""

    single: Array
    double: Array
    fault: Array
    """Where a kernel leaves a failed check, as [row, lane]: which lanes failed, the value, and the notes."""

    def raise_any_fault(self) -> None:
        if self.fault[0].any():
            raise Fault(*self.fault[1:, self.fault[0].argmax()])


def kernel_constants(values: Array) -> Constants:
    single = aligned_empty(values.shape, np.float32)
    with np.errstate(over="ignore"):
        single[...] = values
    return Constants(single, np.ascontiguousarray(values, np.float64), np.zeros((2 + MOST_NOTES, WIDTH)))


def evaluate(expression: Any, constants: Any, lane: int, inputs: tuple[Lanes, ...]) -> Lanes:
    """In a kernel, the first input sets the precision. From Python, `constants` is a list of arrays."""
    values = {f"input {number}": value for number, value in enumerate(inputs)}
    return compute(expression.tree, values | {f"constant {number}": value for number, value in enumerate(constants)})


class _ExpressionType(types.Type):  # type: ignore[misc]
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        super().__init__(f"Expression({hashlib.sha256(repr(tree).encode()).hexdigest()[:24]})")


register_model(_ExpressionType)(models.OpaqueModel)
unbox(_ExpressionType)(lambda _type, _value, unboxing: NativeValue(unboxing.context.get_dummy_value()))


@inline
def _constant(rows: Array, row: int, lane: int) -> Lanes:
    return fetch(rows[row], lane)


@inline
def _note(fault: Array, row: int, value: Lanes) -> None:
    store(fault[row], 0, convert(value, np.float64))


class _Lowering:
    """Turns a call of `evaluate` into LLVM instructions. A value here is a pair of a Numba type and an LLVM value."""

    def __init__(self, call: Call) -> None:
        self.context, self.builder, self.result = call.context, call.builder, call.result
        constants, self.inputs = (
            list(zip(call.types[at], unpack_tuple(self.builder, call.values[at]), strict=True)) for at in (1, 3)
        )
        self.constants, self.fault = constants[self.result.dtype == types.float64], constants[2]
        self.lane = call.types[2], call.values[2]

    def apply(self, function: Any, *operands: tuple[Any, Any]) -> tuple[Any, Any]:
        typing, kinds = self.context.typing_context, tuple(kind for kind, _ in operands)
        callee = typing.resolve_value_type(function)
        signature = callee.get_call_type(typing, kinds, {})
        value = self.context.get_function(callee, signature)(self.builder, [value for _, value in operands])
        return signature.return_type, value

    def whole(self, number: int) -> tuple[Any, Any]:
        return types.intp, self.context.get_constant(types.intp, number)

    def real(self, value: tuple[Any, Any]) -> tuple[Any, Any]:
        if not isinstance(value[0], Vector):
            number = self.context.cast(self.builder, value[1], value[0], types.float64)
            return self.apply(full_like, self.inputs[0], (types.float64, number))
        return self.apply(convert, value, (types.NumberClass(self.result.dtype), self.context.get_dummy_value()))

    def is_true(self, tree: Tree) -> tuple[Any, Any]:
        return self.apply(operator.invert, self.apply(operator.eq, self.lowered(tree), self.whole(0)))

    def lowered(self, tree: Tree) -> tuple[Any, Any]:
        if isinstance(tree, str):
            source, number = tree.split()
            if source == "input":
                return self.real(self.inputs[int(number)])
            return self.apply(_constant, self.constants, self.whole(int(number)), self.lane)
        if tree[0] == CHECK:
            return self.checked(*tree[1:])
        first = self.is_true(tree[1]) if tree[0] == "where" else self.lowered(tree[1])
        return self.real(self.apply(OPERATIONS[tree[0]][1], first, *map(self.lowered, tree[2:])))

    def checked(self, tree: Tree, matters: Tree, low: Tree, high: Tree, *notes: Tree) -> tuple[Any, Any]:
        value = self.lowered(tree)
        above, below = (
            self.apply(operator.le, self.lowered(low), value),
            self.apply(operator.le, value, self.lowered(high)),
        )
        outside = self.apply(operator.invert, self.apply(operator.and_, above, below))
        bad = self.apply(operator.and_, self.is_true(matters), outside)
        with self.builder.if_then(self.apply(any_lane, bad)[1], likely=False):
            for row, found in enumerate([self.real(bad), value, *map(self.lowered, notes)]):
                self.apply(_note, self.fault, self.whole(row), found)
        return value


define(
    evaluate,
    lambda _expression, _constants, _lane, inputs: inputs[0],
    lambda call: _Lowering(call).lowered(call.types[0].tree)[1],
    (_ExpressionType, types.BaseNamedTuple, types.Integer, types.BaseTuple),
)
