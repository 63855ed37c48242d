"""The scores of the model's own words, and of their floors."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.analyses.induce.results import InducedResult
from wordprobe.analyses.inputs.doubts import IN_DEV, REPEATED, with_doubts
from wordprobe.analyses.samples import sample_notes
from wordprobe.scores.intervals import Estimate
from wordprobe.study.budgets import Budget
from wordprobe.study.cells import Cell, Origin, Unit
from wordprobe.study.study import Study


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study), only=[REPEATED, IN_DEV])


def _cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("induce", InducedResult).items():
        if result.method is None:
            notes = sample_notes(result.refusal, result.different_sentences)
            yield replace(_cell(origin, result, "masking", "f1", Estimate(value=None)), notes=notes)
        for method, segmentation in result.segmentations.items():
            for measure, estimate in segmentation.scores.items():
                yield _cell(origin, result, method, measure, estimate)
        if result.method:
            gain = _cell(origin, result, result.method, "above_bigrams", result.above_bigrams)
            yield replace(gain, unit=Unit.CHANGE)


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, InducedResult)
    text, subject = f"{origin.corpus}: {result.budget}", f"{origin.corpus} test"
    return Budget(text, result.characters, "test characters", result.tokenization, subject)


def _cell(
    origin: Origin, result: InducedResult, method: str, measure: str, estimate: Estimate
) -> Cell:
    needs_raw_text = "bigrams" in method or "bigrams" in measure
    caveats = (result.floor_caveat,) if needs_raw_text and result.floor_caveat else ()
    return Cell(
        table="induced",
        part=f"{origin.model}/{origin.corpus}",
        row=method,
        column=measure,
        measure=f"induced/{method}/{measure}",
        model=origin.model,
        corpus=origin.corpus,
        estimate=estimate,
        origins=(origin,),
        notes=sample_notes(None, result.different_sentences) + caveats,
        is_headline=measure == "f1" and method == result.method,
    )
