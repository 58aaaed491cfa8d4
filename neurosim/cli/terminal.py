"""What the commands share: their console and progress bar, the files that they write, and `--set`."""

import hashlib
import json
import os
import threading
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from neurosim.errors import printable, refusal
from neurosim.io.writing import Contents

if TYPE_CHECKING:
    from neurosim.scenario.scenario import Scenario

Source = Annotated[str, typer.Argument(metavar="SCENARIO", help="A TOML file, or a name from `neurosim list`.")]
Seed = Annotated[int | None, typer.Option(help="The seed, in place of the scenario's.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in forgetting.stability=5. May be repeated."),
]
Workers = Annotated[int | None, typer.Option(help="Threads to use. The default is one for each core.")]

_PATIENCE = 0.5  # seconds of work before a progress bar is worth showing


class _SafeConsole(Console):
    """Rich renders every string through this method, a table's cells included."""

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


def say(text: str) -> None:
    """Print a line that may hold a path or a command to copy, and so is not wrapped."""
    print(printable(text))


def output() -> Console:
    console = _SafeConsole(markup=False, highlight=False, emoji=False)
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
        depth = 0  # a kernel's callees are compiled within it

        def on_start(self, _: object) -> None:
            self.depth += 1
            bar.update(task, description="Compiling (only the first time)")

        def on_end(self, _: object) -> None:
            self.depth -= 1
            if not self.depth:
                bar.update(task, description=work)

    timer = threading.Timer(_PATIENCE, bar.start)
    timer.start()
    try:
        with event.install_listener("numba:compile", Compiling()):
            yield lambda done, total: bar.update(task, description=work, completed=done, total=total)
    finally:
        timer.cancel()
        timer.join()
        bar.stop()


def require_new(paths: Mapping[str, Path | None]) -> None:
    """Refuse, before any work is done, an option whose file exists or is that of another option."""
    options: dict[str, str] = {}
    for option, path in paths.items():
        if path and os.path.lexists(path):
            raise refusal(option, str(path), "already exists. Move it, or name another file.")
        if path and (first := options.setdefault(os.path.realpath(path), option)) != option:
            raise refusal(option, str(path), f"is also the file of {first}. Give each its own.")


def scenario_files(path: Path, scenario: "Scenario") -> dict[Path, Contents]:
    """A scenario file that can be sent: inputs outside its folder are copied beside it, and all paths are relative."""
    folder, copies = path.parent.resolve(), dict[Path, Contents]()

    def relative(file: Path) -> str:
        if (file := file.expanduser().resolve()).is_relative_to(folder):
            return file.relative_to(folder).as_posix()
        data = file.read_bytes()
        name = f"{file.stem}-{hashlib.sha256(data).hexdigest()[:8]}{file.suffix}"
        if not ((folder / name).is_file() and (folder / name).read_bytes() == data):
            copies[path.with_name(name)] = data
        return name

    return {path: scenario_text(scenario, relative).encode()} | copies


def scenario_text(scenario: "Scenario", name_of: Callable[[Path], str] = lambda file: file.name) -> str:
    import tomli_w

    from neurosim.scenario.keys import plain

    keys = json.loads(json.dumps(plain(scenario), default=name_of))
    if "history" in keys["network"]:  # it is long, so it goes below all that a person edits
        keys["history"] = keys["network"].pop("history")
    return tomli_w.dumps(keys).replace("\n[history]\n", "\n[network.history]\n")


def parted(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """KEY=VALUE pairs. A value is TOML, or else plain text, so `2 weeks` needs no inner quotes."""
    changes = {}
    for setting in settings or ():
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not (key and equals):
            raise refusal("--set", setting, "should be KEY=VALUE, such as forgetting.stability=5.")
        try:
            changes[key] = _value(text)
        except (ValueError, RecursionError):  # which the parser lets through
            raise refusal(key, text, "has too many digits or too many nested brackets. Shorten it.") from None
    return changes


def _value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"] if text else None
    except tomllib.TOMLDecodeError:
        is_list = text.startswith("[") and text.endswith("]")
        return [_value(part.strip()) for part in text[1:-1].split(",")] if is_list else text
