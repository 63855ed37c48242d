"""The rise in loss by window of layers, and its excess within words."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from wordprobe.analyses.knockout.results import KnockoutResult, Window
from wordprobe.study.bars import draw_bars
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Picture
from wordprobe.study.figures import Drawing
from wordprobe.study.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CAPTION = (
    "Left: how much harder a masked character is to restore, when it and a neighbour cannot "
    "attend to each other. Right: how much more so within a word than across a boundary. Lines "
    "are 95% intervals."
)


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    for origin, result in study.results("knockout", KnockoutResult).items():
        if result.pairs_within or result.pairs_across:
            own = (c for c in cells if (c.table, c.origins) == ("knockout", (origin,)))
            notes = dict.fromkeys(note for cell in own for note in cell.notes)
            footnote = study.label([origin]) + "".join(f" Note: {note}." for note in notes)
            drawing = Drawing(partial(_draw, result.windows), footnote)
            yield drawing.of_stage(study, origin, "Knockout", CAPTION)


def _draw(windows: list[Window], figure: "Figure") -> None:
    figure.set_size_inches(10, 3.9)
    plain, matched = figure.subplots(
        1, 2, sharey=True, gridspec_kw={"left": 0.08, "right": 0.98, "top": 0.92, "wspace": 0.1}
    )
    groups = [window.numbers for window in windows]
    rises = {
        ("within a word", "C0"): [window.within for window in windows],
        ("across a boundary", "tan"): [window.across for window in windows],
    }
    excesses = {
        ("real words", "C0"): [window.excess for window in windows],
        ("word lengths shuffled", "0.7"): [window.shuffled for window in windows],
    }
    draw_bars(plain, groups, rises)
    draw_bars(matched, groups, excesses)
    plain.set(title="Rise in loss", xlabel="layers cut", ylabel="bits")
    matched.set(
        title="Excess within words, matched on co-occurrence", xlabel="layers cut", ylabel="bits"
    )
