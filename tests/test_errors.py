"""How much memory a run may use."""

import pytest

from neurosim import errors


@pytest.mark.parametrize(
    ("group", "files"),
    [
        ("0::/", {"memory.max": "600000000\n"}),
        ("0::/jobs/mine", {"jobs/mine/memory.max": "max\n", "jobs/memory.max": "600000000\n"}),
        ("4:memory:/docker/1\n3:cpu,cpuacct:/", {"memory/memory.limit_in_bytes": "600000000\n"}),
    ],
)
def test_the_memory_budget_is_half_of_a_containers_limit(group, files, tmp_path, monkeypatch):
    for name, text in ({"proc/self/cgroup": group} | {f"sys/fs/cgroup/{name}": files[name] for name in files}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    limits = errors._container_limits(tmp_path)
    monkeypatch.setattr(errors, "_container_limits", lambda: limits)
    with pytest.raises(errors.InputError, match=r"may use 0\.3 GB"):
        errors.require_memory(4e8, "items = 9", "Use fewer.")
