"""Which heads attend along words? Table 1, and Figures 2 and 3."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from wordprobe.jobs import Origin
from wordprobe.keys import BASE, Protocol
from wordprobe.progress import counted
from wordprobe.report.exhibits import Picture, Table, Term, View, Widget
from wordprobe.report.figures import (
    Drawing,
    Figure,
    panels,
    pen_of,
    printable,
    values_and_bounds,
    whole_ticks,
)
from wordprobe.report.page import template
from wordprobe.report.shared import stage_cell
from wordprobe.report.study import (
    Budget,
    Cell,
    CellIndex,
    Difference,
    Study,
    beside_the_paper,
    is_papers_model,
)
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.patterns import (
    BOUNDARY_PATTERNS,
    OFFSETS,
    PATTERNS,
    excess_name,
    matched_name,
    offset_name,
)
from wordprobe.scores.results import AttentionResult, Head, HeadView, head_name
from wordprobe.scores.scores import Unit

IMPOSSIBLE = "this model or text cannot have the pattern"
PATTERN_TERMS = {
    "curr": Term("itself", "from a character to itself"),
    "next": Term("next", "from a character to the next one"),
    "prev": Term("previous", "from a character to the one before it"),
    "cls": Term("[CLS]", "from a character to the token that opens the input"),
    "sep": Term("[SEP]", "from a character to the token that closes the input"),
    "first_last": Term("first to last", "from a word's first character to its last"),
    "last_first": Term("last to first", "from a word's last character to its first"),
    "first_next_first": Term(
        "first to next word", "from a word's first character to the first of the next word"
    ),
    "last_prev_last": Term(
        "last to previous word", "from a word's last character to the last of the word before"
    ),
}
BASELINE_TERMS = PATTERN_TERMS | {
    "best": Term("best head"),
    "attention": Term("attention"),
    "uniform": Term(
        "uniform attention", "what a head would give if it attended to all tokens equally"
    ),
    "coverage": Term("coverage", "the share of the pattern's pairs that could be counted"),
    "matched": Term(
        "same distances", "the same head, on other pairs as far apart; in a decoder, also as far in"
    ),
    "excess": Term("excess", "the head's attention minus its attention on those other pairs"),
}
OFFSET_TERMS = {
    "word": Term("to a word", "the mean over the characters of the word at that offset"),
    "character": Term("to a character"),
} | {str(offset): Term(f"{offset:+}" if offset else "0") for offset in OFFSETS}
HEADS = "Head 3-10 is the tenth head of layer 3."
PROTOCOLS: dict[Protocol, str] = {
    "published": (
        "The four patterns of words count only words of three characters or more, and are shares "
        "of the weight that is left without [CLS] and [SEP]. The other five are raw weights, "
        "averaged within each sentence and then over sentences. So one head's values can add up "
        "to more than 100. This is the protocol that gives the paper's numbers."
    ),
    "equations": (
        "All are raw weights, averaged over all such pairs, as in the paper's equations. In short "
        "words, a pattern of words is merely attention to the character itself or a neighbour."
    ),
}
PER_ROW = 3
FAINTEST = 0.01
UNKNOWN = "? unknown to the model, which did not see it"


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("attention", AttentionResult).items():
        maker = _CellMaker(origin, result)
        yield from beside_the_paper(study, maker.by_layer())
        yield from maker.best_heads()
        yield from maker.by_offset()


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, AttentionResult)
    text = f"attention on {result.characters:,} characters"
    text += f", {result.protocol} protocol"
    return Budget(text, result.characters, "characters for attention", result.tokenization)


def _part(origin: Origin) -> str:
    return origin.corpus if origin.model == BASE else f"{origin.model}/{origin.corpus}"


class _CellMaker:
    def __init__(self, origin: Origin, result: AttentionResult) -> None:
        self._origin, self._result = origin, result

    def by_layer(self) -> Iterator[Cell]:
        for layer in range(1, len(self._result.heads["curr"]) + 1):
            for pattern in PATTERNS:
                cell = self._empty("attention", str(layer), pattern, measure=pattern)
                head = self._result.best_head(pattern, layer)
                yield replace(self._at(cell, pattern, head), layer=layer, best_layers=())

    def best_heads(self) -> Iterator[Cell]:
        result = self._result
        for pattern in PATTERNS:
            best = result.best_head(pattern)
            yield self._at(self._empty("heads", pattern, "best"), pattern, best)
            yield replace(
                self._empty("heads", pattern, "uniform"), estimate=result.uniform[pattern]
            )
            coverage = Estimate(value=result.coverage[pattern])
            yield replace(self._empty("heads", pattern, "coverage"), estimate=coverage)
            if pattern in BOUNDARY_PATTERNS:
                word_head = result.best_head(excess_name(pattern))
                yield from self._against_distance("heads", pattern, best)
                yield self._at(self._empty("wordheads", pattern, "attention"), pattern, word_head)
                yield from self._against_distance("wordheads", pattern, word_head)

    def by_offset(self) -> Iterator[Cell]:
        for target in ("word", "character"):
            for offset in OFFSETS:
                statistic = offset_name(target, offset)
                cell = self._empty("offsets", target, str(offset), measure=f"offsets/{statistic}")
                yield self._at(cell, statistic, self._result.best_head(statistic))

    def _against_distance(self, table: str, pattern: str, head: Head | None) -> Iterator[Cell]:
        yield self._at(self._empty(table, pattern, "matched"), matched_name(pattern), head)
        excess = replace(self._empty(table, pattern, "excess"), unit=Unit.CHANGE)
        yield self._at(excess, excess_name(pattern), head)

    def _empty(self, table: str, row: str, column: str, measure: str = "") -> Cell:
        cell = stage_cell(self._origin, table, row, column, measure or f"{table}/{row}/{column}")
        return replace(cell, part=_part(self._origin))

    def _at(self, cell: Cell, statistic: str, head: Head | None) -> Cell:
        """`cell`, filled with a statistic of one head."""
        if head is None:
            return replace(cell, notes=(IMPOSSIBLE,))
        estimate = self._result.at(statistic, head)
        return replace(cell, estimate=estimate, best_layers=(head[0],), head=head[1])


def _protocol(study: Study, _cells: list[Cell]) -> Iterator[str]:
    yield PROTOCOLS[study.params.attention.protocol]


def _excess(index: CellIndex, cell: Cell) -> Difference | None:
    own = "best" if cell.table == "heads" else "attention"
    return index.in_row(cell, own, "matched") if cell.column == "excess" else None


TABLES = (
    Table(
        "attention",
        "Attention",
        "layer",
        "The percentage of attention that follows each pattern, in the layer's best head. "
        f"{HEADS} The first five patterns go from any character to itself, a neighbour or a "
        "special token. The last four follow words: from a word's first character to its last, "
        "from its last to its first, from its first to the next word's first, and from its last "
        "to the previous word's last.",
        PATTERN_TERMS,
        number=1,
        decimals=1,
        marks_highest=True,
        remarks=_protocol,
    ),
    Table(
        "heads",
        "Best heads",
        "pattern",
        f"The head that gives the largest percentage of its attention to each pattern. {HEADS}",
        BASELINE_TERMS,
        decimals=1,
        remarks=_protocol,
        derivation=_excess,
    ),
    Table(
        "wordheads",
        "Word heads",
        "pattern",
        f"The head that follows words most, beyond what distance explains, in percent. {HEADS}",
        BASELINE_TERMS,
        decimals=1,
        remarks=_protocol,
        derivation=_excess,
    ),
    Table(
        "offsets",
        "Attention by offset",
        "offset",
        "The best head's mean raw weight, in percent, from a character to what lies that many "
        f"words or characters ahead. {HEADS}",
        OFFSET_TERMS,
        decimals=1,
        transposed=True,
    ),
)


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    results = study.results("attention", AttentionResult)
    for origin, result in results.items():
        model, corpus = origin.model, origin.corpus
        label = study.label(cell for cell in cells if cell.origins == (origin,))
        name = _part(origin).replace("/", "-")
        subject = (
            study.corpus_name(corpus)
            if model == BASE
            else f"{study.name(model)}, {study.corpus_name(corpus)}"
        )
        yield Drawing(partial(draw_heat_maps, result), label).as_picture(
            f"heads_{name}",
            f"Every head, by pattern: {subject}",
            "Each square is a head, and darker is more of its attention, under the protocol "
            f"“{result.protocol}”.",
            model=model,
            corpus=corpus,
        )
        drawing = Drawing(partial(draw_offsets, result, pen_of(study, model)[1]), label)
        offsets = drawing.as_picture(
            f"offsets_{name}",
            f"The best head at each offset: {subject}",
            "How much a character attends to what lies some words or characters before or after "
            "it. For a word, that is the mean over its characters. The head stands above its "
            "bar, and lines are 95% intervals. Table 1 can differ, since the paper's protocol "
            "averages within each sentence first, and counts a special token as a neighbour.",
            model=model,
            corpus=corpus,
        )
        yield replace(offsets, number=2) if model == BASE else offsets
    for _, result in _first_of_base(study):
        yield from (
            replace(picture, number=3) for picture in _cases(result, is_papers_model(study))
        )


def _first_of_base(study: Study) -> list[tuple[Origin, AttentionResult]]:
    """The paper's sentences are the same for every corpus, so the first serves."""
    results = study.results("attention", AttentionResult).items()
    return [(origin, result) for origin, result in results if origin.model == BASE][:1]


