"""What all figures share. Text stays text, so Chinese needs no font in matplotlib."""

import io
import textwrap
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from wordprobe.arrays import Floats
from wordprobe.intervals import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "wordprobe",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def as_svg(draw: Callable[["Figure"], None], footnote: str) -> str:
    import matplotlib  # every command loads the analyses, and few draw
    from matplotlib.figure import Figure

    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure, text = Figure(), io.StringIO()
        draw(figure)
        lines = textwrap.wrap(footnote, 165)
        figure.subplots_adjust(bottom=(0.55 + 0.14 * len(lines)) / figure.get_figheight())
        figure.text(0.01, 0.01, "\n".join(lines), fontsize=7.5, color="0.35")
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def values_and_bounds(estimates: list[Estimate]) -> Floats:
    """[3, estimates]: the values, lows and highs, with NaN for what is empty."""
    return np.array([(e.value, e.low, e.high) for e in estimates], dtype=float).reshape(-1, 3).T


def whole_ticks(axis: Any, most: int) -> None:
    axis.get_major_locator().set_params(nbins=most, integer=True, steps=range(1, 11))
