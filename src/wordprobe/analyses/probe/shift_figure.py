"""The shift of every tuned or control model, by layer."""

import textwrap
from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING

from wordprobe.analyses.probe.tables import CONTRASTS
from wordprobe.study.cells import NO_CHANGE, Cell
from wordprobe.study.exhibits import Picture
from wordprobe.study.figures import Drawing, values_and_bounds, whole_ticks
from wordprobe.study.study import Study, origins_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PER_ROW = 3
LETTERS_PER_ROW = 96  # of the titles
INCHES_PER_LINE = 0.18


def shift_picture(study: Study, cells: list[Cell]) -> Picture:
    """`cells` are the shifts at single layers."""
    curves = defaultdict(list)
    for cell in cells:
        curves[CONTRASTS[cell.row].name if cell.row in CONTRASTS else study.name(cell.row)].append(
            cell
        )
    notes = dict.fromkeys(
        f"{name}: {note}."
        for name, curve in curves.items()
        for cell in curve
        for note in cell.notes
        if note != NO_CHANGE
    )
    footnote = " ".join([study.label(origins_of(cells)), *notes])
    return Drawing(partial(_draw, curves), footnote).as_picture(
        "shift",
        "The shift: change in word F1 at the same layer",
        "Above zero, words are easier to read from that layer than in the original model. Bands "
        "are paired 95% intervals, each for one layer. The panels' scales differ.",
    )


def _draw(curves: dict[str, list[Cell]], figure: "Figure") -> None:
    columns, rows = min(len(curves), PER_ROW), -(-len(curves) // PER_ROW)
    titles = [textwrap.wrap(name, LETTERS_PER_ROW // columns) for name in curves]
    extra = INCHES_PER_LINE * (max(map(len, titles)) - 1)
    figure.set_size_inches(10, 1.2 + (2.2 + extra) * rows)
    figure.subplots_adjust(left=0.07, right=0.98, top=1 - (0.3 + extra) / figure.get_figheight())
    figure.subplots_adjust(hspace=0.5 + extra / 1.5, wspace=0.3)  # a panel is 1.5 inches high
    for index, (title, (name, curve)) in enumerate(zip(titles, curves.items(), strict=True)):
        axes, layers = figure.add_subplot(rows, columns, index + 1), [c.layers[0] for c in curve]
        values, low, high = values_and_bounds([cell.estimate for cell in curve])
        axes.axhline(0, color="0.6", lw=0.8)
        axes.plot(layers, values, "o-", ms=3, lw=1.3, color="C0", label=name)  # for the pointer
        axes.fill_between(layers, low, high, color="C0", alpha=0.15, lw=0)
        axes.set(title="\n".join(title), xlabel="layer", ylabel="change in F1")
        whole_ticks(axes.xaxis, 7)
