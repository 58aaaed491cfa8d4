"""A matplotlib figure as an image within a page."""

import base64
import io
import warnings
from typing import cast

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_WIDTH, _LEAST_HEIGHT = 3.8, 3.1  # inches: a phone shows it at its size, and a wider screen enlarges it
_MOST_POINTS_AS_VECTORS = 10_000
_NOT_IN_XML = bytes(set(range(32)) - set(b"\t\n\r"))  # one of these in a name would blank the plot


def data_address(axes: Axes) -> str:
    """SVG, unless the figure has so many points that pixels are smaller. Equal figures give equal bytes."""
    figure = cast(Figure, axes.get_figure(root=True))
    figure.set_size_inches(_WIDTH, max(_LEAST_HEIGHT, _WIDTH * figure.get_figheight() / figure.get_figwidth()))
    points = sum(len(line.get_path()) for panel in figure.axes for line in panel.lines)
    image, as_vectors = io.BytesIO(), points <= _MOST_POINTS_AS_VECTORS
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "neurosim"}), warnings.catch_warnings():
        if as_vectors:
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text, and has more fonts
            figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
        else:
            figure.savefig(image, format="png", dpi=240)
    data = image.getvalue().translate(None, _NOT_IN_XML if as_vectors else b"")
    return f"data:image/{'svg+xml' if as_vectors else 'png'};base64,{base64.b64encode(data).decode()}"
