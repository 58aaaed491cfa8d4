"""Explicit SIMD vectors for Numba. Only this module and `expressions` touch LLVM.

Inside a kernel, `load` gives a vector of `WIDTH` numbers. Arithmetic, comparisons, `np.where`, `np.minimum`,
`np.maximum`, `np.abs`, `np.sqrt` and rounding act on each lane, and a scalar operand takes the vector's type. So a
function that keeps to those serves both NumPy arrays and vectors.
LLVM splits a vector over as many registers as the processor needs, and lanes never mix, so results do not depend on
the width. Only `multiply_add` and `total` may round differently.

Loads and stores index the flat memory of a C-contiguous array and are not bounds-checked: pad arrays with `padded`.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model
from numpy.typing import DTypeLike, NDArray

Lanes: TypeAlias = Any
"""A vector inside a kernel; for a law called from Python, an array or a number."""
Array: TypeAlias = NDArray[Any]

# What Numba compiles for. Its settings can hold that below the host's, by a list of features or by a name alone.
_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
_HAS_AVX512 = "+avx512f" in _FEATURES
_NAMED_AVX2 = str(config.CPU_NAME).startswith(("haswell", "skylake", "znver", "x86-64-v3"))
_HAS_AVX2 = "+avx2" in _FEATURES or (_NAMED_AVX2 and config.CPU_FEATURES == "")
WIDTH = 32 if _HAS_AVX512 else 16
"""Lanes of a vector: two registers of float32, so that one's latency hides behind the other's work."""
TILE_BYTES = 256 if _HAS_AVX512 else 64
"""The size of the vectors of `load_tile`: six of them fill three quarters of the registers."""
TABLE = 16 if _HAS_AVX512 else 8 if _HAS_AVX2 else 1
"""The entries of a table that `look_up` can search in one instruction."""
CACHE_LINE = 64


def padded(count: int, width: int = WIDTH) -> int:
    """`count`, rounded up to whole vectors."""
    return -(-count // width) * width


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line, with room behind it for a load that starts at its last element."""
    memory = np.empty((math.prod(shape) + WIDTH) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


def by_lane(rows: Sequence[Any], shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """[row, lane] for `fetch`: one vector wide if each row is a number, and else each broadcast to `shape`."""
    if not any(map(np.ndim, rows)):
        return np.repeat(np.array(rows, dtype)[:, None], WIDTH, 1)
    lanes = math.prod(shape)
    spread = aligned_empty((len(rows), padded(lanes) + WIDTH), dtype)
    for out, row in zip(spread, rows, strict=True):
        out[:lanes].reshape(shape)[...] = row
        out[lanes:] = out[lanes - 1]
    return spread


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
        scalar = self.context.cast(self.builder, self.values[position], self.types[position], wanted.dtype)
        empty = ir.Constant(self.context.get_value_type(wanted), ir.Undefined)
        first = self.builder.insert_element(empty, scalar, ir.IntType(32)(0))
        return self.builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), wanted.width), None))

    def address(self, vector: Vector) -> Any:
        """The place of `array.flat[index]`, for calls that start with an array and an index."""
        data = self.context.make_array(self.types[0])(self.context, self.builder, self.values[0]).data
        index = self.context.cast(self.builder, self.values[1], self.types[1], types.intp)
        return self.builder.bitcast(self.builder.gep(data, [index]), self.context.get_value_type(vector).as_pointer())

    def llvm(self, name: str, *arguments: Any) -> Any:
        """Call one of LLVM's own functions, in its version for the last argument's type."""
        vector = arguments[-1].type
        shape = ir.FunctionType(self.returned, [argument.type for argument in arguments])
        full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, shape, full_name), arguments)


def define(function: Any, result: Callable[..., Any], emit: Callable[[Call], Any], *patterns: tuple[Any, ...]) -> Any:
    """Teach Numba `function` for the argument types that match a pattern."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, given: Any, keywords: Any) -> Any:
            given = [types.unliteral(argument) for argument in given]
            matches = any(len(given) == len(kinds) and all(map(isinstance, given, kinds)) for kinds in patterns)
            returned = result(*given) if matches else None
            return None if returned is None else signature(returned, *given)

    infer_global(function, types.Function(Template))
    for kinds in patterns:
        lower_builtin(function, *kinds)(lambda *call: emit(Call(*call)))
    return function


def _primitive(result: Callable[..., Any], emit: Callable[[Call], Any], *patterns: tuple[Any, ...]) -> Any:
    """A new function that exists only inside kernels."""

    def only_in_kernels(*arguments: Any) -> Any:
        raise TypeError("vectors exist only inside kernels")

    return define(only_in_kernels, result, emit, *patterns)


def _shared(*operands: Any) -> Any:
    """The one vector type among the operands. Vectors of two types never mix without `convert`."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _by_kind(dtype: Any, real: Any, signed: Any, unsigned: Any) -> Any:
    return real if isinstance(dtype, types.Float) else signed if getattr(dtype, "signed", False) else unsigned


