"""The model's own words beside their floors."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from wordprobe.analyses.induce.results import MEASURES, InducedResult
from wordprobe.scores.intervals import Estimate
from wordprobe.study.bars import draw_bars
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Picture
from wordprobe.study.figures import Drawing
from wordprobe.study.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BARS = {
    "masking": ("perturbed masking", "C0"),
    "entropy": ("next-token entropy", "C0"),
    "bigrams": ("bigrams", "tan"),
    "characters": ("every character a word", "0.7"),
}
GROUPS = ["word precision", "word recall", "word F1", "area under the ROC curve"]


def make_pictures(study: Study, _cells: list[Cell]) -> Iterator[Picture]:
    for origin, result in study.results("induce", InducedResult).items():
        if result.method:
            drawing = Drawing(partial(_draw, result), study.label([origin]))
            caption = f"Lines are 95% intervals. {result.thresholds()}"
            yield drawing.of_stage(study, origin, "Induced words", caption)


def _draw(result: InducedResult, figure: "Figure") -> None:
    figure.set_size_inches(10, 3.6)
    axes = figure.subplots(gridspec_kw={"left": 0.07, "right": 0.98, "top": 0.96})
    series = {
        BARS[method]: [found.scores.get(measure, Estimate(value=None)) for measure in MEASURES]
        for method, found in result.segmentations.items()
    }
    draw_bars(axes, GROUPS, series)
    axes.set(ylabel="percent", ylim=(0, 112), yticks=range(0, 101, 20))
