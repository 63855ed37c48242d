"""The change in F1 from one model to another: at their best layers, and layer for layer."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from statistics import mean, stdev

from wordprobe.analyses.probe.cells import probes_of
from wordprobe.analyses.probe.paired import Pair, covers_choice, delta, shifts, spread_of_shifts
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.config import BASE
from wordprobe.scores.intervals import Estimate
from wordprobe.study.cells import NO_CHANGE, Cell, Origin, Unit
from wordprobe.study.study import Study


class Change:
    """From `reference` to `model`, over those of `corpora`, or all, on which both were probed."""

    def __init__(
        self, study: Study, model: str, reference: str = BASE, corpora: Collection[str] = ()
    ) -> None:
        self._study, self._model, self._reference = study, model, reference
        self.pairs: dict[str, Pair] = {}  # by corpus
        self._origins: list[Origin] = []  # the model's and the reference's by turns
        for origin, result in probes_of(study, model).items():
            is_wanted = not corpora or origin.corpus in corpora
            if is_wanted and study.has(other := origin._replace(model=reference)):
                self.pairs[origin.corpus] = Pair(result, study.result(other, ProbeResult))
                self._origins += [origin, other]

    def cell(self, table: str, row: str, column: str, measure: str, estimate: Estimate) -> Cell:
        notes = self._study.caveats(self._model)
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
            origins=tuple(self._origins),
            notes=notes,
        )

    def delta_cell(self, table: str, row: str, measure: str, pairs: list[Pair]) -> Cell:
        covers = "the test sentences, but not the choice of layer, which can move them by tenths"
        if covers_choice(pairs):
            covers = f"the test sentences and the choice of layer{self._runs}"
        return replace(self.cell(table, row, "delta", measure, delta(pairs)), covers=covers)

    def delta_cells(self, table: str, row: str) -> Iterator[Cell]:
        """The mean change at the best layer; from the base model, its spread too."""
        if not self.pairs:
            return
        cell = self.delta_cell(table, row, "delta", list(self.pairs.values()))
        yield replace(cell, is_headline=True)
        by_run = list(zip(*(pair.model.best_by_run() for pair in self.pairs.values()), strict=True))
        if self._reference == BASE and len(by_run) > 1:
            yield self._spread_cell(row, "delta", Estimate(value=stdev(map(mean, by_run))))

    def shift_cells(self, row: str) -> Iterator[Cell]:
        """The change at each layer, and its means; from the base model, their spread too."""
        if not (pairs := list(self.pairs.values())):
            return
        for where, estimate in shifts(pairs).items():
            if isinstance(where, int):
                yield replace(self.cell("shift", row, str(where), "shift", estimate), layer=where)
            else:
                cell = self.cell("shift", row, where, f"shift_{where}", estimate)
                yield replace(cell, is_headline=True)
        if self._reference == BASE and len(pairs[0].model.runs) > 1:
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