def _operands(call: Call) -> list[Any]:
    return [call.vector(position, _shared(*call.types)) for position in range(len(call.types))]


def _arithmetic(*instructions: str | None) -> Callable[[Call], Any]:
    return lambda call: getattr(call.builder, _by_kind(call.result.dtype, *instructions))(*_operands(call))


def _comparison(symbol: str) -> Callable[[Call], Any]:
    def emit(call: Call) -> Any:
        instruction = _by_kind(_shared(*call.types).dtype, "fcmp_ordered", "icmp_signed", "icmp_unsigned")
        return getattr(call.builder, instruction)(symbol, *_operands(call))

    return emit


def _extreme(symbol: str) -> Callable[[Call], Any]:
    """A NaN in the first operand comes through, as in NumPy."""
    return lambda call: call.builder.select(_comparison(symbol)(call), *reversed(_operands(call)))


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
        define(getattr(operator, _operator), _shared, _arithmetic(*_instructions), *_PAIRS)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    define(getattr(operator, _name), lambda a, b: _shared(a, b).of(types.boolean), _comparison(_symbol), *_PAIRS)
define(np.minimum, _shared, _extreme(">"), *_PAIRS)
define(np.maximum, _shared, _extreme("<"), *_PAIRS)
define(operator.neg, _shared, lambda call: call.builder.fneg(*call.values), (Vector,))
define(operator.invert, _shared, lambda call: call.builder.not_(*call.values), (Vector,))
for _name, _llvm_name in {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "rint": "rint"}.items():
    define(
        getattr(np, _name), _shared, partial(lambda name, call: call.llvm(name, *call.values), _llvm_name), (Vector,)
    )
define(
    np.where,
    lambda mask, yes, no: _shared(yes, no),
    lambda call: call.builder.select(call.values[0], call.vector(1, call.result), call.vector(2, call.result)),
    *[(Vector, *pair) for pair in _PAIRS],
)


def _load(call: Call) -> Any:
    return call.builder.load(call.address(call.result), align=1)


def _halves(builder: Any, value: Any) -> list[Any]:
    half = value.type.count // 2
    return [builder.shuffle_vector(value, value, _numbers(range(at, at + half))) for at in (0, half)]


def _numbers(numbers: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(numbers)), list(numbers))


def _look_up(call: Call) -> Any:
    builder, table = call.builder, call.builder.load(call.address(Vector(types.float32, TABLE)), align=1)
    if TABLE == 1:
        return builder.shuffle_vector(table, table, _numbers([0] * WIDTH))
    halves = _halves(builder, call.values[2])
    shape = ir.FunctionType(table.type, [table.type, halves[0].type])
    name = "llvm.x86.avx512.permvar.sf.512" if _HAS_AVX512 else "llvm.x86.avx2.permps"
    permute = cgutils.get_or_insert_function(builder.module, shape, name)
    return builder.shuffle_vector(*(builder.call(permute, [table, half]) for half in halves), _numbers(range(WIDTH)))


def _gather(call: Call) -> Any:
    builder, found = call.builder, ir.Constant(call.returned, ir.Undefined)
    start = builder.bitcast(call.address(call.result), call.returned.element.as_pointer())
    for lane in map(ir.IntType(32), range(call.result.width)):
        place = builder.zext(builder.extract_element(call.values[2], lane), ir.IntType(64))
        found = builder.insert_element(found, builder.load(builder.gep(start, [place])), lane)
    return found


def _fetch(call: Call) -> Any:
    size = call.context.make_array(call.types[0])(call.context, call.builder, call.values[0]).nitems
    lane = call.values[1]
    by_lane = call.builder.icmp_signed(">", size, size.type(WIDTH))
    call.values = call.values[0], call.builder.select(by_lane, lane, lane.type(0))
    return _load(call)


def _store(call: Call) -> Any:
    call.builder.store(call.values[2], call.address(call.types[2]), align=1)
    return call.context.get_dummy_value()


