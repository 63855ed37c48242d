"""Where does the model lean on a neighbour? This describes it, and bears no verdict."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.jobs import Origin
from wordprobe.report.caveats import MANY_UNKNOWN, REPEATED, sample_notes, with_doubts
from wordprobe.report.exhibits import Table, Term, View
from wordprobe.report.figures import Chart, Figure, colour_of, draw_bars, panels
from wordprobe.report.shared import model_and_corpus, stage_cell
from wordprobe.report.study import Budget, Cell, Study, in_column
from wordprobe.scores.scores import Unit
from wordprobe.storage import Frame, frame

from .results import KnockoutResult, Window

CAPTION = (
    "How much harder a masked character is to restore, when it and a neighbour cannot attend to "
    "each other. Lines are 95% intervals."
)
SIDES = {"within": Term("within a word"), "across": Term("across a boundary")}
NO_PAIRS = "too few pairs of characters to compare"


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study), only=[MANY_UNKNOWN, REPEATED])


def _cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results_of(KnockoutResult).items():
        row = model_and_corpus(origin)
        intact = stage_cell(origin, "intact", row, "bits", "intact/bits", result.intact)
        notes = sample_notes(result.refusal, result.different_sentences)
        notes = study.caveats(origin.model) + notes
        intact = replace(intact, unit=Unit.BITS_PER_TOKEN, notes=notes)
        for window in result.windows:
            yield from (_rise(intact, result, window, side) for side in SIDES)
        yield intact


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, KnockoutResult)
    return Budget(result.budget, result.masked, "masked characters", result.tokenization, "test")


def _rise(intact: Cell, result: KnockoutResult, window: Window, column: str) -> Cell:
    estimate, notes = getattr(window, column), intact.notes
    row = f"{window.first_layer}to{window.last_layer}"
    if estimate.value is None and not result.refusal:
        notes += (NO_PAIRS,)
    return replace(
        intact,
        table="knockout",
        part=intact.row,
        row=row,
        row_label=window.numbers,
        column=column,
        measure=f"knockout/{row}/{column}",
        unit=Unit.CHANGE_IN_LOSS,
        estimate=estimate,
        notes=notes,
    )


def _draw(study: Study, cells: list[Cell], figure: Figure) -> None:
    (axes,), colours = panels(figure, 3.6), {"within": colour_of(study, cells), "across": "tan"}
    rises = {
        (term.name, colours[side]): {cell.row: cell for cell in in_column(cells, "knockout", side)}
        for side, term in SIDES.items()
    }
    draw_bars(axes, {cell.row: cell.row_label or cell.row for cell in cells}, rises)
    axes.set(xlabel="layers cut", ylabel="rise in loss, in bits")


def window_table(result: KnockoutResult) -> Frame:
    rows = []
    for window in result.windows:
        sides = {"within": window.within, "across": window.across}
        row = {"first_layer": window.first_layer, "last_layer": window.last_layer}
        bounds = {
            f"{n}_{end}": getattr(e, end) for n, e in sides.items() for end in ("low", "high")
        }
        rows.append(row | {name: estimate.value for name, estimate in sides.items()} | bounds)
    table = frame(rows, dtype=float).astype({"first_layer": int, "last_layer": int})
    return table.assign(intact=result.intact.value, masked=result.masked)


def _notes(study: Study) -> Iterator[str]:
    for origin, result in study.results_of(KnockoutResult).items():
        if not result.refusal:
            corpus = study.corpus_name(origin.corpus)
            yield f"{corpus}, knockout of {study.name(origin.model)}: {result.pairs}."


VIEW = View(
    budget=budget,
    cells=make_cells,
    tables=(
        Table(
            "knockout",
            "Knockout",
            "layers",
            "The rise in a masked character's loss, in bits, when these layers block its "
            "attention with a neighbour. A neighbour from the same word helps any model more, so "
            "this is no test of word knowledge.",
            SIDES,
        ),
        Table("intact", "Loss with nothing blocked", "model", "Bits for each masked character."),
    ),
    pictures=Chart("knockout", "Knockout", CAPTION, ("knockout",), _draw),
    notes=_notes,
)
