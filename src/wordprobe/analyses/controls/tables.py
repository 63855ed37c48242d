"""The tables of the controls, and what people call each."""

from collections.abc import Iterator

from wordprobe.analyses.attention.results import head_name
from wordprobe.analyses.controls.ablation import RemovedHeads
from wordprobe.analyses.probe.tables import CONTRASTS, DELTA, NOISY
from wordprobe.analyses.probe.workings import f1_or_delta
from wordprobe.study.cells import Cell, Origin
from wordprobe.study.exhibits import Table, Term
from wordprobe.study.study import Study
from wordprobe.study.workings import Difference, Sheet

NAMES = {
    "random": "random weights",
    "ablate_best": "word heads removed",
    "ablate_random": "random heads removed",
}


def _removed_heads(study: Study, _cells: list[Cell]) -> Iterator[str]:
    best = Origin("control", model="ablate_best")
    if study.has(best):
        (heads,) = study.result(best, RemovedHeads).runs
        yield f"The word heads are {', '.join(map(head_name, heads))}."


def _rise(sheet: Sheet, cell: Cell) -> Difference | None:
    if cell.row in CONTRASTS:
        best, random = ([sheet.measured("loss/ablated", origin)] for origin in cell.origins)
        return Difference(best, random)
    return sheet.in_row(cell, "ablated", "intact") if cell.column == "rise" else None


TABLES = (
    Table(
        "ablation",
        "Removing heads",
        "model",
        "Word F1 on each corpus, at the layer that is best on dev.",
        CONTRASTS | {"delta": DELTA._replace(meaning=f"in F1, averaged over corpora. {NOISY}")},
        remarks=_removed_heads,
        working=f1_or_delta,
    ),
    Table(
        "loss",
        "Loss without heads",
        "model",
        "The model's own loss in bits, on masked characters or a decoder's next tokens. No probe "
        "takes part.",
        CONTRASTS | {"intact": Term("with all heads"), "ablated": Term("without them")},
        in_terminal=True,
        remarks=_removed_heads,
        working=_rise,
    ),
)
