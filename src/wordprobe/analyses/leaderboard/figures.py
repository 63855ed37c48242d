"""The models' bits with n-grams: at their best layers, and by relative depth."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, product
from typing import TYPE_CHECKING, Any

from wordprobe.analyses.gaps.results import GapResult
from wordprobe.analyses.leaderboard.cells import has_leaderboard, in_order
from wordprobe.analyses.leaderboard.contenders import Contender, bits_with_ngrams, contenders
from wordprobe.scores.intervals import Estimate
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Picture
from wordprobe.study.figures import Drawing
from wordprobe.study.study import Study, origins_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PENS = list(product(["o-", "s--", "^:"], [f"C{number}" for number in range(10)]))
INCHES_PER_LETTER = 0.075
CAPTION = (
    "Fewer bits are better. Bars are 95% intervals of single scores, and may overlap where the "
    "paired difference is clear."
)


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    for corpus in study.params.corpora if has_leaderboard(study) else ():
        shown = [
            c for c in cells if (c.part, c.measure) == (corpus, "leaderboard/bits_with_ngrams")
        ]
        notes = dict.fromkeys(f" {c.row_label}: {note}." for c in shown for note in c.notes)
        footnote = study.label(origins_of(shown)) + "".join(notes)
        yield board_picture(corpus, list(contenders(study, corpus)), footnote)


def board_picture(corpus: str, models: Sequence[Contender], footnote: str) -> Picture:
    results = {model.label: model.gaps for model in in_order(models) if model.gaps}
    drawing = Drawing(partial(_draw, results), footnote)
    name, title = f"leaderboard_{corpus}", f"The leaderboard: {corpus}"
    return drawing.as_picture(name, title, CAPTION, corpus=corpus)


def _draw(results: dict[str, GapResult], figure: "Figure") -> None:
    figure.set_size_inches(10, max(3.8, 2.2 + 0.3 * len(results)))
    left = min(0.03 + INCHES_PER_LETTER * max(map(len, results)) / 10, 0.45)
    best, by_depth = figure.subplots(
        1, 2, gridspec_kw={"left": left, "right": 0.98, "top": 0.92, "wspace": 0.22}
    )
    for place, ((name, result), (line, colour)) in enumerate(zip(results.items(), cycle(PENS))):
        _draw_best(best, place, result, line[0], colour)
        layers = list(result.full.layers)
        bits = [bits_with_ngrams(result, layer)[0] for layer in layers]
        depths = [layer / result.depth for layer in layers]
        by_depth.plot(depths, bits, line, ms=3, lw=1.3, color=colour, label=name)
    best.set_yticks(range(len(results)), list(results))
    best.set(title="At the best layer", xlabel="bits per gap, with n-grams")
    best.set_ylim(len(results) + 0.1, -0.6)
    best.legend(handles=best.lines[1:2], loc="lower right", frameon=False, fontsize=8)
    by_depth.set(title="By depth", xlabel="layer / depth", ylabel="bits per gap, with n-grams")


def _draw_best(axes: Any, place: int, result: GapResult, marker: str, colour: str) -> None:
    found = Estimate.of(bits_with_ngrams(result))
    floor = result.bits(result.full.floors["ngrams_and_tokenizer"])[0]
    axes.plot([found.value, floor], [place, place], ":", lw=0.8, color="0.6")
    axes.plot(floor, place, "|", ms=9, color="0.3", label="without its vectors")
    axes.plot([found.low, found.high], [place, place], lw=2, color=colour)
    axes.plot(found.value, place, marker, color=colour)
