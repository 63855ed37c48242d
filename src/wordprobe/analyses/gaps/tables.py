"""The gap probe's tables."""

from collections.abc import Iterator

from wordprobe.analyses.gaps.results import GapResult
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Table
from wordprobe.study.study import Study, origins_of


def _curve_layer(study: Study, cells: list[Cell]) -> Iterator[str]:
    for origin in origins_of(cells):
        yield f"The probe reads layer {study.result(origin, GapResult).curve_layer}."


TABLES = (
    Table(
        "gapbest",
        "The gap probe",
        "model/corpus",
        "Cut or no cut between each two characters, at the layer (L) that is best on dev. Bits "
        "are the cross-entropy per gap. Compare models by their bits with n-grams.",
        transposed=True,
        in_terminal=True,
    ),
    Table(
        "gapfloor",
        "Floors for gaps",
        "floor",
        "Without the model's vectors. Bits beyond n-grams are counted from the last row: the "
        "n-grams' logit, rescaled, with the edges of tokens if there are any to go by.",
    ),
    Table("gaps", "The gap probe by layer", "layer", "On test sentences."),
    Table(
        "curve",
        "Learning curve",
        "training characters",
        "The mean over training samples.",
        remarks=_curve_layer,
    ),
    Table(
        "match",
        "Text that n-grams need",
        "the probe's characters",
        "The training characters on which n-grams reach the F1 of the gap probe alone. It is "
        "read off the learning curve, and so is rough.",
        remarks=_curve_layer,
    ),
    Table(
        "curvespread",
        "Spread over training samples",
        "training characters",
        "The standard deviation. Samples that overlap understate it.",
    ),
)
