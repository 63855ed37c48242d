"""The rises in loss for each window of layers."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.analyses.knockout.results import (
    LITTLE_RAW_TEXT,
    MIN_RAW_CHARACTERS,
    KnockoutResult,
    Window,
)
from wordprobe.analyses.samples import sample_notes
from wordprobe.study.budgets import Budget
from wordprobe.study.cells import Cell, Origin, Unit
from wordprobe.study.study import Study

COLUMNS = ("within", "across", "excess", "shuffled")
NO_PAIRS = "too few pairs of characters to compare"


def make_cells(study: Study) -> Iterator[Cell]:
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
            notes=sample_notes(result.refusal, result.different_sentences),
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
    lacks_text = column in ("excess", "shuffled") and result.raw_characters < MIN_RAW_CHARACTERS
    return result.refusal or (LITTLE_RAW_TEXT if lacks_text else NO_PAIRS)


def _rise(intact: Cell, result: KnockoutResult, window: Window, column: str) -> Cell:
    estimate, notes = getattr(window, column), intact.notes
    if estimate.value is None and not result.refusal:
        notes += (why_empty(result, column),)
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
