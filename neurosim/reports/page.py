"""A page of HTML that loads nothing from elsewhere. It takes what a console would be given to print."""

import base64
import io
import warnings
from functools import cache
from importlib.resources import files
from typing import Any, cast

import matplotlib as mpl
from jinja2 import Environment, StrictUndefined, Template
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.table import Table

_MOST_POINTS_AS_VECTORS = 10_000
_MOST_CODE = 20_000  # characters
_PIXELS_IN_AN_INCH = 96
_NOT_IN_XML = bytes(set(range(32)) - set(b"\t\n\r"))  # one of these in a name would blank the plot


class Page:
    """All text is escaped as the page is written, so none needs care on its way here."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[dict[str, Any]] = []

    def print(self, content: str | Table = "", /, *, style: str | None = None) -> None:
        """A bold line is a heading, and any other style becomes the classes of a paragraph."""
        if isinstance(content, Table):
            headers = [str(column.header) for column in content.columns]
            rows = list(zip(*(column.cells for column in content.columns), strict=True))
            sides = [column.justify for column in content.columns]
            self._blocks.append({"kind": "table", "headers": headers, "rows": rows, "sides": sides})
        elif content.strip():
            self._blocks.append(
                {"kind": "heading" if style == "bold" else "text", "text": content.strip(), "style": style}
            )

    def heading(self, text: str) -> None:
        self.print(text, style="bold")

    def answer(self, text: str) -> None:
        self.print(text, style="answer")

    def plots(self, described: dict[str, Axes]) -> None:
        """Their whole figures, side by side where there is room. A key says what one shows, for screen readers."""
        figures = {text: cast(Figure, axes.get_figure(root=True)) for text, axes in described.items()}
        images = [
            {"text": text, "source": _data_address(figure), "width": round(_PIXELS_IN_AN_INCH * figure.get_figwidth())}
            for text, figure in figures.items()
        ]
        self._blocks.append({"kind": "figures", "images": images})

    def claims(self, rows: list[dict[Any, Any]]) -> None:
        """Each has a `label`, a `verdict` with its `style`, a `claim` and its `figures`."""
        self._blocks.append({"kind": "claims", "rows": rows})

    def code(self, text: str) -> None:
        self._blocks.append({"kind": "code", "text": text[:_MOST_CODE]})
        if len(text) > _MOST_CODE:
            self.print(f"Shown: the first {_MOST_CODE:,} of {len(text):,} characters.", style="dim")

    def html(self, whole: bool = True) -> str:
        """A `whole` document, or a part for a notebook to put in its own."""
        return _template().render(title=self.title, blocks=self._blocks, whole=whole)


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))


def _data_address(figure: Figure) -> str:
    """SVG, unless the figure has so many points that pixels are smaller. Equal figures give equal bytes."""
    points = sum(len(line.get_path()) for axes in figure.axes for line in axes.lines)
    image, as_vectors = io.BytesIO(), points <= _MOST_POINTS_AS_VECTORS
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "neurosim"}), warnings.catch_warnings():
        if as_vectors:
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text, and has more fonts
            figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
        else:
            figure.savefig(image, format="png", dpi=150)
    data = image.getvalue().translate(None, _NOT_IN_XML if as_vectors else b"")
    return f"data:image/{'svg+xml' if as_vectors else 'png'};base64,{base64.b64encode(data).decode()}"
