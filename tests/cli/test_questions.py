"""The commands for Monte Carlo questions."""

import pandas as pd
import pytest

import neurosim as ns

SPANS = 'forgetting.half_life={distribution="uniform",low=1,high=3}'
DRAWN = ns.load("ebbinghaus", {"forgetting.half_life": {"distribution": "uniform", "low": 1, "high": 3}})


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        ("quantiles ebbinghaus 0.1 0.9", lambda: ns.run(DRAWN, seed=4).quantiles([0.1, 0.9])),
        ("first-passage ebbinghaus retained --below 0.5 --until 2 --replicates 50",
         lambda: ns.first_passage(DRAWN, "retained", below=0.5, until=2, replicates=50, seed=4)),
        ("probability ebbinghaus retained --above 0.5 --time 2",
         lambda: ns.probability(DRAWN, "retained", above=0.5, time=2, seed=4)),
        ("sensitivity ebbinghaus retained --time 2", lambda: ns.sensitivity(DRAWN, "retained", time=2, seed=4)),
    ],
)  # fmt: skip
def test_each_writes_what_python_gives_and_overwrites_nothing(command, words, answer):
    words = [*words.split(), "--set", SPANS, "--seed", "4", "--workers", "1", "--out", "answer.csv"]
    status, out, err = command(*words)
    assert (status, err) == (0, "") and "seed 4" in out and len(out.splitlines()) < 12
    pd.testing.assert_frame_equal(pd.read_csv("answer.csv"), answer(), check_dtype=False)
    assert command(*words)[0] == 2


def test_quantiles_of_a_run_folder_are_those_of_its_scenario(command):
    command("run", "ebbinghaus", "--out", "stored")
    assert command("quantiles", "stored") == command("quantiles", "ebbinghaus")
    assert "finished run" in command("quantiles", "stored", "--seed", "2")[2]
