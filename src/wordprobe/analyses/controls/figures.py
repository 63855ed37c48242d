"""The rise in the model's own loss without the best boundary heads, and without others."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from wordprobe.study.bars import draw_bars
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Picture
from wordprobe.study.figures import Drawing
from wordprobe.study.study import Study, origins_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BARS = {
    "ablate_best": ("the word heads", "C0"),
    "ablate_random": ("other heads of the same layers", "0.7"),
}


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    rises = [c for c in cells if c.measure == "loss/rise" and c.estimate.value is not None]
    if rises:
        drawing = Drawing(partial(_draw, rises), study.label(origins_of(rises)))
        yield drawing.as_picture("ablation_loss", "Loss without heads", "Lines are 95% intervals.")


def _draw(rises: list[Cell], figure: "Figure") -> None:
    figure.set_size_inches(10, 3.4)
    axes = figure.subplots(gridspec_kw={"left": 0.07, "right": 0.98, "top": 0.92})
    series = {
        BARS[model]: [cell.estimate for cell in rises if cell.model == model]
        for model in dict.fromkeys(cell.model for cell in rises)
    }
    draw_bars(axes, list(dict.fromkeys(cell.corpus for cell in rises)), series)
    axes.set(title="Rise in loss when heads are removed", ylabel="bits")
