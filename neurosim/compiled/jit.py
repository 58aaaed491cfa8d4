"""The two decorators that compile: `kernel` for what Python calls, `inline` for what kernels call."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., object])

# No fastmath, so that every processor rounds alike. Kernels allocate nothing, and so need no reference counts.
OPTIONS = {"_nrt": False, "error_model": "numpy"}
INLINE_OPTIONS = OPTIONS | {"forceinline": True}


@cache
def _source_digest() -> str:
    """Numba's cache misses edits to a callee in another file, so kernels are cached under a digest of them all."""
    sources = {path: path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))}
    compiled = (text for path, text in sources.items() if path.parent.name == "compiled" or b"compiled.jit" in text)
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile on the first call, keep the result on disk, and release the GIL while running."""
    function.__qualname__ += f"_{_source_digest()}"
    try:
        compiled = numba.njit(function, nogil=True, cache=True, **OPTIONS)
    except RuntimeError:  # no folder is writable
        compiled = numba.njit(function, nogil=True, **OPTIONS)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Let kernels call `function`, which stays plain Python for callers with NumPy arrays."""
    register_jitable(**INLINE_OPTIONS)(function)
    return function
