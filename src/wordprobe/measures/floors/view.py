"""Does the probe beat what can be had without a language model?"""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.caveats import with_doubts
from wordprobe.report.exhibits import Table, Term, View
from wordprobe.report.shared import (
    TAG_FLOOR_TERMS,
    corpus_budget,
    probes_of,
    readout_notes,
    stage_cell,
)
from wordprobe.report.study import Cell, CellIndex, Difference, Study
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.results import FloorResult, ProbeResult
from wordprobe.scores.scores import Unit
from wordprobe.scores.words import f1_replicates


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study))


def _cells(study: Study) -> Iterator[Cell]:
    for origin, floors in study.results("floors", FloorResult).items():
        for kind, estimate in floors.f1.items():
            yield replace(_floor(origin, kind, estimate), is_headline=kind == "ngram")
    for origin, probe in probes_of(study, BASE).items():
        if 0 in probe.layers:
            yield _floor(origin, "layer0", probe.layers[0]["f1"])
        if probe.tokenizer_floor:
            replicates = f1_replicates([probe.tokenizer_floor], probe.test_set)
            yield _floor(origin, "tokenizer", Estimate.of(replicates))
        yield from _margin(study, origin, probe)


def _floor(origin: Origin, kind: str, estimate: Estimate) -> Cell:
    return stage_cell(origin, "floor", origin.corpus, kind, f"floor/{kind}", estimate)


def _margin(study: Study, origin: Origin, probe: ProbeResult) -> Iterator[Cell]:
    floors = Origin("floors", corpus=origin.corpus)
    if study.has(floors):
        ngram = f1_replicates([study.result(floors, FloorResult).counts["ngram"]], probe.test_set)
        lead = Estimate.of(probe.best_replicates() - ngram)
        yield replace(
            stage_cell(origin, "margin", origin.corpus, "ngram", "margin_over_ngrams", lead),
            unit=Unit.CHANGE,
            best_layers=tuple(probe.best_layers),
            origins=(origin, floors),
            notes=readout_notes(probe),
        )


def _margin_derivation(index: CellIndex, cell: Cell) -> Difference:
    probe, floors = cell.origins
    return Difference([index.measured("best_f1", probe)], [index.measured("floor/ngram", floors)])


TABLES = (
    Table(
        "floor",
        "Baselines for the tag probe",
        "baseline",
        "Word F1 without the model's context, from one training sample.",
        TAG_FLOOR_TERMS,
        transposed=True,
    ),
    Table(
        "margin",
        "Lead over the baseline",
        "corpus",
        "The best layer's word F1 minus the n-gram tagger's. It shrinks with more text, and "
        "another sample of that text can move it by more than its interval: see the learning "
        "curve.",
        {"ngram": Term("over the n-gram tagger")},
        derivation=_margin_derivation,
    ),
)


VIEW = View(
    budget=corpus_budget,
    cells=make_cells,
    tables=TABLES,
)
