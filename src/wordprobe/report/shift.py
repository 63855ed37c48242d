"""The change in F1 from one model to another: at their best layers, and layer for layer."""

import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from statistics import mean, stdev

from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.exhibits import Picture, Term
from wordprobe.report.figures import Drawing, Figure, draw_curve, pen_of, whole_ticks
from wordprobe.report.shared import f1_from_counts, probes_of
from wordprobe.report.study import NO_CHANGE, Cell, CellIndex, Derivation, Difference, Study
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.paired import (
    Pair,
    covers_choice,
    delta,
    mean_layers,
    shifts,
    spread_of_shifts,
)
from wordprobe.scores.results import ProbeResult
from wordprobe.scores.scores import Unit

CONTRASTS = {"best_vs_random": Term("word heads removed, against random ones")}
DELTA = Term("change", "in F1 at the best layers, from the original model, averaged over corpora")
NOISY = "Where layers nearly tie, choosing one adds noise, so trust the mean over all layers"
SHIFT_TERMS = {
    "all": Term("all layers", "the mean from layer 1 up; empty unless all were probed"),
    "top": Term("top third", "the mean over the last third of the layers"),
}
PER_ROW = 3
LETTERS_PER_ROW = 96  # of the titles
INCHES_PER_LINE = 0.18


class Change:
    """From `reference`, or else its parent, to `model`, on their common `corpora`."""

    def __init__(
        self, study: Study, model: str, reference: str = "", corpora: Collection[str] = ()
    ) -> None:
        self._study, self._model = study, model
        parent = BASE if model in study.params.further_models else study.params.parent(model)
        reference = reference or parent
        self._is_from_parent = reference == parent
        self.pairs: dict[str, Pair] = {}  # by corpus
        self.origins: list[Origin] = []  # the model's and the reference's by turns
        for origin, result in probes_of(study, model).items():
            is_wanted = not corpora or origin.corpus in corpora
            if is_wanted and study.has(other := origin._replace(model=reference)):
                self.pairs[origin.corpus] = Pair(result, study.result(other, ProbeResult))
                self.origins += [origin, other]

    def cell(
        self,
        table: str,
        row: str,
        column: str,
        measure: str,
        estimate: Estimate,
        step: int | None = None,
    ) -> Cell:
        notes = self._study.caveats(self._model, step)
        if estimate.value is not None and not estimate.sign:
            notes += (NO_CHANGE,)
        return Cell(
            table=table,
            row=row,
            column=column,
            measure=measure,
            unit=Unit.CHANGE,
            model=self._model,
            estimate=estimate,
            covers=f"the test sentences{self._runs}",
            origins=tuple(self.origins),
            notes=notes,
        )

    def delta_cell(self, table: str, row: str, measure: str, pairs: list[Pair]) -> Cell:
        covers = "the test sentences, but not the choice of layer, which can move them by tenths"
        if covers_choice(pairs):
            covers = f"the test sentences and the choice of layer{self._runs}"
        return replace(self.cell(table, row, "delta", measure, delta(pairs)), covers=covers)

    def delta_cells(self, table: str, row: str) -> Iterator[Cell]:
        """The mean change at the best layer; from the parent, its spread too."""
        if not self.pairs:
            return
        cell = self.delta_cell(table, row, "delta", list(self.pairs.values()))
        yield replace(cell, is_headline=True)
        by_run = list(zip(*(pair.model.best_by_run() for pair in self.pairs.values()), strict=True))
        if self._is_from_parent and len(by_run) > 1:
            yield self._spread_cell(row, "delta", Estimate(value=stdev(map(mean, by_run))))

    def shift_cells(self, row: str) -> Iterator[Cell]:
        """The change at each layer, and its means; from the parent, their spread too."""
        if not (pairs := list(self.pairs.values())):
            return
        for where, estimate in shifts(pairs).items():
            if isinstance(where, int):
                yield replace(self.cell("shift", row, str(where), "shift", estimate), layer=where)
            else:
                cell = self.cell("shift", row, where, f"shift_{where}", estimate)
                yield replace(cell, is_headline=True)
        if self._is_from_parent and len(pairs[0].model.runs) > 1:
            for where, spread in spread_of_shifts(pairs).items():
                yield self._spread_cell(row, where, spread)

    def _spread_cell(self, row: str, column: str, spread: Estimate) -> Cell:
        cell = self.cell("spread", row, column, f"{column}_spread", spread)
        return replace(cell, unit=Unit.POINTS, notes=(), covers="")

    @property
    def _runs(self) -> str:
        pair = next(iter(self.pairs.values()))
        runs = max(len(pair.model.runs), len(pair.reference.runs))
        return f", with the spread over {runs} seeds or draws" if runs > 1 else ", for one seed"


def f1_or_delta(index: CellIndex, cell: Cell) -> Derivation:
    if cell.column != "delta":
        return f1_from_counts(index, cell)

    def best(origin: Origin) -> Cell:
        return index.measured("best_f1", origin)

    return Difference([*map(best, cell.origins[::2])], [*map(best, cell.origins[1::2])])


def shift(index: CellIndex, cell: Cell) -> Difference:
    depth = index.study.result(cell.origins[0], ProbeResult).depth
    layers = cell.layers or mean_layers(depth)[cell.column]

    def scores(origins: tuple[Origin, ...]) -> list[Cell]:
        return [index.at("layers", f"{o.model}/{o.corpus}", n) for o in origins for n in layers]

    return Difference(scores(cell.origins[::2]), scores(cell.origins[1::2]))


def shift_picture(study: Study, cells: list[Cell]) -> Picture:
    """`cells` are the shifts at single layers."""
    curves, colours = defaultdict(list), {}
    for cell in cells:
        name = CONTRASTS[cell.row].name if cell.row in CONTRASTS else study.name(cell.row)
        curves[name].append(cell)
        _, colours[name] = pen_of(study, cell.row)
    notes = dict.fromkeys(
        f"{name}: {note}."
        for name, curve in curves.items()
        for cell in curve
        for note in cell.notes
        if note != NO_CHANGE
    )
    drawing = Drawing(partial(_draw_shifts, curves, colours), study.label(cells), " ".join(notes))
    return drawing.as_picture(
        "shift",
        "Change in word F1, layer by layer",
        "The tag probe's word F1 after the change, minus the original model's at the same layer. "
        "Bands are paired 95% intervals, each for one layer, and each panel has its own scale.",
    )


def _draw_shifts(curves: dict[str, list[Cell]], colours: dict[str, str], figure: Figure) -> None:
    columns, rows = min(len(curves), PER_ROW), -(-len(curves) // PER_ROW)
    titles = [textwrap.wrap(name, LETTERS_PER_ROW // columns) for name in curves]
    extra = INCHES_PER_LINE * (max(map(len, titles)) - 1)
    figure.set_size_inches(10, 1.2 + (2.2 + extra) * rows)
    figure.subplots_adjust(left=0.07, right=0.98, top=1 - (0.3 + extra) / figure.get_figheight())
    figure.subplots_adjust(hspace=0.5 + extra / 1.5, wspace=0.3)  # a panel is 1.5 inches high
    for index, (title, (name, curve)) in enumerate(zip(titles, curves.items(), strict=True)):
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.axhline(0, color="0.6", lw=0.8)
        draw_curve(axes, curve, name, colours[name])
        axes.set(title="\n".join(title), xlabel="layer", ylabel="change in F1")
        whole_ticks(axes.xaxis, 7)
