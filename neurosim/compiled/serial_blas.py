"""Products on one thread. Threaded ones round differently, and training magnifies that."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _limit, _inside = threading.Lock(), ExitStack(), set[object]()


@cache
def _blas(with_scipy: bool) -> ThreadpoolController:
    """Finding the libraries is slow. SciPy may load its own later than NumPy does."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit is the whole process's, so it lasts until the last thread leaves."""
    with _lock:
        blas = _blas("scipy.linalg" in sys.modules)
        if any(library.num_threads > 1 for library in blas.lib_controllers):
            _limit.enter_context(blas.limit(limits=1))
        _inside.add(token := object())
    try:
        yield
    finally:
        with _lock:
            _inside.remove(token)
            if not _inside:
                _limit.close()
