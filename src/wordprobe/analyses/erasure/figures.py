"""The rise in loss by erased layer, and the tags' return in the layers above it."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from wordprobe.analyses.erasure.results import ErasureResult
from wordprobe.scores.intervals import Estimate
from wordprobe.study.bars import draw_bars
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Picture
from wordprobe.study.figures import Drawing, legend_beside, values_and_bounds, whole_ticks
from wordprobe.study.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CAPTION = (
    "Lines and bands are 95% intervals. A curve starts at the layer from which the tags were "
    "erased, and rises where later layers rebuild them."
)


def make_pictures(study: Study, _cells: list[Cell]) -> Iterator[Picture]:
    for origin, result in study.results("erasure", ErasureResult).items():
        if not result.refusal:
            drawing = Drawing(partial(_draw, result), study.label([origin]))
            yield drawing.of_stage(study, origin, "Erasure", CAPTION)


def _draw(result: ErasureResult, figure: "Figure") -> None:
    figure.set_size_inches(10, 3.9)
    loss, probes = figure.subplots(
        1, 2, gridspec_kw={"left": 0.07, "right": 0.86, "top": 0.92, "wspace": 0.22}
    )
    rises = {
        ("tags erased", "C0"): [erased.tags for erased in result.layers.values()],
        ("control", "0.7"): [erased.control for erased in result.layers.values()],
    }
    draw_bars(loss, list(map(str, result.layers)), rises)
    loss.set(title="Rise in loss", xlabel="layer erased", ylabel="bits")

    _curve(probes, result.intact_accuracy, "intact", "black")
    for number, (layer, erased) in enumerate(result.layers.items()):
        _curve(probes, erased.accuracy, f"erased at {layer}", f"C{number}")
    probes.axhline(result.commonest_tag.value, ls="--", color="tan", label="commonest tag")
    probes.set(
        title="Do the tags come back?", xlabel="layer probed", ylabel="tags right on test, %"
    )
    legend_beside(probes)
    whole_ticks(probes.xaxis, 12)


def _curve(axes: Any, by_layer: dict[int, Estimate], label: str, colour: str) -> None:
    values, low, high = values_and_bounds(list(by_layer.values()))
    axes.plot(list(by_layer), values, "o-", ms=3, lw=1.3, color=colour, label=label)
    axes.fill_between(list(by_layer), low, high, color=colour, alpha=0.15, lw=0)
