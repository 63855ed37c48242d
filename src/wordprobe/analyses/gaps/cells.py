"""The gap probe by layer, its floors, and its learning curve."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from statistics import mean, stdev

import numpy as np

from wordprobe.analyses.gaps.results import GapResult, Sample
from wordprobe.analyses.inputs.doubts import with_doubts
from wordprobe.corpora.splits import CorpusSummary
from wordprobe.scores.intervals import Estimate, over_runs
from wordprobe.storage import Floats
from wordprobe.study.budgets import Budget
from wordprobe.study.cells import Cell, Origin, Unit
from wordprobe.study.study import Study

IN_BITS = {
    "bits": Unit.BITS_PER_GAP,
    "bits_with_ngrams": Unit.BITS_PER_GAP,
    "ngram_bits": Unit.BITS_PER_GAP,
    "bits_beyond_ngrams": Unit.CHANGE_IN_BITS,
}
RANGES = {Unit.PERCENT: (0, 100), Unit.BITS_PER_GAP: (0, np.inf)}
ON_CURVE = ("f1", "f1_with_ngrams", "bits_beyond_ngrams", "bits")
NEVER_MATCHED = "n-grams fall short of the probe on the most text that they were given"
MATCHED_AT_ONCE = "n-grams match the probe on the least text that they were given, or on less"


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("gaps", GapResult).items():
        for make in (layer_cells, floor_cells, _curve, _matches):
            cells = make(origin, result)
            if make is not floor_cells:  # which owe nothing to the model's weights
                cells = (replace(c, notes=study.caveats(origin.model) + c.notes) for c in cells)
            yield from with_doubts(study, cells)


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, GapResult)
    summary = study.result(Origin("corpus", corpus=origin.corpus), CorpusSummary)
    train, dev, test = result.full.characters, result.dev_characters, summary.characters[2]
    text = f"{origin.corpus}: {train:,} / {dev:,} / {test:,} train / dev / test characters"
    return Budget(text, train, "training characters", result.tokenization, f"{origin.corpus} test")


def unit_of(measure: str) -> Unit:
    return IN_BITS.get(measure, Unit.PERCENT)


def _cell(origin: Origin, table: str, row: object, column: str, estimate: Estimate) -> Cell:
    return Cell(
        table=table,
        part=f"{origin.model}/{origin.corpus}",
        row=str(row),
        column=column,
        measure=f"{table}/{row}/{column}",
        unit=unit_of(column),
        model=origin.model,
        corpus=origin.corpus,
        estimate=estimate,
        origins=(origin,),
    )


def layer_cells(origin: Origin, result: GapResult) -> Iterator[Cell]:
    for layer in result.full.layers:
        for measure, replicates in result.measures(result.full, layer).items():
            cell = _cell(origin, "gaps", layer, measure, Estimate.of(replicates))
            yield replace(cell, measure=f"gaps/{measure}", layer=layer)
            if layer == result.best_layer:
                yield replace(
                    cell,
                    table="gapbest",
                    part="",
                    row=cell.part,
                    measure=f"gapbest/{measure}",
                    best_layers=(layer,),
                    is_headline=measure in ("f1_with_ngrams", "bits_beyond_ngrams"),
                )


def floor_cells(origin: Origin, result: GapResult) -> Iterator[Cell]:
    for floor, scores in result.full.floors.items():
        if floor != "tokenizer" or not result.by_character:
            yield _cell(origin, "gapfloor", floor, "f1", Estimate.of(result.f1(scores)))
            yield _cell(origin, "gapfloor", floor, "bits", Estimate.of(result.bits(scores)))


def _points(result: GapResult) -> dict[int, list[Sample]]:
    return dict(sorted((result.curve | {result.full.characters: [result.full]}).items()))


def _curve(origin: Origin, result: GapResult) -> Iterator[Cell]:
    for size, samples in _points(result).items():
        by_sample: dict[str, list[Floats]] = defaultdict(list)
        for sample in samples:
            by_sample["ngram_f1"].append(result.f1(sample.floors["ngrams"]))
            by_sample["ngram_bits"].append(result.bits(sample.floors["ngrams"]))
            if sample.layers:
                measures = result.measures(sample, result.curve_layer)
                for measure in ON_CURVE:
                    by_sample[measure].append(measures[measure])
        covers = "the test sentences, for one training sample"
        if len(samples) > 1:
            covers = f"the test sentences and {len(samples)} training samples"
        for measure, rows in by_sample.items():
            # The spread over few samples can reach past what is possible.
            replicates = over_runs(np.array(rows))
            replicates = replicates.clip(*RANGES.get(unit_of(measure), (-np.inf, np.inf)))
            cell = _cell(origin, "curve", size, measure, Estimate.of(replicates))
            cell = replace(cell, size=size)
            yield replace(cell, covers=covers)
            if len(rows) > 1 and cell.unit == Unit.PERCENT:
                spread = Estimate(value=stdev(row[0] for row in rows))
                cell = _cell(origin, "curvespread", size, measure, spread)
                yield replace(cell, size=size, unit=Unit.POINTS)


def _matches(origin: Origin, result: GapResult) -> Iterator[Cell]:
    points = _points(result)
    ngrams = [
        (mean(s.characters for s in samples), mean(s.floors["ngrams"].f1 for s in samples))
        for samples in points.values()
    ]
    for size, samples in points.items():
        if samples[0].layers:
            f1 = mean(sample.layers[result.curve_layer].alone.f1 for sample in samples)
            characters, notes = text_to_match(ngrams, f1)
            cell = _cell(origin, "match", size, "ngram_characters", Estimate(value=characters))
            yield replace(cell, size=size, unit=Unit.COUNT, notes=notes)


def text_to_match(curve: list[tuple[float, float]], f1: float) -> tuple[float, tuple[str, ...]]:
    """Where a curve of (characters, F1) first reaches `f1`; if that lies outside it, its end."""
    if curve[0][1] >= f1:
        return round(curve[0][0]), (MATCHED_AT_ONCE,)
    for (less, below), (more, above) in pairwise(curve):
        if above >= f1:
            characters = less * (more / less) ** ((f1 - below) / (above - below))
            return float(f"{characters:.2g}"), ()  # more digits would be made up
    return round(curve[-1][0]), (NEVER_MATCHED,)
