"""Table 3, every model's F1 by layer, and where the base model's probe fails."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from wordprobe.analyses.inputs.cells import corpus_budget
from wordprobe.analyses.inputs.doubts import with_doubts
from wordprobe.analyses.probe.paired import against_the_best
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.config import BASE
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.words import TAGS
from wordprobe.study.budgets import Budget
from wordprobe.study.cells import NO_CHANGE, Cell, Origin, Unit
from wordprobe.study.references import paper_value
from wordprobe.study.study import Study

DECODER = "a decoder cannot see the next character"
# The measures that check a probe, each with its table and unit.
CHECKS = {
    "control_accuracy": ("selectivity", Unit.PERCENT),
    "selectivity": ("selectivity", Unit.POINTS),
    "bits": ("mdl", Unit.BITS),
    "compression": ("mdl", Unit.RATIO),
}
CONFUSIONS = {f"{gold}_as_{guess}": (gold, guess) for gold, guess in product(TAGS, TAGS)}


def probes_of(study: Study, model: str) -> dict[Origin, ProbeResult]:
    results = study.results("probe", ProbeResult)
    return {origin: result for origin, result in results.items() if origin.model == model}


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study))


def _cells(study: Study) -> Iterator[Cell]:
    for origin, result in probes_of(study, BASE).items():
        yield from _table_3(study, origin, result)
        yield from _behind(origin, result)
        yield from _checks(origin, result)
        yield from _chosen_c(origin, result)
        yield from _errors(origin, result)
    for origin, result in study.results("probe", ProbeResult).items():
        row = f"{origin.model}/{origin.corpus}"
        for layer, scores in result.layers.items():
            cell = probe_cell(origin, "layers", row, str(layer), "f1", scores["f1"])
            yield replace(cell, layer=layer, notes=study.caveats(origin.model), is_headline=True)


def readout_notes(result: ProbeResult) -> tuple[str, ...]:
    return (DECODER,) if result.causal else ()


def probe_cell(
    origin: Origin, table: str, row: str, column: str, measure: str, estimate: Estimate
) -> Cell:
    return Cell(
        table=table,
        row=row,
        column=column,
        measure=measure,
        model=origin.model,
        corpus=origin.corpus,
        estimate=estimate,
        origins=(origin,),
    )


def best_f1_cell(study: Study, origin: Origin, table: str, row: str, column: str) -> Cell:
    """A model's F1 at the layer that is best on dev, for the table of whatever made the model."""
    result = study.result(origin, ProbeResult)
    cell = probe_cell(origin, table, row, column, "best_f1", result.best["f1"])
    notes = study.caveats(origin.model) + readout_notes(result)
    return replace(cell, best_layers=tuple(result.best_layers), notes=notes)


def _table_3(study: Study, origin: Origin, result: ProbeResult) -> Iterator[Cell]:
    notes = readout_notes(result)
    for layer, scores in result.layers.items():
        cell = probe_cell(origin, "probe", origin.corpus, str(layer), "f1", scores["f1"])
        yield replace(cell, layer=layer, notes=notes, paper=paper_value(study, cell.id))


def _behind(origin: Origin, result: ProbeResult) -> Iterator[Cell]:
    for layer, estimate in against_the_best(result).items():
        yield replace(
            probe_cell(origin, "behind", origin.corpus, str(layer), "behind_best", estimate),
            layer=layer,
            unit=Unit.CHANGE,
            covers="the test sentences, for all layers at once",
            notes=() if estimate.sign else (NO_CHANGE,),
        )


def _chosen_c(origin: Origin, result: ProbeResult) -> Iterator[Cell]:
    for layer, c in result.runs[0].chosen_c.items():
        cell = probe_cell(origin, "c", origin.corpus, str(layer), "c", Estimate(value=c))
        yield replace(cell, layer=layer, unit=Unit.RATIO)


def _checks(origin: Origin, result: ProbeResult) -> Iterator[Cell]:
    for layer, scores in result.layers.items():
        for measure, (table, unit) in CHECKS.items():
            if measure in scores:
                cell = probe_cell(origin, table, str(layer), measure, measure, scores[measure])
                yield replace(cell, part=origin.corpus, layer=layer, unit=unit)


def _errors(origin: Origin, result: ProbeResult) -> Iterator[Cell]:
    for name, estimate in result.best.items():
        if name in CONFUSIONS:
            gold, guess = CONFUSIONS[name]
            cell = probe_cell(origin, "confusion", gold, guess, f"tags/{name}", estimate)
            cell = replace(cell, part=origin.corpus)
        else:
            cell = probe_cell(origin, "errors", origin.corpus, name, f"test/{name}", estimate)
        yield replace(cell, best_layers=tuple(result.best_layers))


def budget(study: Study, origin: Origin) -> Budget:
    fed = study.result(origin, ProbeResult).tokenization
    return replace(corpus_budget(study, origin), tokenization=fed, subject=f"{origin.corpus} test")
