"""Runs in a process of their own: one that is like a notebook, and one that is killed outright."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

import neurosim as ns
from tests.support import ROOT
from tests.support.builders import assert_same_run, assert_same_table, refusal_of, traces

# A notebook's cell has no file and no main guard, runs inside an event loop, and defines its functions in `__main__`.
NOTEBOOK = """
import asyncio, sys
import neurosim as ns
from tests.support.builders import traces

async def cell():
    scenario = traces({"replicates": 4500, "schedules.own": {"function": lambda history: 1 + history.streak}})
    result = ns.run(scenario, workers=3)
    print(*sys.modules)
    result.trajectories.to_parquet("in memory.parquet")
    await asyncio.to_thread(ns.run, scenario, workers=2, out="stored")

asyncio.run(cell())
print(*sys.modules)
"""

KILLED = """
from pathlib import Path
import psutil
import neurosim as ns
from tests.support.builders import traces
from neurosim.runs.folder import shards

def kill(done, total):
    if len(list(Path("run/trajectories").glob("[0-9]*"))) >= 2:
        psutil.Process().kill()

shards._ROWS_IN_A_SHARD = 1
ns.run(traces({"replicates": 13_000, "sweep": {"forgetting.stability": [1, 5]}}), workers=1, out="run", progress=kill)
"""


def python(code, folder):
    paths = os.pathsep.join(map(str, [Path(ns.__file__).parents[1], ROOT]))
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": paths}, "timeout": 300}
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def test_a_lambda_schedule_runs_on_workers_in_a_notebook_which_loads_no_library_that_it_does_not_need(tmp_path):
    scenario = traces({"replicates": 4500, "schedules.own": {"function": lambda history: 1 + history.streak}})
    expected = ns.run(scenario, workers=1)  # first, so that the other process finds the kernels compiled
    done = python(NOTEBOOK, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    after_running, after_storing = (set(line.split()) for line in done.stdout.splitlines())
    assert not after_running & {"jinja2", "pyarrow.parquet"}
    assert "jinja2" in after_storing and "matplotlib" not in after_storing
    assert_same_table(pd.read_parquet(tmp_path / "in memory.parquet"), expected.trajectories)
    assert_same_run(ns.read_result(tmp_path / "stored"), expected)


def test_a_killed_sweep_with_a_part_cut_short_resumes_on_other_workers(tmp_path):
    expected = ns.run(scenario := traces({"replicates": 13_000, "sweep": {"forgetting.stability": [1, 5]}}))
    done, folder = python(KILLED, tmp_path), tmp_path / "run"
    assert done.returncode != 0 and done.stderr == ""
    assert "unfinished" in refusal_of(ns.read_result, folder)
    cut, whole, *_ = sorted(folder.glob("trajectories/[0-9]*"))
    cut.write_bytes(cut.read_bytes()[:100])
    written = whole.stat().st_mtime_ns
    assert "gain" in refusal_of(ns.run, scenario.replace({"reinforcement.gain": 2}), out=folder)
    assert_same_run(ns.run(scenario, workers=3, out=folder), expected)
    assert whole.stat().st_mtime_ns == written
