"""Where does the model lean on a neighbour? This describes it, and bears no verdict."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from wordprobe.jobs import Origin
from wordprobe.report.doubts import MANY_UNKNOWN, REPEATED, sample_notes, with_doubts
from wordprobe.report.exhibits import Picture, Table, Term, View
from wordprobe.report.figures import Drawing, draw_bars
from wordprobe.report.study import Budget, Cell, Study
from wordprobe.scores.results import KnockoutResult, Window
from wordprobe.scores.scores import Unit

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

CAPTION = (
    "How much harder a masked character is to restore, when it and a neighbour cannot attend to "
    "each other. Lines are 95% intervals."
)
NO_PAIRS = "too few pairs of characters to compare"


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study), only=[MANY_UNKNOWN, REPEATED])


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
            yield from (_rise(intact, result, window, side) for side in ("within", "across"))
        yield intact


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, KnockoutResult)
    text, subject = f"{origin.corpus}: {result.budget}", f"{origin.corpus} test"
    return Budget(text, result.masked, "masked characters", result.tokenization, subject)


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


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    for origin, result in study.results("knockout", KnockoutResult).items():
        if result.pairs_within or result.pairs_across:
            own = (c for c in cells if (c.table, c.origins) == ("knockout", (origin,)))
            notes = dict.fromkeys(note for cell in own for note in cell.notes)
            footnote = study.label([origin]) + "".join(f" Note: {note}." for note in notes)
            drawing = Drawing(partial(_draw, result.windows), footnote)
            yield drawing.of_stage(study, origin, "Knockout", CAPTION)


def _draw(windows: list[Window], figure: "Figure") -> None:
    figure.set_size_inches(10, 3.6)
    axes = figure.subplots(gridspec_kw={"left": 0.08, "right": 0.98, "top": 0.95})
    rises = {
        ("within a word", "C0"): [window.within for window in windows],
        ("across a boundary", "tan"): [window.across for window in windows],
    }
    draw_bars(axes, [window.numbers for window in windows], rises)
    axes.set(xlabel="layers cut", ylabel="rise in loss, in bits")


def window_table(result: KnockoutResult) -> "pandas.DataFrame":
    import pandas

    rows = []
    for window in result.windows:
        sides = {"within": window.within, "across": window.across}
        row = {"first_layer": window.first_layer, "last_layer": window.last_layer}
        bounds = {
            f"{n}_{end}": getattr(e, end) for n, e in sides.items() for end in ("low", "high")
        }
        rows.append(row | {name: estimate.value for name, estimate in sides.items()} | bounds)
    table = pandas.DataFrame(rows, dtype=float).astype({"first_layer": int, "last_layer": int})
    return table.assign(intact=result.intact.value, masked=result.masked)


def _notes(study: Study) -> Iterator[str]:
    for origin, result in study.results("knockout", KnockoutResult).items():
        if not result.refusal:
            yield f"{origin.corpus}, knockout of {study.name(origin.model)}: {result.pairs}."


KNOCKOUT = View(
    budgets={"knockout": budget},
    cells=make_cells,
    tables=(
        Table(
            "knockout",
            "Knockout",
            "layers",
            "The rise in a masked character's loss, in bits, when these layers cut its attention "
            "with a neighbour. One from the same word tells any model more, so this tests nothing.",
            {
                "within": Term("within a word"),
                "across": Term("across a boundary"),
            },
        ),
        Table("intact", "Loss with nothing cut", "model", "Bits for each masked character."),
    ),
    pictures=make_pictures,
    notes=_notes,
)
