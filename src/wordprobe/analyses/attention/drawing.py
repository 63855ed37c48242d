"""Figure 3: heads on sentences."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from wordprobe.analyses.attention.results import HeadView, head_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PER_ROW = 3
FAINTEST = 0.01
UNKNOWN = "? unknown to the model, which did not see it"


def draw_heads(views: list[tuple[str, HeadView]], figure: "Figure") -> None:
    """A panel for each titled view. Queries are on the left, and red lines part words."""
    columns, rows = min(len(views), PER_ROW), -(-len(views) // PER_ROW)
    longest = max(len(view.labels) for _, view in views)
    figure.set_size_inches(10 / PER_ROW * columns, (0.6 + 0.24 * longest) * rows)
    for index, (title, view) in enumerate(views):
        column, row = index % PER_ROW, index // PER_ROW
        axes = figure.add_axes((column / columns, 1 - (row + 1) / rows, 1 / columns, 1 / rows))
        axes.set(xlim=(-1, 2), ylim=(longest + 0.2, -2))
        axes.set_axis_off()
        heading = ": ".join(filter(None, [f"Head {head_name(view.head)}", title]))
        if view.unknown:
            axes.text(0.5, len(view.labels) - 0.1, UNKNOWN, ha="center", fontsize=7.5, color="0.35")
        axes.text(0.5, -1.1, heading, ha="center", weight="bold")
        _draw_view(axes, view)


def _draw_view(axes: Any, view: HeadView) -> None:
    from matplotlib.collections import LineCollection

    weights = np.array(view.weights)
    queries, keys = np.nonzero(weights >= FAINTEST)
    lines = [np.array([(0, query), (1, key)]) for query, key in zip(queries, keys, strict=True)]
    colours = [("#1f5fbf", min(weight, 1)) for weight in weights[queries, keys]]
    axes.add_collection(LineCollection(lines, colors=colours, lw=1.5, gid="weights"))
    for place, text in enumerate(view.labels):
        label = _printable(text) + ("?" if place in view.unknown else "")
        axes.text(-0.06, place, label, ha="right", va="center", fontsize=11)
        axes.text(1.06, place, label, ha="left", va="center", fontsize=11)
    cuts = [place + 0.5 for place, (a, b) in enumerate(pairwise(view.words)) if a != b]
    for side, (start, end) in {"left": (-0.45, -0.04), "right": (1.04, 1.45)}.items():
        axes.hlines(cuts, start, end, color="#d62728", lw=0.8, gid=f"{side}_boundaries")


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "·" for character in text)
