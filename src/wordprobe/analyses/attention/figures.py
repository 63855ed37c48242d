"""Figures 2 and 3, and the heat maps."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from wordprobe.analyses.attention.drawing import draw_heads
from wordprobe.analyses.attention.patterns import OFFSETS, PATTERNS, offset_name
from wordprobe.analyses.attention.results import AttentionResult, head_name
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Picture
from wordprobe.study.figures import as_svg, values_and_bounds, whole_ticks
from wordprobe.study.references import is_papers_model
from wordprobe.study.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def make_pictures(study: Study, _cells: list[Cell]) -> Iterator[Picture]:
    results = study.results("attention", AttentionResult)
    for origin, result in results.items():
        for name, title, draw in (
            ("offsets", "Figure 2. The best head at each offset", draw_offsets),
            ("heads", "Every head, by pattern", draw_heat_maps),
        ):
            svg = as_svg(partial(draw, result), study.label([origin]))
            yield Picture(f"{name}_{origin.corpus}", f"{title}: {origin.corpus}", svg)
    if results:
        yield _cases(next(iter(results.values())), is_papers_model(study))


def _cases(result: AttentionResult, is_papers: bool) -> Picture:
    views = [(case.statistic, case.papers if is_papers else case.best) for case in result.cases]
    whose = "the paper's heads" if is_papers else "this model's best heads"
    return Picture(
        "cases",
        f"Figure 3. The paper's sentences, under {whose}",
        draw_heads([(name, view) for name, view in views if view]),
        "A line from left to right is the attention that one token pays to another; darker is "
        "more. Red lines part the words.",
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
    spacing = {"left": 0.06, "right": 0.95, "top": 0.96, "hspace": 0.35, "wspace": 0.35}
    panels = figure.subplots(3, -(-len(PATTERNS) // 3), gridspec_kw=spacing)
    for axes, pattern in zip(panels.flat, PATTERNS, strict=False):
        best = result.best_head(pattern)
        if best is None:
            axes.set_title(f"{pattern}: none in this model")
            axes.set_axis_off()
            continue
        values = np.array([values_and_bounds(layer)[0] for layer in result.heads[pattern]])
        extent = (0.5, values.shape[1] + 0.5, values.shape[0] + 0.5, 0.5)
        image = axes.imshow(
            values, "Blues", vmin=0, extent=extent, aspect="auto", interpolation="none"
        )
        figure.colorbar(image, format="%g%%").ax.locator_params(axis="y", nbins=4)
        axes.set(title=f"{pattern} (best: {head_name(best)})", xlabel="head", ylabel="layer")
        for axis in (axes.xaxis, axes.yaxis):
            whole_ticks(axis, 6)
