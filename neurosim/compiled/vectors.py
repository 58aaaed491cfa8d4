"""Explicit SIMD vectors for Numba: how kernels load, store, convert and reduce them. `operators` has their arithmetic.

LLVM splits a vector over as many registers as the processor needs, and lanes never mix, so results do not depend on
the width. Only `multiply_add` and `total` may round differently.

Loads and stores index the flat memory of a C-contiguous array and are not bounds-checked: pad arrays with `padded`.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numpy.typing import DTypeLike, NDArray

from neurosim.compiled.operators import Call, Vector, by_kind, define, shared_type
from neurosim.compiled.pipeline import define_as

Lanes: TypeAlias = Any
"""A vector inside a kernel; for a law called from Python, an array or a number."""
Place: TypeAlias = int | tuple[int]
"""The first lane of a vector; or in a tuple one lane, whose number `load` and `fetch` then give in every lane."""
Array: TypeAlias = NDArray[Any]

# What Numba compiles for. Its settings can hold that below the host's, by a list of features or by a name alone.
_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
_HAS_AVX512 = "+avx512f" in _FEATURES
_NAMED_AVX2 = str(config.CPU_NAME).startswith(("haswell", "skylake", "znver", "x86-64-v3"))
_HAS_AVX2 = "+avx2" in _FEATURES or (_NAMED_AVX2 and config.CPU_FEATURES == "")
WIDTH = 32 if _HAS_AVX512 else 16
"""Lanes of a vector: two registers of float32, so that one's latency hides behind the other's work."""
WIDE = 64 if _HAS_AVX512 else WIDTH
"""Lanes for a long chain of steps on a few values, such as a random draw, if there are registers to spare."""
TILE_BYTES = 256 if _HAS_AVX512 else 64
"""The size of the vectors of `load_tile`: six of them fill three quarters of the registers."""
TABLE = 16 if _HAS_AVX512 else 8 if _HAS_AVX2 else 1
"""The entries of a table that `look_up` can search in one instruction."""
CONVERTS_INT64 = _HAS_AVX512
"""Whether the processor can turn a whole vector of int64 into float32."""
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


def _primitive(result: Callable[..., Any], emit: Callable[[Call], Any], *patterns: tuple[Any, ...]) -> Any:
    """A new function that exists only inside kernels."""

    def only_in_kernels(*arguments: Any) -> Any:
        raise TypeError("vectors exist only inside kernels")

    return define(only_in_kernels, result, emit, *patterns)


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
    if isinstance(call.types[0], types.Number):
        return call.vector(0, call.result)
    builder, size, (array, lane), parts = call.builder, call.field("nitems"), call.values, []
    by_lane = builder.icmp_signed(">", size, size.type(WIDTH))
    for offset in range(0, call.result.width, WIDTH):
        call.values = array, builder.select(by_lane, builder.add(lane, lane.type(offset)), lane.type(0))
        parts.append(builder.load(call.address(Vector(call.result.dtype, WIDTH)), align=1))
    return builder.shuffle_vector(parts[0], parts[-1], _numbers(range(call.result.width)))


def _store(call: Call) -> Any:
    builder, value, kind = call.builder, call.values[2], call.types[2]
    if not _HAS_AVX512:  # LLVM would turn a store of `np.where` into a masked store, which AMD's older cores do slowly
        kind = Vector(types.float32, kind.width * kind.dtype.bitwidth // 32)
        floats = call.context.get_value_type(kind)
        value = call.llvm("arithmetic.fence", builder.bitcast(value, floats), returned=floats)
    builder.store(value, call.address(kind), align=1)
    return call.context.get_dummy_value()


def _prefetch(call: Call) -> Any:
    start, number = call.address(Vector(types.uint8, CACHE_LINE)), ir.IntType(32)
    shape = ir.FunctionType(ir.VoidType(), [start.type, number, number, number])
    prefetch = cgutils.get_or_insert_function(call.builder.module, shape, "llvm.prefetch.p0")
    for line in range(WIDTH * call.types[0].dtype.bitwidth // 8 // CACHE_LINE):
        call.builder.call(prefetch, [call.builder.gep(start, [number(line)]), number(0), number(3), number(1)])
    return call.context.get_dummy_value()


def _convert(call: Call) -> Any:
    source, target = call.types[0].dtype, call.result.dtype
    if source == target:
        return call.values[0]
    growth = target.bitwidth - getattr(source, "bitwidth", 1)
    if isinstance(target, types.Float):
        instruction = by_kind(source, "fpext" if growth > 0 else "fptrunc", "sitofp", "uitofp")
    elif isinstance(source, types.Float):
        instruction = "fptosi"
    else:
        instruction = "trunc" if growth < 0 else by_kind(source, None, "sext", "zext") if growth else "bitcast"
    return getattr(call.builder, instruction)(call.values[0], call.returned)


def _polynomial(call: Call) -> Any:
    numbers = cgutils.unpack_tuple(call.builder, call.values[1])
    terms = [call.spread(number, call.types[1].dtype, call.result) for number in reversed(numbers)]
    return reduce(lambda value, term: call.llvm("fma", value, call.values[0], term), terms)


def _high_product(call: Call) -> Any:
    builder, pairs = call.builder, Vector(types.uint64, call.result.width // 2)
    wide, factor = builder.bitcast(call.values[0], call.context.get_value_type(pairs)), call.vector(1, pairs)
    halves = builder.and_(wide, wide.type(2**32 - 1)), builder.lshr(wide, wide.type(32))
    even, odd = (builder.bitcast(builder.mul(half, factor), call.returned) for half in halves)
    return _in_fours(builder, (1, 3, even.type.count + 1, even.type.count + 3), even, odd)


def _in_fours(builder: Any, order: Sequence[int], first: Any, second: Any) -> Any:
    places = [start + place for start in range(0, first.type.count, 4) for place in order]
    return builder.shuffle_vector(first, second, _numbers(places))


def _count_true(call: Call) -> Any:
    bits = call.builder.bitcast(call.values[0], ir.IntType(call.types[0].width))
    return call.builder.zext(call.builder.ctpop(bits), call.returned)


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
_SOURCES = _PLACE, (types.Number, types.Integer)
fetch = _primitive(lambda source, _: Vector(getattr(source, "dtype", source), WIDTH), _fetch, *_SOURCES)
"""As `load`, from an array that has a value for each lane or one vector for all of them, or from a number."""
fetch_wide = _primitive(lambda source, _: Vector(getattr(source, "dtype", source), WIDE), _fetch, *_SOURCES)
"""As `fetch`, for `WIDE` lanes. It may read one vector past the end, for which `aligned_empty` leaves room."""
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
prefetch = _primitive(lambda *_: types.none, _prefetch, _PLACE)
"""`prefetch(array, index)`: ask for what `load` will need soon. A place outside the array does no harm."""
splat = _primitive(lambda x: Vector(x, WIDTH), lambda call: call.vector(0, call.result), (types.Number,))
"""`splat(number)`: the number in every lane."""
full_like = _primitive(shared_type, lambda call: call.vector(1, call.result), (Vector, types.Number))
"""`full_like(vector, number)`: the number in every lane, in the vector's type."""
convert = _primitive(lambda x, to: x.of(to.dtype), _convert, _RETYPE, (Vector, Vector))
"""`convert(vector, np.float32)`: the same numbers in another type, or in that of another vector."""
reinterpret = _primitive(
    lambda x, to: x.of(to.dtype), lambda call: call.builder.bitcast(call.values[0], call.returned), _RETYPE
)
"""`reinterpret(vector, np.int32)`: the same bits in another type."""
_TRIPLES = [(first, Vector, last) for first, last in product([Vector, types.Number], repeat=2)]
fused = _primitive(shared_type, lambda call: call.llvm("fma", *call.operands()), *_TRIPLES)
"""`a * b + c` with one rounding, on every processor. It is slow on the few that cannot do it in hardware."""
polynomial = _primitive(lambda x, _: x, _polynomial, (Vector, types.UniTuple))
"""`polynomial(x, coefficients)`: Σ coefficients[k]·xᵏ, by Horner's rule in `fused` steps."""
multiply_add = _primitive(shared_type, lambda call: call.llvm("fmuladd", *call.operands()), *_TRIPLES)
"""`a * b + c`, fused only where that is fast. Not for anything that must agree bit for bit."""
any_lane = _primitive(lambda _: types.boolean, lambda call: call.llvm("vector.reduce.or", *call.values), (Vector,))
"""Whether a comparison holds in some lane."""
count_true = _primitive(lambda _: types.intp, _count_true, (Vector,))
"""In how many lanes a comparison holds."""
swapped = _primitive(shared_type, lambda call: _in_fours(call.builder, (0, 2, 1, 3), *call.values * 2), (Vector,))
"""With the middle two of every four lanes changed round."""
high_product = _primitive(shared_type, _high_product, (Vector, types.Integer))
"""The upper half of a product of uint32. It comes `swapped`, which saves the processor a step."""
pointer = _primitive(
    lambda _, to: types.CPointer(to.dtype),
    lambda call: call.builder.inttoptr(call.values[0], call.returned),
    (types.Integer, types.NumberClass),
)
"""`pointer(address, np.uint32)`: the memory there, to be indexed as a flat array."""
total = _primitive(lambda x: x.dtype, _fold(lambda builder, a, b: builder.fadd(a, b)), (Vector,))
"""The sum of a vector of floats."""
largest = _primitive(
    lambda x: x.dtype, _fold(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)), (Vector,)
)
"""The largest of a vector of floats."""


def _one_in_all_lanes(array: Array, place: tuple[int]) -> Lanes:
    return splat(array[np.uintp(place[0])])


def _fetched_in_all_lanes(array: Array, place: tuple[int]) -> Lanes:
    return splat(array[np.uintp(place[0] if array.size > WIDTH else 0)])


define_as(load, lambda *_: _one_in_all_lanes, (types.Array, types.UniTuple))
define_as(fetch, lambda *_: _fetched_in_all_lanes, (types.Array, types.UniTuple))