def _cases(result: AttentionResult, is_papers: bool) -> Iterator[Picture]:
    names = {pattern: term.name for pattern, term in PATTERN_TERMS.items()}
    names[offset_name("word", -1)] = "to the word before"
    chosen = ((case.statistic, case.papers if is_papers else case.best) for case in result.cases)
    if views := [(names[statistic], view) for statistic, view in chosen if view]:
        whose = "the paper's heads" if is_papers else "this model's best heads"
        yield Drawing(partial(draw_heads, views)).as_picture(
            "cases",
            f"The paper's sentences, under {whose}",
            "A line from left to right is the attention that one token pays to another; a darker "
            "line is more. Red lines separate the words.",
        )


def draw_offsets(result: AttentionResult, colour: str, figure: Figure) -> None:
    for axes, target in zip(panels(figure, 4, 2), ("word", "character"), strict=True):
        best = {offset: result.best_head(offset_name(target, offset)) for offset in OFFSETS}
        heads = {offset: head for offset, head in best.items() if head}
        values, low, high = values_and_bounds(
            [result.at(offset_name(target, offset), head) for offset, head in heads.items()]
        )
        axes.bar(list(heads), values, color=colour, alpha=0.6, width=0.7)
        axes.vlines(list(heads), low, high, color="black", lw=1)
        for (offset, head), top in zip(heads.items(), high, strict=True):
            axes.annotate(
                head_name(head), (offset, top), (0, 3), textcoords="offset points", ha="center"
            )
        axes.set(xticks=OFFSETS, xlabel=f"offset in {target}s", title=f"To a {target}")
        axes.margins(y=0.1)
    figure.axes[0].set_ylabel("mean attention per character, %")


