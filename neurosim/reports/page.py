"""A page of HTML that loads nothing from elsewhere. It takes what a console would be given to print."""

import re
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from rich.table import Column, Table

from neurosim.reports.charts import Chart
from neurosim.reports.svg import laid_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CODE = 20_000  # characters
_TEMPLATES = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_TEMPLATES.loader = PackageLoader(__package__, "")


class Page:
    """All text is escaped as the page is written, so callers pass plain text."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[dict[str, Any]] = []

    def print(self, content: str | Table = "", /, *, style: str | None = None) -> None:
        """A bold line is a heading, and any other style becomes the classes of a paragraph."""
        if isinstance(content, Table):
            rows = list(zip(*(column.cells for column in content.columns), strict=True))
            self._add("table", columns=content.columns, rows=rows, width=sum(map(_least_width, content.columns)))
        elif content.strip():
            self._add("heading" if style == "bold" else "text", text=content.strip(), style=style)

    def heading(self, text: str) -> None:
        self.print(text, style="bold")

    def answer(self, text: str) -> None:
        self.print(text, style="answer")

    def chart(self, chart: Chart) -> None:
        self._add("chart", chart=laid_out(chart))

    def plots(self, described: dict[str, "Axes"]) -> None:
        """Their whole figures, side by side where there is room. A key says what one shows, for screen readers."""
        from neurosim.reports.plots import data_address  # matplotlib is slow to import

        self._add("figures", images={text: data_address(axes) for text, axes in described.items()})

    def claims(self, rows: list[dict[Any, Any]]) -> None:
        """Each has a `label`, a `verdict` with its `style`, a `claim` and its `figures`."""
        self._add("claims", rows=rows)

    def code(self, text: str) -> None:
        self._add("code", text=text[:_MOST_CODE])
        if len(text) > _MOST_CODE:
            self.print(f"Shown: the first {_MOST_CODE:,} of {len(text):,} characters.", style="dim")

    def _add(self, kind: str, **contents: object) -> None:
        self._blocks.append({"kind": kind, **contents})

    def html(self, whole: bool = True) -> str:
        """A `whole` document, or a part for a notebook to put in its own."""
        return _TEMPLATES.get_template("page.html").render(title=self.title, blocks=self._blocks, whole=whole)


def _least_width(column: Column) -> int:
    """In characters, with its padding. A header breaks at spaces and dots, text at spaces, and a figure nowhere."""
    cells = list(map(str, column.cells))
    pieces = cells if column.justify == "right" else " ".join(cells).split()
    return 2 + max(map(len, [*re.split("[ .]", str(column.header)), *pieces]))
