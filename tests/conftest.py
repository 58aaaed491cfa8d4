"""Fixtures that any test may ask for."""

import gc
import os
import sys

import pytest

from neurosim.cli import main

# On arrays this small, other threads would only spin. NumPy and PyTorch read these when they are first imported.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


@pytest.fixture(autouse=True)
def _old_objects_frozen():
    """Or each full collection would search all that Numba and PyTorch have made so far."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run in an empty folder, and give the status, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["neurosim", *arguments])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return run
