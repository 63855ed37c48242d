"""Figures 2 and 5 and the heat maps, as SVG.

Text stays text, so the viewer's fonts draw it, and Chinese needs no font in matplotlib.
"""

import io
import textwrap
import warnings
from dataclasses import dataclass
from itertools import chain, cycle, product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wordprobe.analyses.attention.patterns import OFFSETS, PATTERNS, offset_name
from wordprobe.analyses.attention.results import AttentionResult, head_name
from wordprobe.intervals import Estimate
from wordprobe.report.cells import Cell
from wordprobe.report.drawing import draw_heads
from wordprobe.report.study import Origin, Study

STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "wordprobe",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
COLOURS = matplotlib.color_sequences["tab10"]
# More than ten colours cannot be told apart, so further models differ in their lines.
PENS = list(product(["o-", "s--", "^:"], COLOURS))


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    svg: str


def make_pictures(study: Study, cells: list[Cell]) -> list[Picture]:
    pictures = []
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for corpus, result in study.attention.items():
            read: tuple[Origin, ...] = (("attention", corpus),)
            probed = tuple(("probe", m, corpus) for m, own in study.probes.items() if corpus in own)
            for name, title, figure, origins in (
                ("layers", "Figure 5. Word F1 by layer", _layers(study, corpus, cells), probed),
                ("offsets", "Figure 2. The best head at each offset", _offsets(result), read),
                ("heads", "Every head, by pattern", _heat_maps(result), read),
            ):
                svg = _as_svg(figure, study.label(origins))
                pictures.append(Picture(f"{name}_{corpus}", f"{title}: {corpus}", svg))
    cases = study.attention[study.params.corpora[0]].cases
    views = [(c.statistic, c.papers if study.is_papers_model else c.best) for c in cases]
    whose = "the paper's heads" if study.is_papers_model else "this model's best heads"
    svg = draw_heads([(name, view) for name, view in views if view])
    return [*pictures, Picture("cases", f"Figure 3. The paper's sentences, under {whose}", svg)]


def _columns(estimates: list[Estimate]) -> Any:
    """Values, lows and highs, with NaN for what is empty."""
    return np.array([(e.value, e.low, e.high) for e in estimates], dtype=float).reshape(-1, 3).T


def _layers(study: Study, corpus: str, cells: list[Cell]) -> Figure:
    figure = Figure((10, 4.8))
    whole, top = figure.subplots(1, 2, gridspec_kw={"left": 0.06, "right": 0.79, "wspace": 0.14})
    peaks: list[float] = []
    pens = chain([("o-", "black")], cycle(PENS))  # the base model comes first
    for (model, results), (line, colour) in zip(study.probes.items(), pens, strict=False):
        if corpus in results:
            layers = results[corpus].layers
            values, low, high = _columns([scores["f1"] for scores in layers.values()])
            unlearned = model in study.tasks and not study.tasks[model].learned
            label = f"{model} (not learned)" if unlearned else model
            peaks += [max(values)] * (model != "random" or not peaks)
            for axes in (whole, top):
                axes.plot(list(layers), values, line, ms=3, lw=1.3, color=colour, label=label)
                if model == "base":
                    axes.fill_between(list(layers), low, high, color="0.9", label="base, 95%")
    paper = {
        int(cell.column): cell.paper
        for cell in cells
        if (cell.table, cell.row) == ("probe", corpus) and cell.paper
    }
    floors = [c for c in cells if (c.table, c.row) == ("floor", corpus) and c.column != "random"]
    for axes in (whole, top):
        if paper:
            axes.plot(
                list(paper),
                list(paper.values()),
                "x--",
                color="0.45",
                lw=1,
                label="the paper's base",
            )
        for cell, dashes in zip(floors, (":", "--", "-.", (0, (1, 4))), strict=False):
            axes.axhline(cell.estimate.value, ls=dashes, color="tan", label=f"floor: {cell.column}")
        axes.set_xlabel("layer")
        axes.xaxis.set_major_locator(MaxNLocator(13, integer=True))
    whole.set(ylabel="word F1 on test", title="All layers, with the floors")
    top.set(ylim=(min(peaks) - 5, max(peaks) + 1.5), title="Near the top")
    top.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize=8)
    return figure


def _offsets(result: AttentionResult) -> Figure:
    figure = Figure((10, 4))
    panels = figure.subplots(1, 2, gridspec_kw={"left": 0.06, "right": 0.98})
    for axes, unit in zip(panels, ("word", "character"), strict=True):
        best = {offset: result.best_head(offset_name(unit, offset)) for offset in OFFSETS}
        heads = {offset: head for offset, head in best.items() if head}
        values, low, high = _columns([result.at(offset_name(unit, o), h) for o, h in heads.items()])
        axes.bar(list(heads), values, color=COLOURS[0], width=0.7)
        axes.vlines(list(heads), low, high, color="black", lw=1)
        for (offset, head), top in zip(heads.items(), high, strict=True):
            axes.annotate(
                head_name(head), (offset, top), (0, 3), textcoords="offset points", ha="center"
            )
        axes.set(xticks=OFFSETS, xlabel=f"offset in {unit}s", title=f"To a {unit}")
        axes.margins(y=0.1)
    panels[0].set_ylabel("mean attention per character, %")
    return figure


def _heat_maps(result: AttentionResult) -> Figure:
    figure = Figure((10, 9))
    spacing = {"left": 0.06, "right": 0.95, "top": 0.96, "hspace": 0.35, "wspace": 0.35}
    panels = figure.subplots(3, -(-len(PATTERNS) // 3), gridspec_kw=spacing)
    for axes, pattern in zip(panels.flat, PATTERNS, strict=False):
        best = result.best_head(pattern)
        if best is None:
            axes.set_title(f"{pattern}: none in this model")
            axes.set_axis_off()
            continue
        values = np.array([_columns(layer)[0] for layer in result.heads[pattern]])
        extent = (0.5, values.shape[1] + 0.5, values.shape[0] + 0.5, 0.5)
        image = axes.imshow(
            values, "Blues", vmin=0, extent=extent, aspect="auto", interpolation="none"
        )
        figure.colorbar(image, format="%g%%", ticks=MaxNLocator(4))
        axes.set(title=f"{pattern} (best: {head_name(best)})", xlabel="head", ylabel="layer")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def _as_svg(figure: Figure, footnote: str) -> str:
    lines = textwrap.wrap(footnote, 165)
    figure.subplots_adjust(bottom=(0.55 + 0.14 * len(lines)) / figure.get_figheight())
    figure.text(0.01, 0.01, "\n".join(lines), fontsize=7.5, color="0.35")
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
