"""Other processes: a local Dask cluster, and any other executor."""

import os
import socket
import sys
from concurrent.futures import Executor, Future
from concurrent.futures.process import BrokenProcessPool

import cloudpickle
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import neurosim as ns
from neurosim.cli import main
from neurosim.runs import cluster, executors
from tests.support.builders import assert_same_run, layered, refusal_of, traces


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path_factory.mktemp("dask")}
    with LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as local, Client(local) as client:
        yield client


@pytest.mark.usefixtures("small_blocks")
def test_a_cluster_gives_the_frames_of_threads_and_needs_no_files(client, tmp_path):
    layered().network.save(path := tmp_path / "net.npz")
    changes = {"network": {"path": path}, "replicates": 1200, "sweep": {"forgetting.stability": [1, 5]}}
    scenario = layered(changes)
    expected = ns.run(scenario)  # first, so that the workers find the kernels compiled
    client.run(os.chdir, "/")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        result = ns.run(scenario.replace({"network.path": "net.npz"}), executor=client.get_executor(), out="run")
    assert_same_run(result, expected)
    assert not any(client.run(lambda: len(sys.modules["neurosim.runs.executors"]._received)).values())


@pytest.mark.usefixtures("small_blocks")
def test_a_cluster_loses_the_same_synapses(client):
    scenario = layered({"forgetting.unit": "synapse", "replicates": 1200})
    expected = ns.run(scenario)
    assert_same_run(ns.run(scenario, executor=client.get_executor()), expected)


def test_the_command_line_takes_an_address(client, tmp_path, monkeypatch):
    arguments = ["run", "spacing", "--replicates", "30", "--dask", client.scheduler.address, "--out", str(tmp_path)]
    expected = ns.run("spacing", replicates=30)
    monkeypatch.setattr(sys, "argv", ["neurosim", *arguments])
    monkeypatch.setattr(executors, "simulate_block", pytest.fail)  # here, and not on the workers
    with pytest.raises(SystemExit, match="0"):
        main()
    assert_frame_equal(ns.read_result(tmp_path).summary, expected.summary)


@pytest.mark.usefixtures("small_blocks")
def test_a_worker_may_be_killed_in_mid_run(client):
    scenario = traces({"replicates": 18_000, "schedules.own": {"function": lambda history: 3}})
    expected, victims = ns.run(scenario), list(client.run(os.getpid).values())[:1]

    def kill(done, total):
        if victims and done > total / 10:
            os.kill(victims.pop(), 9)

    assert_same_run(ns.run(scenario, executor=client.get_executor(), progress=kill), expected)
    assert not victims


@pytest.mark.parametrize("listens", [False, True], ids=["closed", "silent"])
def test_an_address_that_does_not_answer_is_refused(listens, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_TO_ANSWER", 0.2)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        assert f"--dask = '{address}': no scheduler answered" in refusal_of(cluster.connect(address).__enter__)


class Post(Executor):
    """Sends each task as bytes, and runs it only when its result is asked for."""

    def __init__(self):
        self.sizes, self.waiting, self.most_waiting = [], 0, 0

    def submit(self, task):
        self.sizes.append(len(sent := cloudpickle.dumps(task)))
        self.waiting += 1
        self.most_waiting = max(self.most_waiting, self.waiting)

        def result():
            self.waiting -= 1
            return cloudpickle.loads(sent)()

        future = Future()
        future.result = result
        return future


@pytest.mark.usefixtures("small_blocks")
def test_a_network_is_sent_once_and_again_only_to_a_process_that_lacks_it():
    changes = {"replicates": 1600, "probes.times": [1], "sweep": {"forgetting.stability": [1, 2]}}
    scenario = layered(changes, sizes=(2, 500, 2))
    expected, post, weights = ns.run(scenario), Post(), 5 * 500 * 8
    assert_same_run(ns.run(scenario, executor=post, workers=1), expected)
    assert weights < post.sizes[0] < 3 * weights and max(post.sizes[1:]) < 2000
    assert len(post.sizes) > 5 and post.most_waiting == 3

    def restart(done, total):
        executors._received.clear()

    assert_same_run(ns.run(scenario, executor=Post(), workers=1, progress=restart), expected)


def test_lost_workers_are_reported(monkeypatch):
    def submit(task):
        raise BrokenProcessPool

    monkeypatch.setattr(post := Post(), "submit", submit)
    assert "The workers were lost" in refusal_of(ns.run, traces(), executor=post)
    assert "get_executor()" in refusal_of(ns.run, traces(), executor="tcp")
