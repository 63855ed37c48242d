"""What erasing the tags costs, and where they can be read again."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.analyses.erasure.results import ErasureResult
from wordprobe.analyses.inputs.doubts import IN_DEV, REPEATED, SEEN, with_doubts
from wordprobe.analyses.samples import sample_notes
from wordprobe.scores.intervals import Estimate
from wordprobe.study.budgets import Budget
from wordprobe.study.cells import NO_CHANGE, Cell, Origin, Unit
from wordprobe.study.study import Study


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study), only=[REPEATED, IN_DEV, SEEN])


def _cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("erasure", ErasureResult).items():
        notes = sample_notes(result.refusal, result.different_sentences)
        for cell in (*_rises(origin, result), *_recovery(origin, result)):
            yield replace(cell, notes=notes or cell.notes)


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, ErasureResult)
    sizes = " / ".join(f"{size:,}" for size in result.characters.values())
    text = f"{origin.corpus}: {sizes} eraser / probe / test characters, {result.masked:,} masked"
    subject = f"{origin.corpus} test"
    return Budget(text, result.masked, "masked characters", result.tokenization, subject)


def _cell(origin: Origin, table: str, row: int | str, column: str, estimate: Estimate) -> Cell:
    return Cell(
        table=table,
        part=f"{origin.model}/{origin.corpus}",
        row=str(row),
        column=column,
        measure=f"{table}/{column}" if isinstance(row, int) else f"{table}/{row}/{column}",
        model=origin.model,
        corpus=origin.corpus,
        layer=row if isinstance(row, int) else None,
        estimate=estimate,
        origins=(origin,),
    )


def _rises(origin: Origin, result: ErasureResult) -> Iterator[Cell]:
    for layer, erased in result.layers.items():
        for column in ("tags", "control", "beyond_control"):
            cell = _cell(origin, "erasure", layer, column, getattr(erased, column))
            notes = (NO_CHANGE,) if column == "beyond_control" and not cell.estimate.sign else ()
            yield replace(cell, unit=Unit.CHANGE_IN_LOSS, notes=notes)


def _recovery(origin: Origin, result: ErasureResult) -> Iterator[Cell]:
    for layer, estimate in result.intact_accuracy.items():
        yield _cell(origin, "recovery", layer, "intact", estimate)
    for erased, found in result.layers.items():
        for layer, estimate in found.accuracy.items():
            cell = _cell(origin, "recovery", layer, f"erased_at_{erased}", estimate)
            yield replace(cell, column_label=f"erased at {erased}")
    if not result.refusal:
        yield _cell(origin, "recovery", "commonest_tag", "intact", result.commonest_tag)
