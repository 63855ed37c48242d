"""Which model knows words best?"""

from collections.abc import Iterator

from wordprobe.analyses.inputs.doubts import is_doubted
from wordprobe.analyses.leaderboard.cells import (
    MANY_UNKNOWN,
    OTHER_SAMPLE,
    SOME_LAYERS,
    make_cells,
)
from wordprobe.analyses.leaderboard.figures import make_pictures
from wordprobe.analyses.probe.cells import DECODER
from wordprobe.study.analysis import Analysis
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Finding, Table
from wordprobe.study.study import Study

RULE = (
    "Models are ranked by the gap probe's bits with n-grams, at the layer that is best on dev. "
    "One is ahead of another if their paired interval excludes zero; the intervals hold for all "
    "pairs at once, at 95%."
)


def _findings(_study: Study, cells: list[Cell]) -> Iterator[Finding]:
    board = [cell for cell in cells if cell.table == "leaderboard"]
    sentences, evidence = [], dict[str, Cell]()
    for corpus in dict.fromkeys(cell.corpus for cell in board):
        ranks = [cell for cell in board if (cell.corpus, cell.column) == (corpus, "rank")]
        leaders = [cell.row_label for cell in ranks if cell.estimate.low == 1]
        if is_doubted(ranks[0]):
            sentences.append(f"No verdict on {corpus}.")
        elif len(leaders) == 1:
            sentences.append(f"On {corpus}, {leaders[0]}.")
        else:
            sentences.append(f"On {corpus}, it could be any of {', '.join(leaders)}.")
        evidence |= {
            f"{corpus}: {cell.row_label}, bits": cell
            for cell in board
            if (cell.corpus, cell.measure) == (corpus, "leaderboard/bits_with_ngrams")
        }
    if board:
        yield Finding("Which model knows words best?", " ".join(sentences), RULE, evidence)


LEADERBOARD = Analysis(
    cells=make_cells,
    tables=(
        Table(
            "leaderboard",
            "Leaderboard",
            "model",
            "Ranked by the bits per gap that a probe of word boundaries needs, given character "
            "n-grams, the tokenizer's cuts and the vectors of the layer (L) that is best on dev; "
            "fewer is better. Saved is what the vectors add. Gap F1 is the same probe's word F1 "
            "without n-grams, tag F1 that of a probe on single characters, and tokenizer F1 that "
            "of the tokens taken as words. Depth is the layer over the number of layers. "
            "Knockout is its excess, in bits, in the middle window of layers.",
            in_terminal=True,
            has_own_file=True,
        ),
        Table(
            "pairs",
            "Differences between models",
            "model",
            "The row's bits with n-grams less the column's. Below zero, the row is better.",
            has_own_file=True,
        ),
    ),
    marks={DECODER: "*", MANY_UNKNOWN: "?", SOME_LAYERS: "!", OTHER_SAMPLE: "~"},
    pictures=make_pictures,
    findings=_findings,
)
