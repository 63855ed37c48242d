"""The tables of the floors."""

from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Table, Term
from wordprobe.study.workings import Difference, Sheet

FLOOR_TERMS = {
    "commonest": Term("commonest tag", "each character gets its commonest tag in training"),
    "ngram": Term("n-grams", "a classifier on the characters and pairs within two places"),
    "layer0": Term("embeddings", "the probe on layer 0"),
    "tokenizer": Term("tokenizer", "the probe on a character's place in its token alone"),
    "random": Term("random weights", "the probe on the same network, untrained"),
}


def _margin(sheet: Sheet, cell: Cell) -> Difference:
    probe, floors = cell.origins
    return Difference([sheet.measured("best_f1", probe)], [sheet.measured("floor/ngram", floors)])


TABLES = (
    Table(
        "floor",
        "Floors",
        "floor",
        "Word F1 without the model's context, from one training sample.",
        FLOOR_TERMS,
        transposed=True,
        in_terminal=True,
    ),
    Table(
        "margin",
        "Margin over the floor",
        "corpus",
        "The best layer's word F1 less the n-grams'. It shrinks as the training text grows, and "
        "another sample of that text can move it by more than its interval: see the learning "
        "curve.",
        {"ngram": Term("over n-grams")},
        working=_margin,
    ),
)
