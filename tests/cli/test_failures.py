"""Commands that meet a full disk, a closed pipe, a narrow encoding or a fault. Status 1 is never one of these."""

import io
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import neurosim as ns
from tests.support import ROOT
from tests.support.builders import layered, refusal_of

TEXT = str(Path(__file__).with_name("text.toml"))
STUDY = str(ROOT / "analysis/data/cepeda2008.csv")
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@contextmanager
def file_size_limit(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        (["init", "spacing"], 100),
        (["init", "digits"], 5000),
        (["optimize", "spacing", "--sessions", "2", "--exam", "9", "--out", "best.toml"], 100),
        (["fit", STUDY, "--free", "gain", "--out", "fit.toml", "--report", "fit.html"], 5000),
    ],
)
def test_a_full_disk_leaves_no_file_and_the_command_can_be_repeated(command, arguments, limit):
    with file_size_limit(limit):
        status, _, err = command(*arguments)
    assert status == 2 and "cannot be written: File too large" in err and not list(Path().iterdir())
    assert command(*arguments)[0] == 0


def test_a_failed_save_keeps_the_old_network_and_a_good_one_follows_a_link(tmp_path):
    path, link, network = tmp_path / "net.npz", tmp_path / "link.npz", layered().network
    path.write_bytes(b"old")
    path.chmod(0o600)
    link.symlink_to(path)
    with file_size_limit(100):
        assert "File too large" in refusal_of(network.save, link)
    assert path.read_bytes() == b"old" and len(list(tmp_path.iterdir())) == 2
    network.save(link)
    assert link.is_symlink() and ns.Network.load(path).layers == network.layers
    assert path.stat().st_mode % 0o1000 == 0o600


@pytest.mark.parametrize("other", ["x.html", "./x.html", "here/x.html"])
def test_two_options_cannot_share_a_file(command, other):
    Path("here").symlink_to(".")
    status, _, err = command("fit", STUDY, "--out", "x.html", "--report", other)
    assert status == 2 and "is also the file of --out" in err and not Path("x.html").exists()


@pytest.mark.parametrize("out", ["best.toml", "sent/best.toml"])
def test_an_optimised_scenario_has_no_absolute_path_and_runs_when_moved(command, tmp_path, out):
    Path("work").mkdir()
    os.chdir("work")
    layered().network.save("net.npz")
    Path("task.csv").write_text("a,b,y\n0,1,0\n1,0,1\n")
    keys = 'network.path = "net.npz"\ntask.path = "task.csv"\nforgetting.stability = 9\nreinforcement.gain = 1'
    Path("mine.toml").write_text(f"{keys}\nreplicates = 2\nprobes.times = [1]")
    assert command("optimize", "mine.toml", "--sessions", "1", "--exam", "1", "--out", out)[0] == 0
    assert not re.search(r'"/|\.\./', Path(out).read_text())
    expected = ns.run(out).summary
    os.chdir(tmp_path)
    moved = shutil.move(Path("work", out).parent, "moved")
    assert_frame_equal(ns.run(Path(moved, "best.toml")).summary, expected)


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", TEXT, "--out", "o\x1b[2J"],
        ["run", TEXT, "--set", "sweep.forgetting.stability=[{label='\x9b2J\u202e', value=1}, 2]"],
        ["run", TEXT, "--set", "\x1b[2J=1"],
        ["replay", TEXT],
        ["replay", TEXT, "--schedule", "nothing"],
        ["init", "spacing", "\x1b[2J.toml"],
    ],
)
def test_no_control_character_is_printed(command, arguments):
    _, out, err = command(*arguments)
    assert not CONTROL.search(out + err) and "\\x1b[" in out + err


def test_a_replay_is_utf_8_in_any_locale(command, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert command("replay", TEXT)[0] == 0
    assert "猫" in pd.read_csv(io.BytesIO(stream.buffer.getvalue()))["item"].tolist()


@pytest.mark.parametrize("arguments", ["list", "--help", "run ebbinghaus", "replay ebbinghaus"])
def test_a_closed_pipe_ends_a_command_quietly(command, monkeypatch, arguments):
    reading, writing = os.pipe()
    os.close(reading)
    monkeypatch.setattr(sys, "stdout", os.fdopen(writing, "w"))
    monkeypatch.setattr(sys, "stderr", errors := io.StringIO())
    assert (command(*arguments.split())[0], errors.getvalue()) == (141, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs Linux's full device")
def test_a_full_output_is_one_line_of_error():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([sys.executable, "-m", "neurosim", "list"], cwd=ROOT, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"error: the output cannot be written: No space left on device.\n")


@pytest.mark.parametrize("fault", [ZeroDivisionError, EOFError])
def test_an_unexpected_exception_gives_status_3(command, monkeypatch, fault):
    def fail(*_):
        raise fault

    monkeypatch.setattr("neurosim.load", fail)
    status, _, err = command("run", "spacing")
    assert status == 3 and fault.__name__ in err


def test_an_argument_that_is_not_text_is_refused(command):
    status, _, err = command("run", "ebbinghaus", "--set", "title=\udcff", "--out", "run")
    assert status == 2 and "not text" in err


@pytest.mark.parametrize("depth", [30, 200, 400, 2000, 200_000])
def test_deep_nesting_is_refused(command, depth):
    key, brackets = ".".join("a" * depth), "[" * depth + "1" + "]" * depth
    braces = "{a=" * depth + "1" + "}" * depth
    settings = [f"{key}=1", f"sweep.{key}=[1]", f"probes.times={brackets}", f"probes.times={braces}"]
    settings += [f"sweep.seed={brackets}", f"sweep.seed=[{braces}]", f"probes.times={brackets.replace('1', 'a b')}"]
    settings += [f"forgetting.stability={brackets}", "seed=" + "9" * 5000]
    for setting in settings:
        status, _, err = command("run", "spacing", "--set", setting)
        assert status == 2 and len(err) < 2000, setting[:40]
    for text in (f"[{key}]", f"[sweep.{key}]", f'[sweep]\n"{key}" = [1]', f"[[sweep.seed]]\n{key} = 1"):
        Path("deep.toml").write_text(f'preset = "flashcards"\n[probes]\ntimes = [30]\n{text}')
        status, _, err = command("run", "deep.toml")
        assert status == 2 and len(err) < 2000, text[:40]
