"""Kernels on disk: a cache that is damaged or cannot be written costs only time."""

import runpy

import pytest

SOURCE = "from neurosim.compiled.jit import kernel\n\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def new_kernel(tmp_path, monkeypatch):
    """Gives the kernel as a new process would have it."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "doubling.py").write_text(SOURCE)
    return lambda: runpy.run_path(str(tmp_path / "doubling.py"), run_name=__name__)["double"]


DAMAGE = {
    "cut short": lambda data: data[: len(data) // 2],
    "empty": lambda data: b"",
    "overwritten within": lambda data: data[: len(data) // 4] + bytes(64) + data[len(data) // 4 + 64 :],
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_made_again(new_kernel, tmp_path, suffix, damage):
    new_kernel()(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    for hits in (0, 1):
        double = new_kernel()
        assert double(4) == 8 and len(double.stats.cache_hits) == hits


def test_a_cache_that_cannot_be_written_stops_nothing(new_kernel, tmp_path):
    resource = pytest.importorskip("resource")
    limits, double = resource.getrlimit(resource.RLIMIT_FSIZE), new_kernel()
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        found = double(4)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found == 8 and not list(tmp_path.rglob("*.nbc")) and new_kernel()(4) == 8