def draw_heat_maps(result: AttentionResult, figure: Figure) -> None:
    figure.set_size_inches(10, 9)
    spacing = {"left": 0.06, "right": 0.95, "top": 0.95, "hspace": 0.45, "wspace": 0.35}
    grid = figure.subplots(3, -(-len(PATTERNS) // 3), gridspec_kw=spacing)
    for axes, pattern in zip(grid.flat, PATTERNS, strict=False):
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


def draw_heads(views: list[tuple[str, HeadView]], figure: Figure) -> None:
    """A panel for each titled view. Queries are on the left, and red lines part words."""
    columns, rows = min(len(views), PER_ROW), -(-len(views) // PER_ROW)
    longest = max(len(view.labels) for _, view in views)
    figure.set_size_inches(10 / PER_ROW * columns, (0.6 + 0.24 * longest) * rows)
    for index, (title, view) in enumerate(views):
        column, row = index % PER_ROW, index // PER_ROW
        axes = figure.add_axes((column / columns, 1 - (row + 1) / rows, 1 / columns, 1 / rows))
        axes.set(xlim=(-1, 2), ylim=(longest + 0.2, -2))
        axes.set_axis_off()
        heading = ": ".join(filter(None, [f"Head {head_name(view.head)}", title]))
        if view.unknown:
            axes.text(0.5, len(view.labels) - 0.1, UNKNOWN, ha="center", fontsize=7.5, color="0.35")
        axes.text(0.5, -1.1, heading, ha="center", weight="bold")
        _draw_view(axes, view)


def _draw_view(axes: Any, view: HeadView) -> None:
    from matplotlib.collections import LineCollection

    weights = np.array(view.weights)
    queries, keys = np.nonzero(weights >= FAINTEST)
    lines = [np.array([(0, query), (1, key)]) for query, key in zip(queries, keys, strict=True)]
    colours = [("#1f5fbf", min(weight, 1)) for weight in weights[queries, keys]]
    axes.add_collection(LineCollection(lines, colors=colours, lw=1.5, gid="weights"))
    for place, text in enumerate(view.labels):
        label = printable(text) + ("?" if place in view.unknown else "")
        axes.text(-0.06, place, label, ha="right", va="center", fontsize=11)
        axes.text(1.06, place, label, ha="left", va="center", fontsize=11)
    cuts = [place + 0.5 for place, (a, b) in enumerate(pairwise(view.words)) if a != b]
    for side, (start, end) in {"left": (-0.45, -0.04), "right": (1.04, 1.45)}.items():
        axes.hlines(cuts, start, end, color="#d62728", lw=0.8, gid=f"{side}_boundaries")


def make_widgets(study: Study) -> Iterator[Widget]:
    for origin, result in _first_of_base(study):
        heads = {pattern: result.best_head(excess_name(pattern)) for pattern in BOUNDARY_PATTERNS}
        leads = {p: result.at(excess_name(p), head) for p, head in heads.items() if head}
        if result.examples:
            layers = result.heads[next(iter(PATTERNS))]
            pattern = max(leads, key=lambda name: leads[name].value or 0, default="")
            html = template("viewer.html").render(
                depth=len(layers),
                width=len(layers[0]),
                first=heads.get(pattern) or (1, 1),
                pattern=PATTERN_TERMS[pattern].meaning if pattern else "",
                lead=leads.get(pattern),
                cell=f"wordheads/{origin.corpus}/{pattern}/excess",
                strongest=result.best_head(pattern) if pattern else None,
                examples=[example.model_dump() for example in result.examples],
            )
            title = "Which attention heads follow words?"
            yield Widget("viewer", title, html, picture=f"heads_{origin.corpus}")


def _notes(study: Study) -> Iterator[str]:
    for origin, result in study.results("attention", AttentionResult).items():
        whose = "" if origin.model == BASE else f" of {study.name(origin.model)}"
        read = f"{result.sentences:,} sentences{counted(result.notes)}"
        yield f"{study.corpus_name(origin.corpus)}, attention{whose}: {read}."


VIEW = View(
    budget=budget,
    cells=make_cells,
    tables=TABLES,
    pictures=make_pictures,
    widgets=make_widgets,
    notes=_notes,
)


def head_rows(result: AttentionResult) -> Iterator[dict[str, Any]]:

    for name in PATTERNS:
        matched = result.heads.get(matched_name(name))
        for layer, estimates in enumerate(result.heads[name], 1):
            for head, estimate in enumerate(estimates, 1):
                yield {
                    "pattern": name,
                    "layer": layer,
                    "head": head,
                    "percent": estimate.value,
                    "low": estimate.low,
                    "high": estimate.high,
                    "matched": matched[layer - 1][head - 1].value if matched else None,
                    "uniform": result.uniform[name].value,
                    "coverage": result.coverage[name],
                }
