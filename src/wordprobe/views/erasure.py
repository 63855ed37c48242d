"""Does the model need what the probe reads, and does it rebuild that?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from wordprobe.jobs import Origin
from wordprobe.report.doubts import IN_DEV, MANY_UNKNOWN, REPEATED, SEEN, sample_notes, with_doubts
from wordprobe.report.exhibits import Picture, Table, Term, View
from wordprobe.report.figures import (
    Drawing,
    draw_bars,
    draw_curve,
    legend_beside,
    whole_ticks,
)
from wordprobe.report.study import NO_CHANGE, Budget, Cell, Difference, Sheet, Study, origins_of
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.results import ErasureResult
from wordprobe.scores.scores import Unit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CAPTION = (
    "Lines and bands are 95% intervals. A curve starts at the layer from which the tags were "
    "erased, and rises where later layers rebuild them."
)


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study), only=[MANY_UNKNOWN, REPEATED, IN_DEV, SEEN])


def _cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("erasure", ErasureResult).items():
        notes = sample_notes(result.refusal, result.different_sentences)
        for cell in (*_rises(origin, result), *_recovery(origin, result)):
            yield replace(cell, notes=notes or cell.notes)


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, ErasureResult)
    sizes = " / ".join(f"{size:,}" for size in result.characters.values())
    scored = "units predicted" if result.causal else "masked"
    text = f"{origin.corpus}: {sizes} eraser / probe / test characters, {result.masked:,} {scored}"
    subject = f"{origin.corpus} test"
    return Budget(text, result.masked, "predictions", result.tokenization, subject)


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
            unit = Unit.CHANGE_PER_UNIT if result.causal else Unit.CHANGE_IN_LOSS
            yield replace(cell, unit=unit, notes=notes)


def _recovery(origin: Origin, result: ErasureResult) -> Iterator[Cell]:
    for layer, estimate in result.intact_accuracy.items():
        yield _cell(origin, "recovery", layer, "intact", estimate)
    for erased, found in result.layers.items():
        for layer, estimate in found.accuracy.items():
            cell = _cell(origin, "recovery", layer, f"erased_at_{erased}", estimate)
            yield replace(cell, column_label=f"erased at {erased}")
    if not result.refusal:
        yield _cell(origin, "recovery", "commonest_tag", "intact", result.commonest_tag)


def make_pictures(study: Study, _cells: list[Cell]) -> Iterator[Picture]:
    for origin, result in study.results("erasure", ErasureResult).items():
        if not result.refusal:
            drawing = Drawing(partial(_draw, result), study.label([origin]))
            yield drawing.of_stage(study, origin, "Erasure", CAPTION)


def _draw(result: ErasureResult, figure: "Figure") -> None:
    figure.set_size_inches(10, 3.9)
    loss, probes = figure.subplots(
        1, 2, gridspec_kw={"left": 0.07, "right": 0.86, "top": 0.92, "wspace": 0.22}
    )
    rises = {
        ("tags erased", "C0"): [erased.tags for erased in result.layers.values()],
        ("control", "0.7"): [erased.control for erased in result.layers.values()],
    }
    draw_bars(loss, list(map(str, result.layers)), rises)
    loss.set(title="Rise in loss", xlabel="layer erased", ylabel="bits")

    draw_curve(probes, result.intact_accuracy, "intact", "black")
    for number, (layer, erased) in enumerate(result.layers.items()):
        draw_curve(probes, erased.accuracy, f"erased at {layer}", f"C{number}")
    probes.axhline(result.commonest_tag.value, ls="--", color="tan", label="commonest tag")
    probes.set(
        title="Do the tags come back?", xlabel="layer probed", ylabel="tags right on test, %"
    )
    legend_beside(probes)
    whole_ticks(probes.xaxis, 12)


def _intact_loss(study: Study, cells: list[Cell]) -> Iterator[str]:
    for origin in origins_of(cells):
        if (bits := study.result(origin, ErasureResult).intact.value) is not None:
            yield f"With nothing erased, the loss is {bits:.3f} bits."


def _beyond_control(sheet: Sheet, cell: Cell) -> Difference | None:
    return sheet.in_row(cell, "tags", "control") if cell.column == "beyond_control" else None


ERASURE = View(
    budgets={"erasure": budget},
    cells=make_cells,
    tables=(
        Table(
            "erasure",
            "Erasure",
            "layer",
            "The rise in the loss on a masked character, or on a decoder's next unit, in bits, "
            "when LEACE erases the tags from one layer. "
            "A rise no larger than the control's is no evidence against their use: later "
            "layers may rebuild them.",
            {
                "tags": Term("tags erased"),
                "control": Term("control", "random tags erased, by an edit of the same length"),
                "beyond_control": Term("beyond the control"),
            },
            remarks=_intact_loss,
            working=_beyond_control,
        ),
        Table(
            "recovery",
            "Tags after erasure",
            "layer",
            "The share of tags that a fresh probe gets right on the test sentences. It is fit "
            "on sentences that the eraser has not seen. At the erased layer, it should do about "
            "as well as always guessing the commonest tag.",
            {"commonest_tag": Term("commonest tag")},
            decimals=1,
        ),
    ),
    pictures=make_pictures,
)
