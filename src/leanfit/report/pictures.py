"""Plots as images inside a page."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib import style
from matplotlib.figure import Figure

from leanfit.report.canvas import own_axes

# Text stays text, for the browser to find fonts for. The salt makes the output repeatable.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "leanfit"}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class Picture(NamedTuple):
    title: str
    address: str
    caption: str


def picture_of(plot: Callable[..., Any], caption: str) -> Picture:
    """Draw apart from pyplot and the user's style, so that no window opens and none changes."""
    image = io.BytesIO()
    with style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure()
        ax = plot(ax=own_axes(figure))
        figure.savefig(image, format="svg", metadata=_NO_METADATA)
    encoded = base64.b64encode(image.getvalue()).decode()
    return Picture(ax.get_title("left"), f"data:image/svg+xml;base64,{encoded}", caption)
