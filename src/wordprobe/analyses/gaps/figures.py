"""The gap probe by layer, beside its learning curve."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from wordprobe.analyses.gaps.results import GapResult
from wordprobe.analyses.gaps.tables import FLOOR_TERMS
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Picture
from wordprobe.study.figures import Drawing, values_and_bounds, whole_ticks
from wordprobe.study.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINES = {
    "f1_with_ngrams": ("gap probe with n-grams", "C0"),
    "f1": ("gap probe", "black"),
    "ngram_f1": ("n-grams", "tan"),
}
CAPTION = (
    "Left: what each layer's vectors add to n-grams; above zero, they know more. Middle: how well "
    "each layer cuts words. Right: the same for less and more training text. Bands are 95% "
    "intervals; on the right they include the spread over training samples, if there are several."
)


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    for origin, result in study.results("gaps", GapResult).items():
        shown = [cell for cell in cells if cell.origins == (origin,)]
        doubts = "".join(f" Note: {note}." for note in shown[0].notes)
        drawing = Drawing(partial(_draw, shown, result.curve_layer), study.label([origin]) + doubts)
        yield drawing.of_stage(study, origin, "The gap probe", CAPTION)


def _draw(cells: list[Cell], curve_layer: int, figure: "Figure") -> None:
    figure.set_size_inches(10, 3.9)
    bits, f1, curve = figure.subplots(
        1, 3, gridspec_kw={"left": 0.07, "right": 0.98, "top": 0.92, "wspace": 0.27}
    )
    draw_by_layer(cells, bits, f1)
    for column, (label, colour) in LINES.items():
        _line(curve, _series(cells, "curve", column), label, colour)
    curve.set(title=f"Learning curve, layer {curve_layer}", xlabel="training characters")
    curve.set(ylabel="word F1 on test")
    _mark_sizes(curve)
    _finish_f1(curve)


def draw_by_layer(cells: list[Cell], bits: Any, f1: Any) -> None:
    """The bits beyond n-grams on one pair of axes, and F1 with its floors on another."""
    bits.axhline(0, color="0.6", lw=0.8)
    _line(bits, _series(cells, "gaps", "bits_beyond_ngrams"), "", "C0")
    for column, (label, colour) in LINES.items():
        if series := _series(cells, "gaps", column):
            _line(f1, series, label, colour)
    for floor in _series(cells, "gapfloor", "f1"):
        if dashes := {"ngrams": "--", "tokenizer": ":"}.get(floor.row):
            label = f"floor: {FLOOR_TERMS[floor.row].name}"
            f1.axhline(floor.estimate.value, ls=dashes, color="tan", label=label)
    bits.set(title="Beyond n-grams and the tokenizer", xlabel="layer", ylabel="bits saved per gap")
    f1.set(title="By layer", xlabel="layer", ylabel="word F1 on test")
    for axes in (bits, f1):
        whole_ticks(axes.xaxis, 7)
    _finish_f1(f1)


def _mark_sizes(axes: Any) -> None:
    """Round ticks on a log scale: the sizes themselves can lie too close to label."""
    from matplotlib.ticker import EngFormatter, LogLocator

    axes.set_xscale("log")
    least, most = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=[1] if most > 30 * least else [1, 2, 5]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.minorticks_off()


def _series(cells: list[Cell], table: str, column: str) -> list[Cell]:
    return [cell for cell in cells if (cell.table, cell.column) == (table, column)]


def _finish_f1(axes: Any) -> None:
    axes.legend(loc="lower right", frameon=False, fontsize=8)
    axes.set_ylim(max(axes.get_ylim()[0], 0), min(axes.get_ylim()[1], 100.5))


def _line(axes: Any, cells: list[Cell], label: str, colour: str) -> None:
    places = [cell.size or cell.layer for cell in cells]
    values, low, high = values_and_bounds([cell.estimate for cell in cells])
    axes.plot(places, values, "o-", ms=3, lw=1.3, color=colour, label=label)
    axes.fill_between(places, low, high, color=colour, alpha=0.15, lw=0)
