"""What the commands show while they work, and how they read `--set`."""

import io
import json
import sys
import threading
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from neurosim.errors import InputError, refusal

if TYPE_CHECKING:
    from neurosim.scenario.scenario import Scenario

_PATIENCE = 0.5  # seconds of work before a progress bar is worth showing


def output() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a narrow encoding should cost a sign, not the results
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # a file or a pipe has no edge to wrap at
    return console


@contextmanager
def progress_bar(work: str = "Simulating") -> Iterator[Callable[[int, int], None] | None]:
    """A bar on standard error, if that is a terminal and the work takes a while."""
    console = Console(stderr=True)
    if not console.file.isatty():
        yield None
        return
    from numba.core import event
    from rich.progress import Progress

    bar = Progress(console=console, transient=True)
    task = bar.add_task(work, total=None)

    class Compiling(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            bar.update(task, description="Compiling (only the first time)")

        def on_end(self, _: object) -> None:
            pass

    timer = threading.Timer(_PATIENCE, bar.start)
    timer.start()
    try:
        with event.install_listener("numba:compile", Compiling()):
            yield lambda done, total: bar.update(task, description="Simulating", completed=done, total=total)
    finally:
        timer.cancel()
        timer.join()
        bar.stop()


def require_new(option: str, path: Path | None) -> None:
    if path and path.exists():
        raise refusal(option, str(path), "already exists. Move it, or name another file.")


def write_new(path: Path, save: Callable[[Path], object]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        save(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose another place.") from None


def write_text(path: Path, text: str) -> None:
    write_new(path, lambda file: file.write_text(text, encoding="utf-8"))


def write_scenario(path: Path, scenario: "Scenario") -> None:
    write_text(path, scenario_text(scenario))


def scenario_text(scenario: "Scenario") -> str:
    import tomli_w

    from neurosim.scenario.keys import plain

    keys = json.loads(json.dumps(plain(scenario), default=lambda file: str(file.absolute())))
    if "history" in keys["network"]:  # it is long, so it goes below all that a person edits
        keys["history"] = keys["network"].pop("history")
    return tomli_w.dumps(keys).replace("\n[history]\n", "\n[network.history]\n")


def parse_settings(settings: list[str]) -> dict[str, Any]:
    """KEY=VALUE pairs. A value is TOML, or else plain text, so `2 weeks` needs no inner quotes."""
    changes = {}
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not (key and equals):
            raise refusal("--set", setting, "should be KEY=VALUE, such as forgetting.stability=5.")
        changes[key] = _value(text)
    return changes


def _value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"] if text else None
    except tomllib.TOMLDecodeError:
        is_list = text.startswith("[") and text.endswith("]")
        return [_value(part.strip()) for part in text[1:-1].split(",")] if is_list else text
