"""What every printout is made of. It imports none of the simulator, which a fit to a study does not need."""

import re
from typing import Protocol

from rich import box
from rich.table import Table

_BLANKS_AND_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


class Printer(Protocol):
    """A console or a page. A console should have markup off, since titles and names are the user's text."""

    def print(self, content: str | Table = "", /, *, style: str | None = None) -> None: ...


def new_table(first: str, *others: str, numbers_first: bool = False) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(first, justify="right" if numbers_first else "left", overflow="fold")
    for name in others:
        table.add_column(name, justify="right", overflow="fold")
    return table


def one_line(text: object, longest: int = 60) -> str:
    """A name may be a page of text, with codes that a terminal would obey and that no font has."""
    line = _BLANKS_AND_CONTROLS.sub(" ", str(text)).strip()
    return line if len(line) <= longest else f"{line[: longest - 3]}..."
