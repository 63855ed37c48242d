"""The probe's tables, and its finding."""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from wordprobe import layout
from wordprobe.analyses.probe.cells import probes_of
from wordprobe.analyses.probe.keys import ProbeKeys
from wordprobe.config import BASE
from wordprobe.storage import as_csv, number_as_text
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Finding, Table
from wordprobe.study.study import Study


def recipe_remark(study: Study, _cells: list[Cell]) -> Iterator[str]:
    probe = study.params.part(ProbeKeys).probe
    yield f"Recipe: {probe.recipe}; decoding: {probe.decoding}."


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
    Table("mdl", "Description length", "layer", "The online code of the tags."),
    Table("layers", "Word F1 by model and layer", "layer", "Figure 5's values.", transposed=True),
    Table("spread", "Spread", "model", "The standard deviation over seeds or draws of heads."),
)


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    results = list(probes_of(study, BASE).values())
    layers, depth = [result.best_layers[0] for result in results], results[0].depth
    share = mean(layers) / depth
    part = "lower" if share < 0.25 else "upper" if share > 0.75 else "middle"
    listed = ", ".join(map(str, sorted(set(layers))))
    best = [cell for cell in cells if cell.model == BASE and cell.measure == "best_f1"]
    yield Finding(
        "In which layers?",
        f"In the {part} ones. The best on dev: layer {listed} of {depth}.",
        "The best layer is chosen on dev. The middle runs from a quarter to three quarters of "
        "the model's depth. With several corpora, their best layers are averaged.",
        {f"{cell.corpus}: best F1": cell for cell in best},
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
