"""The run folder: what it holds, what it refuses, and how a run resumes."""

import hashlib
import json
import shutil
import tracemalloc

import pandas as pd
import pytest
import tomli_w
from pandas.testing import assert_frame_equal

import neurosim as ns
from neurosim.runs.folder import shards
from neurosim.runs.folder.provenance import without_history
from tests.runs.conftest import BLOCK
from tests.support.builders import assert_same_run, layered, refusal_of, traces

NAMES = ["NA", "007", "../up", "=1+1", "gap 1.5 días"]


def awkward():
    schedules = {name: {"times": [index, "1 week"]} for index, name in enumerate(NAMES)}
    changes = {"task.item": ["NA", "null", "007", "7", "-x", "NA"], "probes.by": ["item", "layer"]}
    return layered(changes | {"schedules": schedules, "forgetting.stability": [4, "inf"], "seed": None})


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "new" / "run"
    return path, ns.run(awkward(), out=path)


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def stop_early(scenario, out):
    """Run until a third is done, as if Ctrl-C came then."""

    def progress(done, total):
        if done > total / 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ns.run(scenario, out=out, progress=progress, workers=1)


def edit_manifest(path, **keys):
    (path / "manifest.json").write_text(json.dumps(json.loads((path / "manifest.json").read_text()) | keys))


def test_a_stored_run_reads_back_as_the_same_run_in_memory(stored):
    path, result = stored
    in_memory, read = ns.run(awkward(), seed=result.seed), ns.read_result(path)
    assert_same_run(read, in_memory)
    assert_frame_equal(read.checks, in_memory.checks)
    assert_frame_equal(pd.read_parquet(path / "trajectories"), in_memory.trajectories)
    for level in ("item", "layer"):
        assert_frame_equal(read.summary_by(level), in_memory.summary_by(level))
        assert_frame_equal(read.trajectories_by(level), in_memory.trajectories_by(level))


def test_the_manifest(stored):
    path, result = stored
    manifest = json.loads((path / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["seed"], manifest["complete"]) == (1, result.seed, True)
    assert "numba" in manifest["versions"] and len(manifest["inputs"]) == 2
    for name, digest in manifest["inputs"].items():
        assert hashlib.sha256((path / name).read_bytes()).hexdigest() == digest


def test_names_are_neither_paths_nor_formulas(stored):
    path, result = stored
    summary = pd.read_csv(path / "summary.csv", keep_default_na=False)
    assert summary["schedule"].unique().tolist() == ["NA", "007", "../up", "'=1+1", "gap 1.5 días"]
    assert summary["mean"].tolist() == pytest.approx(result.summary["mean"].tolist(), rel=1e-12)
    assert len(pd.read_csv(path / "checks.csv")) == len(result.checks)
    assert list(path.parent.iterdir()) == [path] and list(path.rglob(".*")) == [path / ".lock"]


@pytest.mark.parametrize("swept", [None, "network.history", "network"])
def test_a_report_does_not_carry_a_review_history(swept, tmp_path):
    histories = [{"diagnosis": "9- 2+"}, {"diagnosis": "8- 1-"}]
    values = [{"history": history} for history in histories] if swept == "network" else histories
    options = [{"label": label, "value": value} for label, value in zip("ab", values, strict=True)]
    changes = {"sweep": {swept: options}} if swept else {"network": {"history": histories[0]}}
    ns.run(ns.Scenario(preset="flashcards", probes={"times": [1]}, replicates=2, **changes), out=tmp_path)
    assert "diagnosis" in (tmp_path / "scenario.toml").read_text()
    assert "diagnosis" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_report_does_not_carry_the_decks_of_a_swept_schedule():
    anki = {"kind": "anki", "decks": {"diagnosis": {"items": ["0"]}}}
    text = tomli_w.dumps({"sweep": {"schedules.own": [{"label": "a", "value": anki}]}})
    assert "diagnosis" in text and "diagnosis" not in without_history(text)


def test_a_moved_folder_reproduces_its_run(stored, tmp_path):
    path, result = stored
    assert_same_run(ns.run(shutil.copytree(path, tmp_path / "moved") / "scenario.toml"), result)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"seed": 5}, "seed is"),
        ({"replicates": 19}, "already holds 20"),
        ({"reinforcement.gain": 2}, "reinforcement.gain is 1.5 there and 2.0 here"),
        ({"task.y": [0, 1, 0, 1, 0, 1]}, "task.npz"),
        ({"network": layered(activation="tanh").network}, "network.npz"),
        ({"schedules": dict(reversed(awkward().schedules.items()))}, "order of schedules"),
    ],
)
def test_another_run_is_never_overwritten(stored, changes, words):
    path, before = stored[0], contents(stored[0])
    assert words in refusal_of(ns.run, awkward().replace(changes), out=path)
    assert contents(path) == before


