"""The curve of each series over its steps."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Picture
from wordprobe.study.figures import Drawing, values_and_bounds, whole_ticks
from wordprobe.study.study import Study, origins_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANELS = {"bits_beyond_ngrams": "bits saved beyond n-grams", "f1": "word F1 of the gap probe"}
CAPTION = "Each step is read at its own best layer on dev. Bands are 95% intervals."
WIDE_RANGE = 100  # steps that span more than this factor get a logarithmic axis


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    parts = defaultdict(list)
    for cell in cells:
        if cell.table == "series":
            parts[cell.part].append(cell)
    for part, shown in parts.items():
        notes = dict.fromkeys(f" Note: {note}." for cell in shown for note in cell.notes)
        drawing = Drawing(partial(_draw, shown), study.label(origins_of(shown)) + "".join(notes))
        name, title = f"series_{part.replace('/', '-')}", f"Over the steps: {part}"
        yield drawing.as_picture(name, title, CAPTION, corpus=shown[0].corpus)


def _draw(cells: list[Cell], figure: "Figure") -> None:
    figure.set_size_inches(10, 3.6)
    panels = figure.subplots(1, 2, gridspec_kw={"left": 0.08, "right": 0.98, "top": 0.95})
    for axes, (column, label) in zip(panels, PANELS.items(), strict=True):
        curve = [cell for cell in cells if cell.column == column]
        steps = [cell.size or 0 for cell in curve]
        values, low, high = values_and_bounds([cell.estimate for cell in curve])
        axes.plot(steps, values, "o-", ms=3, lw=1.3, color="C0")
        axes.fill_between(steps, low, high, color="C0", alpha=0.15, lw=0)
        axes.set(xlabel="step", ylabel=label)
        first = min(filter(None, steps), default=1)
        if steps[-1] > WIDE_RANGE * first:
            axes.set_xscale("symlog", linthresh=first)
            axes.set_xlim(left=steps[0])
        else:
            whole_ticks(axes.xaxis, 7)
