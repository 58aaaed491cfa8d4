"""What keeps these many small tests quick."""

import gc
import sys

import pytest


@pytest.fixture(autouse=True)
def _old_objects_frozen():
    """Or each full collection would search all that Numba and PyTorch have made so far."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _pytorch_on_one_thread():
    """On tensors this small, its other threads would only spin."""
    if not (torch := sys.modules.get("torch")):
        yield
        return
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