@pytest.mark.parametrize("name", ["notes.txt", "summary.csv", "manifest.json"])
def test_a_users_files_are_never_overwritten(name, tmp_path):
    (tmp_path / name).write_text('{"name": "mine"}')
    for out in (tmp_path, tmp_path / name, tmp_path / name / "below"):
        assert refusal_of(ns.run, traces(), out=out).startswith("out = ")
    assert contents(tmp_path) == {tmp_path / name: b'{"name": "mine"}'}


def test_bad_input_leaves_no_folder(tmp_path):
    refusal_of(ns.run, traces({"schedules.plan.items": ["cat"]}), out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("small_blocks")
def test_a_stopped_and_damaged_run_resumes_to_the_unbroken_one(tmp_path):
    scenario = traces({"replicates": 2500, "schedules.other": {"times": [1]}, "seed": None})
    stop_early(scenario, tmp_path)
    assert "unfinished" in refusal_of(ns.read_result, tmp_path)
    damaged, whole, *_ = sorted((tmp_path / "trajectories").iterdir())
    damaged.write_bytes(damaged.read_bytes()[:100])
    (tmp_path / "trajectories" / ".half-written").write_text("PAR1")
    written = whole.stat().st_mtime_ns
    result = ns.run(scenario, out=tmp_path, workers=2)
    assert_same_run(result, ns.run(scenario, seed=result.seed))
    assert whole.stat().st_mtime_ns == written


def test_a_run_that_was_cut_into_other_parts_has_no_row_twice(tmp_path, monkeypatch):
    scenario = traces({"replicates": 30_000})
    with monkeypatch.context() as patch:
        patch.setattr(shards, "_ROWS_IN_A_SHARD", 1)
        stop_early(scenario, tmp_path)
    assert len(list((tmp_path / "trajectories").iterdir())) > 1
    assert_same_run(ns.run(scenario, out=tmp_path), ns.run(scenario))


def test_a_run_that_stopped_before_it_stored_its_scenario_starts_again(tmp_path):
    stop_early(layered(), tmp_path)
    (tmp_path / "scenario.toml").unlink()
    ns.run(layered(), out=tmp_path)
    assert_same_run(ns.read_result(tmp_path), ns.run(layered()))


def test_a_run_of_another_version_is_resumed_only_if_its_numbers_are_still_those_of_this_one(tmp_path, monkeypatch):
    stop_early(traces(), stopped := tmp_path / "stopped")
    ns.run(traces(), replicates=3, out=(short := tmp_path / "short"))
    for folder in (stopped, short):
        edit_manifest(folder, versions={"neurosim-forgetting": "0.0.1"})
    with monkeypatch.context() as other_draws:
        other_draws.setattr("neurosim.engine.neurons.population.stream", lambda seed, name: 7)
        assert "from neurosim 0.0.1, and this version gives others" in refusal_of(ns.run, traces(), out=short)
    for folder in (stopped, short):
        assert_same_run(ns.run(traces(), out=folder), ns.run(traces()))


def test_only_run_folders_of_a_known_format_are_read(stored, tmp_path):
    assert "not a run folder" in refusal_of(ns.read_result, tmp_path)
    edit_manifest(copy := shutil.copytree(stored[0], tmp_path / "copy"), format_version=99)
    assert "format version 99" in refusal_of(ns.read_result, copy)


@pytest.mark.usefixtures("small_blocks", "stored")
def test_memory_is_flat_in_the_number_of_replicates(tmp_path):
    def peak(replicates):
        """Up to the last block, which leaves out the plot."""

        def progress(done, total):
            if done == total:
                peaks.append(tracemalloc.get_traced_memory()[1])
                tracemalloc.stop()

        scenario, peaks = traces({"probes": {"every": 1, "until": 20}}), []
        tracemalloc.start()
        ns.run(scenario, replicates=replicates, out=tmp_path / str(replicates), workers=1, progress=progress)
        return peaks[0]

    assert peak(24 * BLOCK) < 1.5 * peak(6 * BLOCK)


def test_a_folder_is_extended_to_a_precision_and_on_to_more_replicates(tmp_path):
    ns.run(traces(), replicates=20, out=tmp_path)
    for precision in (0.1, 0.02):
        count = ns.run(traces(), precision=precision, out=tmp_path).scenario.replicates
        assert ns.read_result(tmp_path).precision.widest <= precision
    assert "replicates" in refusal_of(ns.run, traces(), precision=0.01, max_replicates=50, out=tmp_path)
    ns.run(traces(), replicates=count + 5, out=tmp_path)
    assert ns.read_result(tmp_path).precision is None
    assert_same_run(ns.read_result(tmp_path), ns.run(traces(), replicates=count + 5))
