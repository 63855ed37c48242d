"""Does the model need what the probe reads, and does it rebuild that?"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

from wordprobe.jobs import Origin
from wordprobe.report.caveats import IN_DEV, MANY_UNKNOWN, REPEATED, SEEN, sample_notes, with_doubts
from wordprobe.report.exhibits import Table, Term, View
from wordprobe.report.figures import (
    Chart,
    Figure,
    colour_of,
    draw_bars,
    draw_curve,
    legend_beside,
    panels,
    whole_ticks,
)
from wordprobe.report.shared import part_cell
from wordprobe.report.study import (
    NO_CHANGE,
    Budget,
    Cell,
    CellIndex,
    Difference,
    Study,
    grouped,
    in_column,
    origins_of,
)
from wordprobe.scores.scores import Unit

from .results import ErasureResult

CAPTION = (
    "Lines and bands are 95% intervals. A curve starts at the layer from which the tags were "
    "erased, and rises where later layers rebuild them."
)


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study), only=[MANY_UNKNOWN, REPEATED, IN_DEV, SEEN])


def _cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results_of(ErasureResult).items():
        notes = sample_notes(result.refusal, result.different_sentences)
        for cell in (*_rises(origin, result), *_recovery(origin, result)):
            yield replace(cell, notes=notes or cell.notes)


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, ErasureResult)
    sizes = " / ".join(f"{size:,}" for size in result.characters.values())
    scored = "tokens predicted" if result.causal else "masked"
    text = f"{sizes} eraser / probe / test characters, {result.masked:,} {scored}"
    return Budget(text, result.masked, "predictions", result.tokenization, "test")


def _rises(origin: Origin, result: ErasureResult) -> Iterator[Cell]:
    for layer, erased in result.layers.items():
        for column in ("tags", "control", "beyond_control"):
            cell = part_cell(origin, "erasure", layer, column, getattr(erased, column))
            notes = (NO_CHANGE,) if column == "beyond_control" and not cell.estimate.sign else ()
            unit = Unit.CHANGE_PER_UNIT if result.causal else Unit.CHANGE_IN_LOSS
            yield replace(cell, unit=unit, notes=notes)


def _recovery(origin: Origin, result: ErasureResult) -> Iterator[Cell]:
    for layer, estimate in result.intact_accuracy.items():
        yield part_cell(origin, "recovery", layer, "intact", estimate)
    for erased, found in result.layers.items():
        for layer, estimate in found.accuracy.items():
            cell = part_cell(origin, "recovery", layer, f"erased_at_{erased}", estimate)
            yield replace(cell, column_label=f"erased at {erased}")
    if not result.refusal:
        yield part_cell(origin, "recovery", "commonest_tag", "intact", result.commonest_tag)


def _draw(study: Study, cells: list[Cell], figure: Figure) -> None:
    loss, probes = panels(figure, 3.9, 2, right=0.86)
    bars = {"tags": ("tags erased", colour_of(study, cells)), "control": ("control", "tan")}
    rises = {bars[key]: {c.row: c for c in in_column(cells, "erasure", key)} for key in bars}
    draw_bars(loss, {cell.row: cell.row for cell in cells if cell.table == "erasure"}, rises)
    loss.set(title="Rise in loss", xlabel="layer erased", ylabel="bits")

    *recovery, commonest = (cell for cell in cells if cell.table == "recovery")
    curves = grouped(recovery, lambda cell: cell.column).items()
    for (name, curve), line in zip(curves, cycle(["o-", "s--", "^:", "x-.", "v--"])):
        draw_curve(probes, curve, name.replace("_", " "), colour_of(study, cells), line)
    probes.axhline(commonest.estimate.value, ls="--", color="tan", label="commonest tag")
    probes.set(
        title="Do the tags come back?", xlabel="layer probed", ylabel="tags right on test, %"
    )
    legend_beside(probes)
    whole_ticks(probes.xaxis, 12)


def _intact_loss(study: Study, cells: list[Cell]) -> Iterator[str]:
    for origin in origins_of(cells):
        if (bits := study.result(origin, ErasureResult).intact.value) is not None:
            yield f"With nothing erased, the loss is {bits:.3f} bits."


def _beyond_control(index: CellIndex, cell: Cell) -> Difference | None:
    return index.in_row(cell, "tags", "control") if cell.column == "beyond_control" else None


VIEW = View(
    budget=budget,
    cells=make_cells,
    tables=(
        Table(
            "erasure",
            "Erasure",
            "layer",
            "The rise in the loss on a masked character, or on a decoder's next token, in bits, "
            "when LEACE erases the tags from one layer. A rise no larger than the control's is "
            "no evidence against their use: later layers may rebuild them.",
            {
                "tags": Term("tags erased"),
                "control": Term("control", "random tags erased, by an edit of the same length"),
                "beyond_control": Term("beyond the control"),
            },
            remarks=_intact_loss,
            derivation=_beyond_control,
        ),
        Table(
            "recovery",
            "Tags after erasure",
            "layer",
            "The share of tags that a fresh probe gets right on the test sentences. It is fit "
            "on sentences that the eraser has not seen.",
            {"commonest_tag": Term("commonest tag", "what an erased layer should come down to")},
            decimals=1,
        ),
    ),
    pictures=Chart("erasure", "Erasure", CAPTION, ("erasure", "recovery"), _draw),
)
