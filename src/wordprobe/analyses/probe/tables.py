"""The probe's tables, and its finding."""

from collections.abc import Iterator
from pathlib import Path

from wordprobe import layout
from wordprobe.analyses.probe.keys import ProbeKeys
from wordprobe.storage import as_csv, number_as_text
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Table
from wordprobe.study.study import Study


def recipe_remark(study: Study, _cells: list[Cell]) -> Iterator[str]:
    probe = study.params.part(ProbeKeys).probe
    yield f"Recipe: {probe.recipe}; decoding: {probe.decoding}."
    if probe.recipe == "paper":
        yield "That recipe stops short of convergence, so scores depend on the number of updates."
    elif probe.c_choices:
        yield f"Each layer's c is chosen on dev from {', '.join(map(str, probe.c_choices))}."


TABLES = (
    Table(
        "probe",
        "Word F1 by layer",
        "layer",
        "On test sentences.",
        number=3,
        transposed=True,
        remarks=recipe_remark,
    ),
    Table(
        "behind",
        "Which layers are best",
        "layer",
        "F1 less that of the layer that is best on dev.",
        transposed=True,
    ),
    Table(
        "shift",
        "The shift",
        "layer",
        "F1 less the base model's at the same layer, averaged over the corpora. The row all is "
        "the mean from layer 1 up, and top over the last third; either is empty if one of its "
        "layers was not probed.",
        transposed=True,
    ),
    Table("c", "The probe's c", "layer", "As chosen on dev.", transposed=True, decimals=4),
    Table(
        "errors",
        "Where the probe fails",
        "",
        "At the best layer, in percent.",
        transposed=True,
        shows_layer=False,
    ),
    Table(
        "confusion",
        "Confusion of tags",
        "gold",
        "What each gold tag is taken for, in percent.",
        shows_layer=False,
    ),
    Table("selectivity", "Selectivity", "layer", "Accuracy on real tags less that on random ones."),
    Table(
        "mdl",
        "Description length",
        "layer",
        "The online code of the tags. Vectors without any signal compress a little too, because "
        "the tags are not equally common.",
    ),
    Table("layers", "Word F1 by model and layer", "layer", "Figure 5's values.", transposed=True),
    Table("spread", "Spread", "model", "The standard deviation over seeds or draws of heads."),
)


def curves_file(study: Study, cells: list[Cell]) -> Iterator[tuple[Path, str]]:
    """What `dvc plots show` draws."""
    rows = [
        {
            "model": cell.model,
            "corpus": cell.corpus,
            "layer": str(cell.layer),
            "f1": number_as_text(cell.estimate.value),
            "stand_in": study.stand_ins(cell.origins),
            "budget": study.budget(cell.origins),
        }
        for cell in cells
        if cell.table == "layers"
    ]
    yield layout.METRICS / "layers.csv", as_csv(rows)
