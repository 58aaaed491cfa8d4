"""Stored runs that are killed, damaged, extended, locked or short of room. `benchmarks/studies.py` goes further."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import neurosim as ns
from neurosim.runs import blocks, executors
from tests.runs.conftest import BLOCK
from tests.support import ROOT
from tests.support.builders import assert_same_run, assert_same_table, layered, refusal_of, traces

VERSION_1 = ROOT / "tests/version-1"


@pytest.fixture(autouse=True)
def small_parts_and_no_plot(small_blocks, monkeypatch):
    monkeypatch.setattr("neurosim.reports.report.run_report", lambda *_: "")


@pytest.fixture
def simulated(monkeypatch):
    """The jobs that get simulated."""
    jobs = []
    monkeypatch.setattr(executors, "simulate_block", lambda *task: jobs.append(task[1]) or blocks.simulate_block(*task))
    return jobs


def study():
    changes = {"replicates": 3 * BLOCK, "probes": {"times": [3, 9], "by": ["item"]}, "schedules.once.times": [0]}
    return traces(changes | {"sweep": {"forgetting.stability": [2, 5]}})


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "one bit": flip,
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "zeros": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "another part": lambda path: shutil.copyfile(min(path.parent.iterdir()), path),
    "gone": Path.unlink,
}


@pytest.mark.parametrize("table", ["trajectories", "trajectories_by_item"])
def test_a_damaged_part_is_noticed_and_it_alone_is_made_again(table, tmp_path, simulated):
    expected = ns.run(study(), out=tmp_path)
    rows = expected.trajectories_by("item")
    for kind, damage in DAMAGE.items():
        damage(sorted((tmp_path / table).iterdir())[4])
        stored = ns.read_result(tmp_path)
        assert "again to mend it" in refusal_of(lambda own: (own.trajectories, own.trajectories_by("item")), stored)
        simulated.clear()
        assert_frame_equal(ns.run(study(), out=tmp_path).summary, expected.summary, check_exact=True)
        assert simulated == [blocks.Job("once", range(BLOCK, 2 * BLOCK), 0)], kind
        assert_same_table(stored.trajectories_by("item"), rows)
        assert_same_table(pd.read_parquet(tmp_path / "trajectories_by_item"), rows)


@pytest.mark.parametrize("name", ["summary.parquet", "checks.parquet", "scenario.toml", "inputs/network.npz"])
def test_other_damaged_files_are_mended(name, tmp_path):
    ns.run(layered(), out=tmp_path)
    whole = (tmp_path / name).read_bytes()
    flip(tmp_path / name)
    assert f"{name} is damaged" in refusal_of(ns.read_result, tmp_path)
    ns.run(layered(), out=tmp_path)
    assert (tmp_path / name).read_bytes() == whole


def test_an_edited_scenario_does_not_resume_its_folder(tmp_path):
    ns.run(traces(), out=tmp_path)
    (path := tmp_path / "scenario.toml").write_text(path.read_text().replace("gain = 1.5", "gain = 2.5"))
    assert "gain is 1.5 there and 2.5 here" in refusal_of(ns.run, path, out=tmp_path)


def test_a_run_stopped_at_each_of_its_writes_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    scenario, rename, allowed = layered({"replicates": BLOCK + 9, "probes.by": ["layer"]}), Path.replace, 0

    def rename_or_die(hidden, target):
        if not next(budget, False):
            hidden.with_name(".neurosim-left.tmp").write_bytes(b"half")
            raise KeyboardInterrupt
        rename(hidden, target)

    monkeypatch.setattr(Path, "replace", rename_or_die)
    expected = ns.run(scenario)
    while True:
        out, budget = tmp_path / str(allowed), iter([True] * allowed)
        try:
            ns.run(scenario, out=out)
            break
        except KeyboardInterrupt:
            budget, allowed = iter([True] * 99), allowed + 1
        assert_same_run(ns.run(scenario, out=out), expected)
        assert list(out.rglob(".*")) == [out / ".lock"]
    assert allowed > 12


@pytest.mark.parametrize("build", [study, lambda: layered(sizes=(2, 40, 30, 2), dtype=np.float32)])
def test_more_replicates_extend_a_finished_run(build, tmp_path, simulated):
    short = ns.run(build(), replicates=301, out=tmp_path)
    simulated.clear()
    ns.run(build(), replicates=1603, out=tmp_path, workers=1)
    assert min(job.replicates.start for job in simulated) == 301
    stored = ns.read_result(tmp_path)
    assert stored.scenario.replicates == 1603
    assert_same_run(stored, ns.run(build(), replicates=1603))
    assert_same_run(short, ns.run(build(), replicates=301))
    assert "already holds 1,603" in refusal_of(ns.run, build(), replicates=301, out=tmp_path)


def interrupt(done, total):
    if done > 6 * BLOCK:
        raise KeyboardInterrupt


@pytest.mark.parametrize("then", [100, 150, BLOCK + 100, 2 * BLOCK])
def test_a_stopped_extension_leaves_the_finished_run_and_its_own_work(then, tmp_path, simulated):
    finished = ns.run(study(), replicates=100, out=tmp_path).scenario
    with pytest.raises(KeyboardInterrupt):
        ns.run(study(), replicates=2_000_000, out=tmp_path, progress=interrupt)
    assert_same_run(ns.read_result(tmp_path), ns.run(finished))
    assert ns.load(tmp_path / "scenario.toml").replicates == 100
    assert "already holds 100" in refusal_of(ns.run, study(), replicates=99, out=tmp_path)
    expected = ns.run(study(), replicates=then)
    assert_same_run(ns.run(study(), replicates=then, out=tmp_path), expected)
    assert_same_run(ns.read_result(tmp_path), expected)
    assert_same_table(pd.read_parquet(tmp_path / "trajectories"), expected.trajectories)
    expected = ns.run(study(), replicates=4 * BLOCK + 100)
    simulated.clear()
    assert_same_run(ns.run(expected.scenario, out=tmp_path), expected)
    assert all(job.replicates.stop <= 2 * BLOCK + 100 for job in simulated if job.series == (0, "plan"))


def test_a_stopped_run_that_was_too_long_is_finished_at_a_precision(tmp_path):
    ns.run(traces(), replicates=20, out=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        ns.run(traces(), replicates=2_000_000, out=tmp_path, progress=interrupt)
    expected = ns.run(traces(), precision=0.015)
    assert_same_run(ns.run(traces(), precision=0.015, out=tmp_path), expected)
    assert_same_table(pd.read_parquet(tmp_path / "trajectories"), expected.trajectories)


def test_a_rerun_touches_nothing_that_it_did_not_write(tmp_path):
    mine, other = tmp_path / "mine", tmp_path / "other"
    ns.run(traces(), out=mine)
    ns.run(traces(), seed=2, replicates=50, out=other)
    for copy in ("backup", "events", "trajectories/old"):
        shutil.copytree(other / "trajectories", mine / copy)
    (mine / "link").symlink_to(other / "trajectories")
    for name in ("backup/.notes.parquet", "trajectories/.notes.parquet", ".summary.csv"):
        (mine / name).write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path.parent != mine}
    assert_same_run(ns.run(traces(), replicates=30, out=mine), ns.run(traces(), replicates=30))
    assert {path: path.read_bytes() for path in before} == before and (mine / ".summary.csv").read_text() == "mine"
    foreign = Path(shutil.copy(min((other / "trajectories").iterdir()), mine / "trajectories"))
    assert "is from another run" in refusal_of(ns.run, traces(), replicates=50, out=mine) and foreign.exists()


def test_comments_and_edits_survive_a_rerun(tmp_path):
    ns.run(traces(), replicates=20, out=tmp_path)
    path = tmp_path / "scenario.toml"
    path.write_text("# for the thesis\n" + path.read_text().replace("replicates = 20", "replicates = 30  # at least"))
    (tmp_path / "summary.csv").write_text("my sums")
    assert ns.read_result(tmp_path).scenario.replicates == 20
    for size in ({}, {"replicates": 40}, {"precision": 0.1}, {"replicates": 500}):
        result = ns.run(path, out=tmp_path, **size)
        assert "# for the thesis" in path.read_text() and "# at least" in path.read_text()
        assert_same_run(ns.read_result(tmp_path), result)
        assert_same_run(ns.run(path), result)
    assert [edited.read_text() for edited in tmp_path.glob("*-edited-*")] == ["my sums"]
    path.write_text(text := path.read_text().replace("gain = 1.5", "gain = 2.5"))
    ns.run(result.scenario, out=tmp_path)
    assert [edited.read_text() for edited in tmp_path.glob("scenario-edited-*")] == [text]


def test_series_that_were_cut_in_other_places_are_compared_in_pairs(tmp_path):
    ns.run(study(), replicates=100, out=tmp_path)
    min((tmp_path / "trajectories").iterdir()).unlink()
    found = ns.run(study(), out=tmp_path).compare("plan", "once")
    assert_frame_equal(found, ns.run(study()).compare("plan", "once"), check_exact=True)


def test_a_folder_that_is_being_written_is_refused(tmp_path):
    messages = []

    def intrude(done, total):
        messages.append(refusal_of(ns.run, traces(), out=tmp_path))

    result = ns.run(traces(), out=tmp_path, progress=intrude)
    assert "is being written by another run" in messages[0]
    assert_same_run(ns.run(traces(), out=tmp_path), result)


def test_a_full_disk_leaves_a_folder_that_resumes(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(done, total):
        if done > total / 2:
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))

    expected = ns.run(study())
    try:
        message = refusal_of(ns.run, study(), out=tmp_path, progress=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot be written: File too large. Make room" in message
    assert list(tmp_path.glob("trajectories/0*")) and list(tmp_path.rglob(".*")) == [tmp_path / ".lock"]
    assert_same_run(ns.run(study(), out=tmp_path), expected)


def test_a_users_function_is_supplied_again_and_must_do_the_same(tmp_path):
    def every(days):
        return traces({"schedules.own": {"function": lambda history: days}})

    ns.run(every(2), out=tmp_path)
    assert "is only a name" in refusal_of(ns.run, tmp_path / "scenario.toml", out=tmp_path)
    assert "schedules.own.function no longer gives" in refusal_of(ns.run, every(3), replicates=50, out=tmp_path)
    assert_same_run(ns.run(every(2), replicates=50, out=tmp_path), ns.run(every(2), replicates=50))


def test_events_are_stored_and_mended_with_the_shards_that_have_any(tmp_path):
    scenario = study().replace({"probes.events": [BLOCK, BLOCK + 1]})
    expected = ns.run(scenario).events
    assert len(expected[["forgetting.stability", "schedule", "replicate"]].drop_duplicates()) == 8
    ns.run(scenario, out=tmp_path)
    min((tmp_path / "events").iterdir()).unlink()
    assert "lacks a shard" in refusal_of(lambda: ns.read_result(tmp_path).events)
    assert_frame_equal(ns.run(scenario, out=tmp_path).events, expected)


def test_the_files_of_format_version_1_still_open():
    """Never write `version-1` again: it stands for the files that users have."""
    stored, again = ns.read_result(VERSION_1 / "run"), ns.run(VERSION_1 / "scenario.toml")
    assert ns.Network.load(VERSION_1 / "network.npz").layers == ns.Network.load(stored.scenario.network.path).layers
    for result in (again, ns.run(VERSION_1 / "run" / "scenario.toml")):
        assert_frame_equal(stored.summary, result.summary)
        assert_frame_equal(stored.trajectories, result.trajectories)
        assert_frame_equal(stored.trajectories_by("item"), result.trajectories_by("item"))
    assert_frame_equal(stored.compare("=1+1", "../x"), again.compare("=1+1", "../x"))
    assert stored.summary_by("item")["item"].unique().tolist() == ["NA", "=1+1", "../x"]
    assert "holds" in stored.checks["verdict"].tolist()


def test_a_run_of_format_version_1_is_extended(tmp_path):
    folder, scenario = shutil.copytree(VERSION_1 / "run", tmp_path / "run"), VERSION_1 / "scenario.toml"
    extended = ns.run(scenario, replicates=9, out=folder).trajectories
    assert_frame_equal(extended, ns.run(scenario, replicates=9).trajectories)


def test_a_folder_with_a_key_that_is_now_refused_as_unused_is_extended(tmp_path, monkeypatch):
    network = {"history": {"cat": "3+"}, "neurons": 5}
    scenario = traces({"network": network, "schedules": {"plan": {"kind": "leitner", "new_per_day": 2}}})
    assert "has no effect" in refusal_of(ns.run, scenario, out=tmp_path)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("neurosim.api.running.refuse_unused_keys", lambda _: None)
        ns.run(scenario, out=tmp_path)
    assert set(ns.run(scenario, replicates=30, out=tmp_path).summary["n"]) == {30}


def test_a_course_with_a_history_and_events_from_0_2_0_opens_and_is_extended(tmp_path):
    """It has no metric `seen`, and its events no `cause`."""
    folder = shutil.copytree(VERSION_1 / "course", tmp_path / "course")
    stored, again = ns.read_result(folder), ns.run(folder / "scenario.toml", replicates=5)
    events, expected = stored.events.drop(columns="event"), again.trajectories.drop(columns="seen")
    assert_frame_equal(stored.trajectories, expected.query("replicate < 3").reset_index(drop=True))
    assert_frame_equal(events, again.events.query("replicate < 3")[events.columns].reset_index(drop=True))
    assert_frame_equal(ns.run(folder / "scenario.toml", replicates=5, out=folder).trajectories, expected)
