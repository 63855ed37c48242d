"""What all figures share. In SVG text stays text, so Chinese needs no font in matplotlib."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from wordprobe.arrays import Floats
from wordprobe.intervals import Estimate
from wordprobe.progress import notice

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
PDF_METADATA = {"CreationDate": None, "Creator": None, "Producer": None}
MISSING_GLYPH = "Glyph .* missing from font"
WIDE_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei"),
    *("WenQuanYi Zen Hei", "Noto Sans Thai"),
)

Drawing = Callable[["Figure"], None]


def as_svg(draw: Drawing, footnote: str) -> str:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISSING_GLYPH)
        return _render(draw, footnote, STYLE, "svg", {"Date": None, "Creator": None}).decode()


def as_pdf(draw: Drawing, footnote: str) -> bytes | None:
    """A PDF embeds its fonts. If none that is installed has some character, there is no PDF."""
    from matplotlib.font_manager import fontManager

    wide = [name for name in WIDE_FONTS if name in fontManager.get_font_names()]
    styles = (
        {"pdf.fonttype": 42},  # TrueType, which publishers ask for
        {"pdf.fonttype": 3, "font.family": ["DejaVu Sans", *wide]},  # which any font can be made
    )
    for style in styles:
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", MISSING_GLYPH)
            pdf = _render(draw, footnote, STYLE | style, "pdf", PDF_METADATA)
        if not any(re.match(MISSING_GLYPH, str(warning.message)) for warning in caught):
            return pdf
    notice(
        "Warning: a figure has no PDF, since no installed font has all its characters. Install "
        "Noto Sans CJK (on Debian, fonts-noto-cjk), and delete matplotlib's cache of fonts."
    )
    return None


def _render(draw: Drawing, footnote: str, style: Any, kind: str, metadata: Any) -> bytes:
    import matplotlib  # every command loads the analyses, and few draw
    from matplotlib.figure import Figure

    with matplotlib.rc_context(style):
        figure, file = Figure(), io.BytesIO()
        draw(figure)
        lines = textwrap.wrap(footnote, 165)
        figure.subplots_adjust(bottom=(0.55 + 0.14 * len(lines)) / figure.get_figheight())
        figure.text(0.01, 0.01, "\n".join(lines), fontsize=7.5, color="0.35")
        figure.savefig(file, format=kind, metadata=metadata)
    return file.getvalue()


def values_and_bounds(estimates: list[Estimate]) -> Floats:
    """[3, estimates]: the values, lows and highs, with NaN for what is empty."""
    return np.array([(e.value, e.low, e.high) for e in estimates], dtype=float).reshape(-1, 3).T


def whole_ticks(axis: Any, most: int) -> None:
    axis.get_major_locator().set_params(nbins=most, integer=True, steps=range(1, 11))
