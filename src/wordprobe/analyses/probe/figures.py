"""Figure 5: word F1 by layer, for every model."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import cycle, product
from typing import TYPE_CHECKING, Any, NamedTuple

from wordprobe.analyses.floors.tables import FLOOR_TERMS
from wordprobe.analyses.inputs.doubts import DOUBTS, corpus_doubts, is_doubted
from wordprobe.analyses.probe.findings import best_layers
from wordprobe.analyses.probe.shift_figure import shift_picture
from wordprobe.config import BASE
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Picture
from wordprobe.study.figures import Drawing, legend_beside, values_and_bounds, whole_ticks
from wordprobe.study.study import Study, origins_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BASE_STYLE = ("o-", "black")
# More than ten colours cannot be told apart, so further models differ in their lines.
STYLES = list(product(["o-", "s--", "^:"], [f"C{number}" for number in range(10)]))
FLOOR_DASHES = (":", "--", "-.", (0, (1, 4)))
CAPTION = (
    "How well a probe on each layer cuts the test sentences into words. Layer 0 is the "
    "embeddings, and a floor is what can be had without the model's context. The right panel "
    "enlarges the left. This is the paper's Figure 5."
)


class Pen(NamedTuple):
    name: str
    line: str
    colour: str


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    others = dict.fromkeys(o.model for o in study.origins("probe") if o.model != BASE)
    styles = {BASE: BASE_STYLE} | dict(zip(others, cycle(STYLES)))
    pens = {model: Pen(study.name(model), *style) for model, style in styles.items()}
    for corpus in study.params.corpora:
        shown = [cell for cell in cells if cell.corpus == corpus]
        label = study.label(origins_of(cell for cell in shown if cell.table == "layers"))
        label += "".join(f" Note: {doubt}." for doubt in corpus_doubts(study, corpus))
        yield Drawing(partial(draw_layers, shown, pens), label).as_picture(
            f"layers_{corpus}", f"Word F1 by layer: {corpus}", CAPTION, corpus=corpus
        )
    if shifts := [cell for cell in cells if cell.table == "shift" and cell.layer is not None]:
        yield shift_picture(study, shifts)


def draw_layers(cells: list[Cell], pens: dict[str, Pen], figure: "Figure") -> None:
    """`cells` are those of one corpus."""
    figure.set_size_inches(10, 4.8)
    whole, top = figure.subplots(1, 2, gridspec_kw={"left": 0.06, "right": 0.76, "wspace": 0.22})
    curves = defaultdict(list)
    for cell in cells:
        if cell.table == "layers":
            curves[cell.model].append(cell)
    floors = [cell for cell in cells if cell.table == "floor"]
    for axes in (whole, top):
        for model, curve in curves.items():
            _draw_curve(axes, curve, pens[model])
        _ring_the_best(axes, curves[BASE], cells)
        _draw_paper(axes, [cell for cell in cells if cell.table == "probe" and cell.paper])
        flat = [cell for cell in floors if not cell.best_layers]  # the others have a curve
        for cell, dashes in zip(flat, cycle(FLOOR_DASHES)):
            label = f"floor: {FLOOR_TERMS[cell.column].name}"
            axes.axhline(cell.estimate.value, ls=dashes, color="tan", label=label)
        axes.set_xlabel("layer")
        whole_ticks(axes.xaxis, 13)
    floor_models = {cell.model for cell in floors if cell.best_layers}
    peaks = [
        max(cell.estimate.value or 0 for cell in curve)
        for model, curve in curves.items()
        if model not in floor_models
    ]
    whole.set(ylabel="word F1 on test", title="All layers, with the floors")
    top.set(ylim=(min(peaks) - 5, max(peaks) + 1.5), title="Near the top", ylabel="word F1 on test")
    legend_beside(top)


def _draw_curve(axes: Any, curve: list[Cell], pen: Pen) -> None:
    model, layers = curve[0].model, [cell.layer for cell in curve]
    notes = [note for note in curve[0].notes if note not in DOUBTS]  # those are in the footnote
    values, low, high = values_and_bounds([cell.estimate for cell in curve])
    label = textwrap.fill(f"{pen.name} ({'; '.join(notes)})" if notes else pen.name, 32)
    axes.plot(layers, values, pen.line, ms=3, lw=1.3, color=pen.colour, label=label)
    if model == BASE:
        axes.fill_between(layers, low, high, color="0.9", label="its 95% interval")


def _ring_the_best(axes: Any, curve: list[Cell], cells: list[Cell]) -> None:
    if len(curve) > 1 and not is_doubted(curve[0]):
        layers = best_layers(cells, curve[0].corpus)
        values = [cell.estimate.value for cell in curve if cell.layer in layers]
        axes.scatter(layers, values, s=70, fc="none", ec="black", label="as good as the best")


def _draw_paper(axes: Any, cells: list[Cell]) -> None:
    if cells:
        layers, values = [cell.layer for cell in cells], [cell.paper for cell in cells]
        axes.plot(layers, values, "x--", color="0.45", lw=1, label="the paper's values")
