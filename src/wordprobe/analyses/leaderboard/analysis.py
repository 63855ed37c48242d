"""Which model knows words best?"""

from collections.abc import Iterator

from wordprobe.analyses.gaps.tables import MEASURE_TERMS
from wordprobe.analyses.inputs.doubts import is_doubted
from wordprobe.analyses.leaderboard.cells import MANY_UNKNOWN, OTHER_SAMPLE, SOME_LAYERS, make_cells
from wordprobe.analyses.leaderboard.figures import make_pictures
from wordprobe.analyses.probe.cells import DECODER
from wordprobe.study.analysis import Analysis
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Finding, Table, Term
from wordprobe.study.study import Study
from wordprobe.study.workings import Difference, Sheet

METHOD = (
    "Every model reads the same sentences. At each gap between two characters, a probe says cut "
    "or no cut, from the model's vectors and the n-grams' guess. Fewer bits are better."
)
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
        yield Finding(
            "Which model knows words best?",
            " ".join(sentences),
            RULE,
            evidence,
            method=METHOD,
            picture=f"leaderboard_{board[0].corpus}",
            table=f"leaderboard_{board[0].corpus}",
        )


def _bits_saved(sheet: Sheet, cell: Cell) -> Difference | None:
    is_saved = cell.column == "bits_beyond_ngrams"
    return sheet.in_row(cell, "floor_bits", "bits_with_ngrams") if is_saved else None


def _pair(sheet: Sheet, cell: Cell) -> Difference:
    rows = (f"{cell.part}/{model}" for model in (cell.row, cell.column))
    first, second = (sheet.at("leaderboard", row, "bits_with_ngrams") for row in rows)
    return Difference([first], [second])


LEADERBOARD = Analysis(
    cells=make_cells,
    tables=(
        Table(
            "leaderboard",
            "Leaderboard",
            "model",
            "Models are ranked by the bits that a probe needs to say cut or no cut between two "
            "characters, given n-grams, the tokenizer's cuts and the vectors of the layer that is "
            "best on dev.",
            MEASURE_TERMS
            | {
                "bits_with_ngrams": Term("bits with n-grams", "per gap; fewer is better"),
                "floor_bits": Term("without vectors", "the bits from n-grams and tokenizer alone"),
                "tags_f1": Term("tag F1", "word F1 of the paper's probe, on single characters"),
                "tokenizer_f1": Term("tokenizer F1", "the tokens, scored as words"),
                "depth": Term("best depth", "that layer over the number of layers"),
                "knockout": Term("knockout", "its excess in the middle layers, in bits"),
            },
            in_terminal=True,
            working=_bits_saved,
        ),
        Table(
            "pairs",
            "Differences between models",
            "model",
            "The row's bits with n-grams less the column's. Below zero, the row is better.",
            working=_pair,
        ),
    ),
    marks={DECODER: "*", MANY_UNKNOWN: "?", SOME_LAYERS: "!", OTHER_SAMPLE: "~"},
    pictures=make_pictures,
    findings=_findings,
)
