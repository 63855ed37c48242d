"""Figure 5: word F1 by layer, for every model."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import cycle, product
from typing import TYPE_CHECKING, Any

from wordprobe.analyses.inputs.doubts import DOUBTS, corpus_doubts, is_doubted
from wordprobe.analyses.probe.findings import best_layers
from wordprobe.analyses.probe.shift_figure import shift_picture
from wordprobe.config import BASE
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Picture
from wordprobe.study.figures import as_svg, values_and_bounds, whole_ticks
from wordprobe.study.study import Study, origins_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BASE_PEN = ("o-", "black")
# More than ten colours cannot be told apart, so further models differ in their lines.
PENS = list(product(["o-", "s--", "^:"], [f"C{number}" for number in range(10)]))
FLOOR_DASHES = (":", "--", "-.", (0, (1, 4)))


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    others = dict.fromkeys(o.model for o in study.origins("probe") if o.model != BASE)
    pens = {BASE: BASE_PEN} | dict(zip(others, cycle(PENS)))
    for corpus in study.params.corpora:
        shown = [cell for cell in cells if cell.corpus == corpus]
        label = study.label(origins_of(cell for cell in shown if cell.table == "layers"))
        label += "".join(f" Note: {doubt}." for doubt in corpus_doubts(study, corpus))
        svg = as_svg(partial(draw_layers, shown, pens), label)
        yield Picture(f"layers_{corpus}", f"Figure 5. Word F1 by layer: {corpus}", svg)
    if shifts := [cell for cell in cells if cell.table == "shift" and cell.layer is not None]:
        yield shift_picture(study, shifts)


def draw_layers(cells: list[Cell], pens: dict[str, tuple[str, str]], figure: "Figure") -> None:
    """`cells` are those of one corpus."""
    figure.set_size_inches(10, 4.8)
    whole, top = figure.subplots(1, 2, gridspec_kw={"left": 0.06, "right": 0.79, "wspace": 0.14})
    curves = defaultdict(list)
    for cell in cells:
        if cell.table == "layers":
            curves[cell.model].append(cell)
    floors = [cell for cell in cells if cell.table == "floor"]
    for axes in (whole, top):
        for model, curve in curves.items():
            _draw_curve(axes, curve, *pens[model])
        _ring_the_best(axes, curves[BASE], cells)
        _draw_paper(axes, [cell for cell in cells if cell.table == "probe" and cell.paper])
        flat = [cell for cell in floors if not cell.best_layers]  # the others have a curve
        for cell, dashes in zip(flat, cycle(FLOOR_DASHES)):
            axes.axhline(cell.estimate.value, ls=dashes, color="tan", label=f"floor: {cell.column}")
        axes.set_xlabel("layer")
        whole_ticks(axes.xaxis, 13)
    floor_models = {cell.model for cell in floors if cell.best_layers}
    peaks = [
        max(cell.estimate.value or 0 for cell in curve)
        for model, curve in curves.items()
        if model not in floor_models
    ]
    whole.set(ylabel="word F1 on test", title="All layers, with the floors")
    top.set(ylim=(min(peaks) - 5, max(peaks) + 1.5), title="Near the top")
    top.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize=8)


def _draw_curve(axes: Any, curve: list[Cell], line: str, colour: str) -> None:
    model, layers = curve[0].model, [cell.layer for cell in curve]
    notes = [note for note in curve[0].notes if note not in DOUBTS]  # those are in the footnote
    values, low, high = values_and_bounds([cell.estimate for cell in curve])
    label = f"{model} ({'; '.join(notes)})" if notes else model
    axes.plot(layers, values, line, ms=3, lw=1.3, color=colour, label=label)
    if model == BASE:
        axes.fill_between(layers, low, high, color="0.9", label=f"{BASE}, 95%")


def _ring_the_best(axes: Any, curve: list[Cell], cells: list[Cell]) -> None:
    if len(curve) > 1 and not is_doubted(curve[0]):
        layers = best_layers(cells, curve[0].corpus)
        values = [cell.estimate.value for cell in curve if cell.layer in layers]
        axes.scatter(layers, values, s=70, fc="none", ec="black", label="as good as the best")


def _draw_paper(axes: Any, cells: list[Cell]) -> None:
    if cells:
        layers, values = [cell.layer for cell in cells], [cell.paper for cell in cells]
        axes.plot(layers, values, "x--", color="0.45", lw=1, label="the paper's base")
