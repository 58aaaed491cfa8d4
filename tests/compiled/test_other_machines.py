"""One fresh process stands for another machine: the plainest processor, checked bounds, and a read-only install."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import neurosim as ns
from tests.support import ROOT
from tests.support.portable import scenarios

# It has no main guard, like most scripts and every notebook.
SCRIPT = """
import sys
import neurosim as ns
from neurosim.cli import main
from tests.support.portable import scenarios

print(ns.__file__)
for name, scenario in scenarios().items():
    ns.run(scenario, workers=2).trajectories.to_parquet(f"{name}.parquet")
    if name != "independent":
        ns.replay(scenario, replicate=5).to_parquet(f"{name} events.parquet")
sys.argv = ["neurosim", "--help"]
main()
"""


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """The folder that the script ran in, and what it printed."""
    folder = tmp_path_factory.mktemp("elsewhere")
    package = shutil.copytree(
        Path(ns.__file__).parent, folder / "neurosim", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file where a folder should go stops even the superuser, who ignores permissions.
    for blocked in [folder / "home", *(path.with_name("__pycache__") for path in package.rglob("__init__.py"))]:
        blocked.touch()
    (folder / "script.py").write_text(SCRIPT)
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("NUMBA_", "XDG_"))}
    changed = {"HOME": str(folder / "home"), "NUMBA_CPU_NAME": "generic", "PYTHONPATH": str(ROOT)}
    changed["NUMBA_BOUNDSCHECK"] = "1"
    done = subprocess.run([sys.executable, "script.py"], cwd=folder, env=kept | changed, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return folder, done.stdout


def test_a_read_only_install_imports_runs_and_helps(elsewhere):
    folder, printed = elsewhere
    assert Path(printed.splitlines()[0]).is_relative_to(folder) and "Usage" in printed
    assert not list(folder.rglob("*.nbi"))


@pytest.mark.parametrize("name", ["spacing", "count", "independent"])
def test_traces_agree_bit_for_bit(elsewhere, name):
    there = pd.read_parquet(elsewhere[0] / f"{name}.parquet")
    assert_frame_equal(there, ns.run(scenarios()[name]).trajectories, check_exact=True)


@pytest.mark.parametrize("name", ["spacing", "count", "network"])
def test_losses_come_at_the_same_microsecond(elsewhere, name):
    there = pd.read_parquet(elsewhere[0] / f"{name} events.parquet")
    assert_frame_equal(there, ns.replay(scenarios()[name], replicate=5), check_exact=True)


def test_a_network_loses_the_same_neurons_and_agrees_to_rounding(elsewhere):
    there, here = pd.read_parquet(elsewhere[0] / "network.parquet"), ns.run(scenarios()["network"]).trajectories
    assert there["retained"].equals(here["retained"])
    assert_allclose(there[["output", "error", "recall"]], here[["output", "error", "recall"]], atol=1e-13)
