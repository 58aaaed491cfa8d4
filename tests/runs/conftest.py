"""Fixtures for the tests of runs."""

import pytest

from neurosim.engine.plan import Plan
from neurosim.runs.folder import shards

BLOCK = 512


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of `BLOCK` replicates, each a shard of its own. They still go to threads to be simulated and written."""
    monkeypatch.setattr(Plan, "block_size", BLOCK)
    monkeypatch.setattr(shards, "_ROWS_IN_A_SHARD", 1)
    monkeypatch.setattr(shards, "_FEW_ROWS", BLOCK)
