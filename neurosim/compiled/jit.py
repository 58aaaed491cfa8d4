"""The two decorators that compile: `kernel` for what Python calls, `inline` for what kernels call."""

import hashlib
import pickle
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from neurosim.compiled.pipeline import OPTIONS, KernelCompiler, define_as

Function = TypeVar("Function", bound=Callable[..., object])

_IMPORT = re.compile(r"^from (neurosim[\w.]*) import (\w*)", re.MULTILINE)


@cache
def _compiled_source(module: str) -> str:
    """That of a module with compiled code, or else nothing."""
    path = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py")
    text = path.read_text("utf-8") if path.is_file() else ""
    return text if module.startswith("neurosim.compiled.") or "compiled.jit" in text else ""


@cache
def _source_digest(module: str) -> str:
    """Numba's cache misses edits to a callee in another file, so a kernel is cached under a digest of those too."""
    modules = ["neurosim.compiled.elementary", module]
    for reached in modules:  # which grows
        for package, name in _IMPORT.findall(_compiled_source(reached)):
            modules += [one for one in (package, f"{package}.{name}") if one not in modules]
    return hashlib.sha256("".join(map(_compiled_source, modules)).encode()).hexdigest()[:12]


class _CheckedFiles:
    """Numba's cache files, each with its key and a checksum, since damaged machine code would crash or mislead."""

    def __init__(self, files: Any) -> None:
        self._files, self.flush = files, files.flush

    def save(self, key: object, data: object) -> None:
        self._files.save(key, zlib.compress(dumps((key, data)), level=0))

    def load(self, key: object) -> object:
        try:
            entry = self._files.load(key)
            stored_key, data = pickle.loads(zlib.decompress(entry)) if entry else (None, None)
            return data if stored_key == key else None
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None


class _Cache(FunctionCache):  # type: ignore[misc]
    """A cache only saves time. If it is damaged or cannot be written, the kernel is compiled and the run goes on."""

    def __init__(self, function: object) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self._cache_file)

    def load_overload(self, signature: object, context: object) -> object:
        return self._load_overload(signature, context)  # without first importing all that only a compiler needs

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(Exception):  # saving also reads the index, which may be damaged and read-only
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile on the first call, keep the result on disk, and release the GIL while running."""
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    compiled = numba.njit(function, nogil=True, pipeline_class=KernelCompiler, **OPTIONS)
    with suppress(RuntimeError, OSError):  # no folder is writable
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Let kernels call `function`, which stays plain Python for callers with NumPy arrays."""
    define_as(function, lambda *_: function, (numba.types.Type,) * function.__code__.co_argcount)
    return function
