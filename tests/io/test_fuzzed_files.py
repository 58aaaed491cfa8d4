"""Every reader takes a damaged file or refuses it in our words, and never crashes."""

import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurosim as ns
from neurosim.catalogue import bundled_scenarios

TRIES = 20
ANKI = Path(__file__).parents[1] / "fitting/logs/anki_files"
PIECES = [*'\n\r\t ,;"-.:=[]{}%0é\0', "1e999", "-1", "nan", "99999999999999999999", "2024-13-45", "Total", "\ufeff"]
LOG = pd.DataFrame(
    {
        "item": ["año", "dog, the", "año", "dog, the", "año"],
        "time": [f"2024-03-{day} 10:15" for day in (13, 14, 15, 20, 29)],
        "grade": [1, 3, 3, 2, 4],
        "seconds": [4.5, 2, 3, 9, 1],
    }
)
STUDY = b"practice_days,test_day,recall,participants\n0 1,8,0.5,20\n0 7,14,0.6,21\n0 21,28,0.55,19\n0,7,0.3,20\n"


def written(write, **options):
    write(file := io.BytesIO(), index=False, **options)
    return file.getvalue()


def with_draws(path):
    return ns.load("spacing", {"draws": path})


READERS = {
    "log.csv": (ns.read_reviews, lambda: written(LOG.to_csv)),
    "log.tsv": (ns.read_reviews, lambda: written(LOG.to_csv, sep="\t", encoding="utf-16")),
    "log.csv.gz": (ns.read_reviews, lambda: gzip.compress(written(LOG.to_csv), mtime=0)),
    "log.xlsx": (ns.read_reviews, lambda: written(LOG.to_excel)),
    "log.parquet": (ns.read_reviews, lambda: written(LOG.to_parquet)),
    "collection.anki2": (ns.read_reviews, (ANKI / "no_learning_step.anki2").read_bytes),
    "collection.colpkg": (ns.read_reviews, (ANKI / "options.colpkg").read_bytes),
    "study.csv": (lambda path: ns.fit(path, free=["gain"]), lambda: STUDY),
    "schedule.csv": (lambda path: ns.Fixed(path=path), lambda: b"item,time (h)\ncat,0\ncat,7.5\ndog,1\n"),
    "task.csv": (lambda path: ns.Task(path=path).examples(), lambda: b"x0,x1,y,item\n0.5,1,2,a\n-1,3,0.25,b\n"),
    "draws.csv": (with_draws, lambda: b"reinforcement.gain,forgetting.stability\n1,2\n0.5,3 days\n"),
    "scenario.toml": (ns.load, bundled_scenarios()["testing"].read_bytes),
    "network.npz": (ns.Network.load, bundled_scenarios()["bowl"].with_name("bowl-network.npz").read_bytes),
}


def damaged(data, rng):
    """With a few bytes replaced, removed or added, or cut short."""
    for _ in range(rng.integers(1, 4)):
        at, piece = rng.integers(len(data) + 1), rng.choice(PIECES).encode()
        ends = [piece + data[at + len(piece) :], rng.bytes(1) + data[at + 1 :], data[at + 3 :], piece + data[at:], b""]
        data = data[:at] + ends[rng.choice(len(ends), p=[0.35, 0.25, 0.15, 0.2, 0.05])]
    return data


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_refused(name, tmp_path):
    (read, contents), rng, refused = READERS[name], np.random.default_rng(0), 0
    (path := tmp_path / name).write_bytes(whole := contents())
    read(path)
    for _ in range(TRIES):
        path.write_bytes(damaged(whole, rng))
        try:
            read(path)
        except ns.InputError:
            refused += 1
    assert refused
