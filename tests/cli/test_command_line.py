"""The `neurosim` command."""

import io
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import neurosim as ns
from neurosim.catalogue import bundled_scenarios
from neurosim.cli.terminal import parse_settings
from tests.support import ROOT
from tests.support.builders import figures, traces
from tests.support.learners import dated_log


def test_list_names_every_bundled_scenario(command):
    status, out, _ = command("list")
    names = [line.split()[0] for line in out.splitlines()]
    assert status == 0 and names == list(bundled_scenarios()) and len(names) >= 4


@pytest.mark.parametrize("name", ["spacing", "ebbinghaus", "deep", "cepeda2008"])
def test_a_copy_from_init_runs_like_its_original(command, name):
    assert command("init", name, "mine/copy.toml")[0] == 0
    status, out, err = copied = command("run", "mine/copy.toml", "--replicates", "20")
    assert (status, err) == (0, "") and "holds" in out and len(out.splitlines()) < 60
    assert command("run", name, "--replicates", "20") == copied


def test_init_overwrites_nothing(command):
    Path("spacing.toml").write_text("mine")
    status, _, err = command("init", "spacing")
    assert (status, Path("spacing.toml").read_text()) == (2, "mine") and "already exists" in err


def test_run_prints_and_stores_what_python_gives(command):
    options = ["--replicates", "30", "--seed", "9", "--workers", "1", "--set", "schedules.weekly.gap=2 weeks"]
    status, out, _ = command("run", "spacing", *options, "--out", "results")
    expected = ns.run(ns.load("spacing", {"schedules.weekly.gap": 14}), replicates=30, seed=9)
    assert status == 0 and f"{figures(expected, 'recall', schedule='weekly')[-1]:.1%}" in out
    assert_frame_equal(ns.read_result("results").summary, expected.summary)


def test_a_violated_check_gives_status_1(command, monkeypatch):
    monkeypatch.setattr(ns.Result, "checks", ns.run(traces()).checks.assign(verdict="violated"))
    status, out, _ = command("run", "ebbinghaus", "--replicates", "2")
    assert status == 1 and "violated" in out


def test_replay_writes_the_log_as_csv(command):
    status, out, _ = command("replay", "spacing", "--replicate", "7", "--schedule", "daily", "--set", "network.items=2")
    expected = ns.replay(ns.load("spacing", {"network.items": 2}), 7, "daily")
    assert status == 0
    assert_frame_equal(pd.read_csv(io.StringIO(out)), expected)


def test_a_title_is_text(command):
    assert "[bold]Café[/oops] :smile:" in command("run", "ebbinghaus", "--set", "title=[bold]Café[/oops] :smile:")[1]


def test_a_narrow_encoding_still_gets_the_table(command, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert command("run", "ebbinghaus", "--set", "title=τ = 2")[0] == 0
    assert b"holds" in stream.buffer.getvalue()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("5", 5),
        (" 2 weeks ", "2 weeks"),
        ('"007"', "007"),
        ("[0, 1.5]", [0, 1.5]),
        ("[0, 20 min]", [0, "20 min"]),
        ("[recall,retained]", ["recall", "retained"]),
        ("{times = [1]}", {"times": [1]}),
        ("a=b", "a=b"),
        ("", None),
    ],
)
def test_the_values_of_set(text, value):
    assert parse_settings([f"a.b={text}"]) == {"a.b": value}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run spacng", "Did you mean 'spacing'"),
        ("init spacng", "Did you mean 'spacing'"),
        ("run spacing --set forgetting.stabilty=3", "Did you mean 'stability'"),
        ("run spacing --set stability=3", "belongs in [forgetting]"),
        ("run spacing --set stability", "KEY=VALUE"),
        ("run spacing --set probes.times=0,1,7", "a list in brackets"),
        ("run spacing --set forgetting.stability=nan", "forgetting.stability = nan"),
        ("run spacing --set network.items=1000000000000", "GB of memory"),
        ("run spacing --replicates 0", "replicates = 0"),
        ("run spacing --replicates many", "--replicates"),
        ("run spacing --workers 0", "workers = 0"),
        ("run spacing --seed -1", "seed = -1"),
        ("replay spacing --schedule weakly", "Did you mean 'weekly'"),
    ],
)
def test_bad_input_gives_status_2_and_a_message(command, arguments, words):
    status, out, err = command(*arguments.split())
    assert (status, out) == (2, "") and words in err


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_ctrl_c_stops_a_long_run(tmp_path):
    # A shell starts its background jobs deaf to SIGINT, and children inherit that.
    script = "import signal; signal.signal(2, signal.default_int_handler); from neurosim.cli import main; main()"
    options = ["--replicates", "200000", "--set", "network.items=50000", "--out", str(tmp_path)]
    child = subprocess.Popen(
        [sys.executable, "-c", script, "run", "spacing", *options],
        cwd=Path(ns.__file__).parents[1],
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        while child.poll() is None and not (tmp_path / "scenario.toml").exists():
            time.sleep(0.05)
        time.sleep(0.3)
        child.send_signal(signal.SIGINT)
        _, errors = child.communicate(timeout=30)  # the run itself would take hours
    finally:
        child.kill()
    assert (child.returncode, errors.strip()) == (130, "Stopped.")


def test_fit_writes_a_scenario_that_runs(command):
    study = ROOT / "analysis/data/cepeda2008.csv"
    status, out, _ = command(
        "fit", str(study), "--free", "gain,recruit", "--out", "mine.toml", "--plot", "fit.png", "--report", "fit.html"
    )
    assert status == 0 and "held out" in out and Path("fit.png").stat().st_size
    assert "On held-out rows" in Path("fit.html").read_text(encoding="utf-8")
    assert command("fit", str(study), "--report", "fit.html")[0] == command("fit", str(study), "--report", "a")[0] == 2
    assert ns.load("mine.toml") == ns.fit(study, free=["gain", "recruit"]).scenario
    assert command("run", "mine.toml", "--replicates", "20")[0] == 0
    assert command("fit", str(study), "--out", "mine.toml")[0] == command("fit", str(study), "--exam", "9")[0] == 2
    assert command("fit", str(study), "--at-risk", "weak.csv")[0] == 2


def test_fit_goes_on_from_a_log_to_an_exam(command):
    dated_log().to_csv("log.csv")
    status, out, _ = command("fit", "log.csv", "--exam", "3 days", "--out", "mine.toml", "--report", "me.html")
    assert all(words in Path("me.html").read_text(encoding="utf-8") for words in ("Paired", "at risk", "[network"))
    assert status == 0 and all(words in out for words in ("Calibration", "at risk", "no reviews"))
    assert ns.load("mine.toml") == ns.fit("log.csv").going_on(3)
