"""Fixtures that any test may ask for."""

import sys

import pytest

from neurosim.cli import main


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run in an empty folder, and give the status, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["neurosim", *arguments])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return run
