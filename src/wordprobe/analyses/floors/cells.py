"""The floors, and the probe's margin over the highest."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.analyses.floors.results import FloorResult
from wordprobe.analyses.inputs.doubts import with_doubts
from wordprobe.analyses.probe.cells import probes_of, readout_notes
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.config import BASE
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.words import f1_replicates
from wordprobe.study.cells import Cell, Origin, Unit
from wordprobe.study.study import Study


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
    return Cell(
        table="floor",
        row=origin.corpus,
        column=kind,
        measure=f"floor/{kind}",
        model=origin.model,
        corpus=origin.corpus,
        estimate=estimate,
        origins=(origin,),
    )


def _margin(study: Study, origin: Origin, probe: ProbeResult) -> Iterator[Cell]:
    floors = Origin("floors", corpus=origin.corpus)
    if study.has(floors):
        ngram = f1_replicates([study.result(floors, FloorResult).counts["ngram"]], probe.test_set)
        yield Cell(
            table="margin",
            row=origin.corpus,
            column="ngram",
            measure="margin_over_ngrams",
            unit=Unit.CHANGE,
            model=origin.model,
            corpus=origin.corpus,
            best_layers=tuple(probe.best_layers),
            estimate=Estimate.of(probe.best_replicates() - ngram),
            origins=(origin, floors),
            notes=readout_notes(probe),
        )
