"""Figures 2 and 3, and the heat maps."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from wordprobe.analyses.attention.drawing import draw_heads
from wordprobe.analyses.attention.patterns import OFFSETS, PATTERNS, offset_name
from wordprobe.analyses.attention.results import AttentionResult, head_name
from wordprobe.analyses.attention.tables import PATTERN_TERMS, PROTOCOLS
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Picture
from wordprobe.study.figures import Drawing, values_and_bounds, whole_ticks
from wordprobe.study.references import is_papers_model
from wordprobe.study.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def make_pictures(study: Study, _cells: list[Cell]) -> Iterator[Picture]:
    results = study.results("attention", AttentionResult)
    for origin, result in results.items():
        corpus, label = origin.corpus, study.label([origin])
        yield Drawing(partial(draw_heat_maps, result), label).as_picture(
            f"heads_{corpus}",
            f"Every head, by pattern: {corpus}",
            "Each square is a head, and darker is more of its attention. "
            f"{PROTOCOLS[result.protocol]}",
            corpus=corpus,
        )
        yield Drawing(partial(draw_offsets, result), label).as_picture(
            f"offsets_{corpus}",
            f"The best head at each offset: {corpus}",
            "How much a character attends to what lies some words or characters before or after "
            "it. The head stands above its bar, and lines are 95% intervals. This is the paper's "
            "Figure 2.",
            corpus=corpus,
        )
    if results:
        yield from _cases(next(iter(results.values())), is_papers_model(study))


def _cases(result: AttentionResult, is_papers: bool) -> Iterator[Picture]:
    names = {pattern: term.name for pattern, term in PATTERN_TERMS.items()}
    names[offset_name("word", -1)] = "to the word before"
    chosen = ((case.statistic, case.papers if is_papers else case.best) for case in result.cases)
    if views := [(names[statistic], view) for statistic, view in chosen if view]:
        whose = "the paper's heads" if is_papers else "this model's best heads"
        yield Drawing(partial(draw_heads, views)).as_picture(
            "cases",
            f"The paper's sentences, under {whose}",
            "A line from left to right is the attention that one token pays to another; darker is "
            "more. Red lines part the words. This is the paper's Figure 3.",
        )


def draw_offsets(result: AttentionResult, figure: "Figure") -> None:
    figure.set_size_inches(10, 4)
    panels = figure.subplots(1, 2, gridspec_kw={"left": 0.06, "right": 0.98})
    for axes, target in zip(panels, ("word", "character"), strict=True):
        best = {offset: result.best_head(offset_name(target, offset)) for offset in OFFSETS}
        heads = {offset: head for offset, head in best.items() if head}
        values, low, high = values_and_bounds(
            [result.at(offset_name(target, offset), head) for offset, head in heads.items()]
        )
        axes.bar(list(heads), values, color="C0", width=0.7)
        axes.vlines(list(heads), low, high, color="black", lw=1)
        for (offset, head), top in zip(heads.items(), high, strict=True):
            axes.annotate(
                head_name(head), (offset, top), (0, 3), textcoords="offset points", ha="center"
            )
        axes.set(xticks=OFFSETS, xlabel=f"offset in {target}s", title=f"To a {target}")
        axes.margins(y=0.1)
    panels[0].set_ylabel("mean attention per character, %")


def draw_heat_maps(result: AttentionResult, figure: "Figure") -> None:
    figure.set_size_inches(10, 9)
    spacing = {"left": 0.06, "right": 0.95, "top": 0.95, "hspace": 0.45, "wspace": 0.35}
    panels = figure.subplots(3, -(-len(PATTERNS) // 3), gridspec_kw=spacing)
    for axes, pattern in zip(panels.flat, PATTERNS, strict=False):
        best, name = result.best_head(pattern), PATTERN_TERMS[pattern].name
        if best is None:
            axes.set_title(f"{name}\nnone in this model")
            axes.set_axis_off()
            continue
        values = np.array([values_and_bounds(layer)[0] for layer in result.heads[pattern]])
        extent = (0.5, values.shape[1] + 0.5, values.shape[0] + 0.5, 0.5)
        image = axes.imshow(
            values, "Blues", vmin=0, extent=extent, aspect="auto", interpolation="none"
        )
        figure.colorbar(image, format="%g%%").ax.locator_params(axis="y", nbins=4)
        axes.set(title=f"{name}\nbest: head {head_name(best)}", xlabel="head", ylabel="layer")
        for axis in (axes.xaxis, axes.yaxis):
            whole_ticks(axis, 6)
