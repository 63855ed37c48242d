"""The probe's tables."""

from collections.abc import Iterator
from pathlib import Path

from wordprobe import layout
from wordprobe.analyses.probe import workings
from wordprobe.analyses.probe.keys import ProbeKeys
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.storage import as_csv, number_as_text
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Table, Term
from wordprobe.study.study import Study, origins_of

WORD_F1 = "Word F1 on the test sentences, by a linear probe that tags each character."
CONTRASTS = {"best_vs_random": Term("word heads removed, against random ones")}
DELTA = Term("change", "in F1 at the best layers, from the original model, averaged over corpora")
NOISY = "Where layers nearly tie, a few tenths are the noise of choosing one: go by the shift"
SHIFT_TERMS = {
    "all": Term("all layers", "the mean from layer 1 up; empty unless all were probed"),
    "top": Term("top third", "the mean over the last third of the layers"),
}
ERROR_TERMS = {
    "precision": Term("precision", "the share of the predicted words that are true"),
    "recall": Term("recall", "the share of the true words that were found"),
    "f1": Term("F1"),
    "oov_recall": Term("recall, new words", "on words that the probe's training text lacks"),
    "iv_recall": Term("recall, seen words"),
    "recall_length_1": Term("recall, 1 character"),
    "recall_length_2": Term("recall, 2 characters"),
    "recall_length_3": Term("recall, 3 characters"),
    "recall_length_4_up": Term("recall, 4 or more"),
    "oov_rate": Term("new words", "their share of the test words"),
    "unknown_rate": Term("unknown characters", "the share that the model's vocabulary lacks"),
}
TAG_TERMS = {"B": Term("begins"), "M": Term("middle"), "E": Term("ends"), "S": Term("single")}


def recipe_remark(study: Study, _cells: list[Cell]) -> Iterator[str]:
    probe = study.params.part(ProbeKeys).probe
    if probe.recipe == "paper":
        yield (
            "The probe follows the paper's recipe, which stops short of convergence, so scores "
            "depend on the number of updates."
        )
    elif probe.c_choices:
        yield f"Each layer's c is chosen on dev from {', '.join(map(str, probe.c_choices))}."
    if probe.decoding == "strict":
        yield "Only well-formed sequences of tags count as words."


def _table_3_remarks(study: Study, cells: list[Cell]) -> Iterator[str]:
    best = (
        f"{study.result(o, ProbeResult).best_layers[0]} on {o.corpus}" for o in origins_of(cells)
    )
    yield (
        "Other tables take the layer that is best on dev, which need not be the highest here: "
        f"layer {', '.join(best)}."
    )
    yield from recipe_remark(study, cells)


TABLES = (
    Table(
        "probe",
        "Word F1 by layer",
        "layer",
        f"{WORD_F1} Layer 0 is the embeddings.",
        number=3,
        transposed=True,
        marks_highest=True,
        remarks=_table_3_remarks,
        working=workings.f1_from_counts,
    ),
    Table(
        "behind",
        "Which layers are best",
        "layer",
        "Word F1 less that of the layer that is best on dev.",
        transposed=True,
        working=workings.behind,
    ),
    Table(
        "shift",
        "The shift",
        "layer",
        "Word F1 less the original model's at the same layer, averaged over the corpora.",
        SHIFT_TERMS | CONTRASTS,
        transposed=True,
        working=workings.shift,
    ),
    Table(
        "c",
        "The probe's c",
        "layer",
        "The inverse strength of its penalty, as chosen on dev.",
        transposed=True,
        decimals=4,
    ),
    Table(
        "errors",
        "Where the probe fails",
        "score",
        "At the layer that is best on dev, in percent.",
        ERROR_TERMS,
        transposed=True,
        shows_layer=False,
    ),
    Table(
        "confusion",
        "Confusion of tags",
        "true place",
        "What a character's place in its word is taken for, in percent of each row.",
        TAG_TERMS,
        shows_layer=False,
    ),
    Table(
        "selectivity",
        "Selectivity",
        "layer",
        "Whether the probe reads words, or merely remembers characters.",
        {
            "control_accuracy": Term("random tags", "accuracy if each character has a random tag"),
            "selectivity": Term("selectivity", "accuracy on the real tags less that"),
        },
    ),
    Table(
        "mdl",
        "Description length",
        "layer",
        "The online code of the tags. Vectors without any signal compress a little too, because "
        "the tags are not equally common.",
        {"compression": Term("compression", "the length of a uniform code over that one")},
    ),
    Table(
        "layers",
        "Word F1 by model and layer",
        "layer",
        WORD_F1,
        transposed=True,
        marks_highest=True,
        working=workings.f1_from_counts,
    ),
    Table(
        "spread",
        "Spread",
        "model",
        "The standard deviation over seeds or draws of heads.",
        {
            "delta": Term("of Δ", "the change in word F1 at the best layer"),
            "all": Term("of the shift, all layers"),
            "top": Term("of the shift, top third"),
            "task": Term("of the task's score"),
        },
    ),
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
