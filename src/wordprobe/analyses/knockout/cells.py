"""The rises in loss for each window of layers."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.analyses.inputs.doubts import FEW_MATCHED, REPEATED, with_doubts
from wordprobe.analyses.knockout.results import MIN_MATCHED, KnockoutResult, Window
from wordprobe.analyses.samples import sample_notes
from wordprobe.study.budgets import Budget
from wordprobe.study.cells import Cell, Origin, Unit
from wordprobe.study.study import Study

MATCHED_COLUMNS = ("excess", "shuffled")
COLUMNS = ("within", "across", *MATCHED_COLUMNS)
NO_PAIRS = "too few pairs of characters to compare"


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study), only=[REPEATED])


def _cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("knockout", KnockoutResult).items():
        intact = Cell(
            table="intact",
            row=f"{origin.model}/{origin.corpus}",
            column="bits",
            measure="intact/bits",
            unit=Unit.BITS_PER_TOKEN,
            model=origin.model,
            corpus=origin.corpus,
            estimate=result.intact,
            origins=(origin,),
            notes=study.caveats(origin.model)
            + sample_notes(result.refusal, result.different_sentences),
        )
        for window in result.windows:
            yield from (_rise(intact, result, window, column) for column in COLUMNS)
        yield intact


def row_of(window: Window) -> str:
    return f"{window.first_layer}to{window.last_layer}"


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, KnockoutResult)
    text, subject = f"{origin.corpus}: {result.budget}", f"{origin.corpus} test"
    return Budget(text, result.masked, "masked characters", result.tokenization, subject)


def why_empty(result: KnockoutResult, column: str) -> str:
    return result.refusal or (column in MATCHED_COLUMNS and result.no_excess) or NO_PAIRS


def matching_doubts(result: KnockoutResult) -> tuple[str, ...]:
    has_excess = result.windows[0].excess.value is not None
    return (FEW_MATCHED,) if has_excess and result.matched < MIN_MATCHED else ()


def _rise(intact: Cell, result: KnockoutResult, window: Window, column: str) -> Cell:
    estimate, notes = getattr(window, column), intact.notes
    if estimate.value is None and not result.refusal:
        notes += (why_empty(result, column),)
    elif column == "excess":
        notes += matching_doubts(result)
    return replace(
        intact,
        table="knockout",
        part=intact.row,
        row=row_of(window),
        row_label=window.numbers,
        column=column,
        measure=f"knockout/{row_of(window)}/{column}",
        unit=Unit.CHANGE_IN_LOSS,
        estimate=estimate,
        notes=notes,
        is_headline=column == "excess",
    )
