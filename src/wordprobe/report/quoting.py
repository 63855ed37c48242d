"""Numbers inside a sentence, each of which leads to its cell wherever the sentence is a page's."""

import re

from markupsafe import Markup, escape

from wordprobe.report.study import Cell
from wordprobe.scores.scores import CHANGES, MEAN_BITS

# Control characters, which no name has: the start of a cell's id, of its text, and the end.
QUOTED = re.compile("\x01(.*?)\x02(.*?)\x03")


def link(cell: Cell, text: str) -> str:
    return f"\x01{cell.id}\x02{text}\x03"


def number(cell: Cell, unit: str = "", with_interval: bool = False) -> str:
    """The cell's value as a sentence says it, followed by `unit`."""
    style = f"{'+' if cell.unit in CHANGES else ''}.{3 if cell.unit in MEAN_BITS else 1}f"
    style = style.replace(".1f", ".2f") if cell.unit in CHANGES else style
    found = cell.estimate
    text = link(cell, f"{found.value or 0:{style}}{unit}")
    has_interval = with_interval and found.low is not None
    return f"{text} ({found.low:{style}} to {found.high:{style}})" if has_interval else text


def as_plain(sentence: str) -> str:
    return QUOTED.sub(r"\2", sentence)


def as_html(sentence: str) -> Markup:
    return Markup(QUOTED.sub(r'<a class="quoted" href="#\1">\2</a>', str(escape(sentence))))