def _convert(call: Call) -> Any:
    source, target = call.types[0].dtype, call.result.dtype
    if source == target:
        return call.values[0]
    growth = target.bitwidth - getattr(source, "bitwidth", 1)
    if isinstance(target, types.Float):
        instruction = _by_kind(source, "fpext" if growth > 0 else "fptrunc", "sitofp", "uitofp")
    elif isinstance(source, types.Float):
        instruction = "fptosi"
    else:
        instruction = "trunc" if growth < 0 else _by_kind(source, None, "sext", "zext") if growth else "bitcast"
    return getattr(call.builder, instruction)(call.values[0], call.returned)


def _fold(combine: Callable[[Any, Any, Any], Any]) -> Callable[[Call], Any]:
    """Reduce a vector to a number, by combining its halves until one lane is left."""

    def emit(call: Call) -> Any:
        value = call.values[0]
        while value.type.count > 1:
            value = combine(call.builder, *_halves(call.builder, value))
        return call.builder.extract_element(value, ir.IntType(32)(0))

    return emit


_PLACE = (types.Array, types.Integer)
_RETYPE = (Vector, types.NumberClass)

load = _primitive(lambda array, _: Vector(array.dtype, WIDTH), _load, _PLACE)
"""`load(array, index)`: the `WIDTH` numbers from `array.flat[index]` on."""
fetch = _primitive(lambda array, _: Vector(array.dtype, WIDTH), _fetch, _PLACE)
"""As `load`, from an array that has a value for each lane, or one vector for all of them."""
gather = _primitive(lambda array, _, places: places.of(array.dtype), _gather, (*_PLACE, Vector))
"""`gather(array, index, places)`: `array.flat[index + place]` in each lane, for int32 places."""
load_tile = _primitive(lambda array, _: Vector(array.dtype, TILE_BYTES * 8 // array.dtype.bitwidth), _load, _PLACE)
"""As `load`, for a vector of `TILE_BYTES`."""
load_lines = _primitive(
    lambda array, _, lines: Vector(array.dtype, len(lines) * CACHE_LINE * 8 // array.dtype.bitwidth),
    _load,
    (*_PLACE, types.UniTuple),
)
"""`load_lines(array, index, lines)`: a cache line for each entry of a tuple, whose length is part of its type."""
look_up = _primitive(lambda array, _, places: places.of(types.float32), _look_up, (*_PLACE, Vector))
"""`look_up(array, index, places)`: `array.flat[index + place]` in each lane, for float32 and places below `TABLE`."""
store = _primitive(lambda array, _, x: types.none if array.dtype == x.dtype else None, _store, (*_PLACE, Vector))
"""`store(array, index, vector)`."""
splat = _primitive(lambda x: Vector(x, WIDTH), lambda call: call.vector(0, call.result), (types.Number,))
"""`splat(number)`: the number in every lane."""
full_like = _primitive(_shared, lambda call: call.vector(1, call.result), (Vector, types.Number))
"""`full_like(vector, number)`: the number in every lane, in the vector's type."""
convert = _primitive(lambda x, to: x.of(to.dtype), _convert, _RETYPE, (Vector, Vector))
"""`convert(vector, np.float32)`: the same numbers in another type, or in that of another vector."""
reinterpret = _primitive(
    lambda x, to: x.of(to.dtype), lambda call: call.builder.bitcast(call.values[0], call.returned), _RETYPE
)
"""`reinterpret(vector, np.int32)`: the same bits in another type."""
_TRIPLES = [(first, Vector, last) for first, last in product([Vector, types.Number], repeat=2)]
fused = _primitive(_shared, lambda call: call.llvm("fma", *_operands(call)), *_TRIPLES)
"""`a * b + c` with one rounding, on every processor. It is slow on the few that cannot do it in hardware."""
multiply_add = _primitive(_shared, lambda call: call.llvm("fmuladd", *_operands(call)), *_TRIPLES)
"""`a * b + c`, fused only where that is fast. Not for anything that must agree bit for bit."""
any_lane = _primitive(lambda _: types.boolean, lambda call: call.llvm("vector.reduce.or", *call.values), (Vector,))
"""Whether a comparison holds in some lane."""
total = _primitive(lambda x: x.dtype, _fold(lambda builder, a, b: builder.fadd(a, b)), (Vector,))
"""The sum of a vector of floats."""
largest = _primitive(
    lambda x: x.dtype, _fold(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)), (Vector,)
)
"""The largest of a vector of floats."""
