"""The gap probe's tables."""

from collections.abc import Iterator

from wordprobe.analyses.gaps.results import GapResult
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Table, Term
from wordprobe.study.study import Study, origins_of
from wordprobe.study.workings import Difference, Sheet

GAP_PROBE = "A linear probe says cut or no cut between each two characters, from their vectors."
BITS = "the cross-entropy per test gap; fewer is better"
MEASURE_TERMS = {
    "f1": Term("gap F1", "word F1 from the vectors alone"),
    "bits": Term("bits", BITS),
    "f1_with_ngrams": Term("F1 with n-grams", "word F1 if the probe also has the n-grams' guess"),
    "bits_with_ngrams": Term(
        "bits with n-grams", "the cross-entropy per gap then; fewer is better"
    ),
    "bits_beyond_ngrams": Term("bits saved", "what the vectors add to n-grams and the tokenizer"),
    "ngram_f1": Term("n-grams' F1"),
    "ngram_bits": Term("n-grams' bits"),
}
FLOOR_TERMS = {
    "ngrams": Term("n-grams", "the two characters on each side, and the pairs among them"),
    "tokenizer": Term("tokenizer", "whether the gap lies between two tokens"),
    "ngrams_and_tokenizer": Term(
        "n-grams and tokenizer", "both, rescaled; the bits that vectors save are counted from here"
    ),
}


def _curve_layer(study: Study, cells: list[Cell]) -> Iterator[str]:
    for origin in origins_of(cells):
        yield f"The probe reads layer {study.result(origin, GapResult).curve_layer}."


def _bits_saved(sheet: Sheet, cell: Cell) -> Difference | None:
    if cell.column != "bits_beyond_ngrams":
        return None
    floor = sheet.measured("gapfloor/ngrams_and_tokenizer/bits", cell.origins[0])
    return Difference([floor], [sheet.at(cell.table, cell.full_row, "bits_with_ngrams")])


TABLES = (
    Table(
        "gapbest",
        "The gap probe",
        "score",
        f"{GAP_PROBE} It reads the layer that is best on dev. Compare models by their bits with "
        "n-grams.",
        MEASURE_TERMS,
        transposed=True,
        in_terminal=True,
        working=_bits_saved,
    ),
    Table(
        "gapfloor",
        "Floors for gaps",
        "floor",
        "Cut or no cut between each two characters, without the model's vectors.",
        FLOOR_TERMS | {"f1": Term("word F1"), "bits": Term("bits", BITS)},
    ),
    Table("gaps", "The gap probe by layer", "layer", GAP_PROBE, MEASURE_TERMS, working=_bits_saved),
    Table(
        "curve",
        "Learning curve",
        "training characters",
        "The gap probe and n-grams on less or more text, as the mean over training samples.",
        MEASURE_TERMS,
        remarks=_curve_layer,
    ),
    Table(
        "match",
        "Text that n-grams need",
        "the probe's characters",
        "The training characters on which n-grams reach the F1 of the gap probe alone. It is "
        "read off the learning curve, and so is rough.",
        {"ngram_characters": Term("the n-grams' characters")},
        remarks=_curve_layer,
    ),
    Table(
        "curvespread",
        "Spread over training samples",
        "training characters",
        "The standard deviation. Samples that overlap understate it.",
        MEASURE_TERMS,
    ),
)
