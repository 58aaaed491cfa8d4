"""Numba's type of a SIMD vector, and its operators.

Arithmetic, comparisons, `np.where`, `np.minimum`, `np.maximum`, `np.abs`, `np.sqrt` and rounding act on each lane, and
a scalar operand takes the vector's type. So a function that keeps to those serves both NumPy arrays and vectors.
"""

import operator
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")

    def of(self, dtype: Any) -> "Vector":
        return Vector(dtype, self.width)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.width))


class Call:
    """One call that is being turned into LLVM instructions."""

    def __init__(self, context: Any, builder: Any, call: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = call.args, call.return_type
        self.returned = context.get_value_type(self.result)

    def vector(self, position: int, wanted: Vector) -> Any:
        """An argument, spread over all lanes if it is a scalar."""
        if isinstance(self.types[position], Vector):
            return self.values[position]
        return self.spread(self.values[position], self.types[position], wanted)

    def operands(self) -> list[Any]:
        return [self.vector(position, shared_type(*self.types)) for position in range(len(self.types))]

    def spread(self, number: Any, kind: Any, wanted: Vector) -> Any:
        scalar = self.context.cast(self.builder, number, kind, wanted.dtype)
        empty = ir.Constant(self.context.get_value_type(wanted), ir.Undefined)
        first = self.builder.insert_element(empty, scalar, ir.IntType(32)(0))
        return self.builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), wanted.width), None))

    def address(self, vector: Vector) -> Any:
        """The place of `array.flat[index]`, for calls that start with an array and an index."""
        index = self.context.cast(self.builder, self.values[1], self.types[1], types.intp)
        place = self.builder.gep(self.field("data"), [index])
        return self.builder.bitcast(place, self.context.get_value_type(vector).as_pointer())

    def field(self, name: str) -> Any:
        """Of the array that is the first argument."""
        return self.context.data_model_manager[self.types[0]].get(self.builder, self.values[0], name)

    def llvm(self, name: str, *arguments: Any, returned: Any = None) -> Any:
        """Call one of LLVM's own functions, in its version for the last argument's type."""
        vector = arguments[-1].type
        shape = ir.FunctionType(returned or self.returned, [argument.type for argument in arguments])
        full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, shape, full_name), arguments)


def define(function: Any, result: Callable[..., Any], emit: Callable[[Call], Any], *patterns: tuple[Any, ...]) -> Any:
    """Teach Numba `function` for the argument types that match a pattern."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key, metadata = function, {"target": "cpu"}  # so Numba tries it before its own, which are slow to decline

        def generic(self, given: Any, keywords: Any) -> Any:
            given = [types.unliteral(argument) for argument in given]
            matches = any(len(given) == len(kinds) and all(map(isinstance, given, kinds)) for kinds in patterns)
            returned = result(*given) if matches else None
            return None if returned is None else signature(returned, *given)

    infer_global(function, types.Function(Template))
    for kinds in patterns:
        lower_builtin(function, *kinds)(lambda *call: emit(Call(*call)))
    return function


def shared_type(*operands: Any) -> Any:
    """The one vector type among the operands. Vectors of two types never mix without `convert`."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def by_kind(dtype: Any, real: Any, signed: Any, unsigned: Any) -> Any:
    return real if isinstance(dtype, types.Float) else signed if getattr(dtype, "signed", False) else unsigned


def _arithmetic(*instructions: str | None) -> Callable[[Call], Any]:
    return lambda call: getattr(call.builder, by_kind(call.result.dtype, *instructions))(*call.operands())


def _comparison(symbol: str) -> Callable[[Call], Any]:
    def emit(call: Call) -> Any:
        instruction = by_kind(shared_type(*call.types).dtype, "fcmp_ordered", "icmp_signed", "icmp_unsigned")
        return getattr(call.builder, instruction)(symbol, *call.operands())

    return emit


def _extreme(symbol: str) -> Callable[[Call], Any]:
    """A NaN in the first operand comes through, as in NumPy."""
    return lambda call: call.builder.select(_comparison(symbol)(call), *reversed(call.operands()))


_PAIRS = [pair for pair in product([Vector, types.Number, types.Boolean], repeat=2) if Vector in pair]
for _name, _instructions in {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", None, None),
    "and_": (None, "and_", "and_"),
    "or_": (None, "or_", "or_"),
    "xor": (None, "xor", "xor"),
    "lshift": (None, "shl", "shl"),
    "rshift": (None, "ashr", "lshr"),
}.items():
    for _operator in (_name, f"i{_name.rstrip('_')}"):
        define(getattr(operator, _operator), shared_type, _arithmetic(*_instructions), *_PAIRS)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    define(getattr(operator, _name), lambda a, b: shared_type(a, b).of(types.boolean), _comparison(_symbol), *_PAIRS)
define(np.minimum, shared_type, _extreme(">"), *_PAIRS)
define(np.maximum, shared_type, _extreme("<"), *_PAIRS)
define(operator.neg, shared_type, lambda call: call.builder.fneg(*call.values), (Vector,))
define(operator.invert, shared_type, lambda call: call.builder.not_(*call.values), (Vector,))
for _name, _llvm_name in {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "rint": "rint"}.items():
    _emit = partial(lambda name, call: call.llvm(name, *call.values), _llvm_name)
    define(getattr(np, _name), shared_type, _emit, (Vector,))
define(
    np.where,
    lambda mask, yes, no: shared_type(yes, no),
    lambda call: call.builder.select(call.values[0], call.vector(1, call.result), call.vector(2, call.result)),
    *[(Vector, *pair) for pair in _PAIRS],
)
