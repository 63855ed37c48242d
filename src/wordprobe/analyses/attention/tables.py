"""The tables of attention, and the words for its patterns."""

from collections.abc import Iterator

from wordprobe.analyses.attention.patterns import OFFSETS
from wordprobe.analyses.attention.results import AttentionResult
from wordprobe.analyses.attention.settings import Protocol
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Table, Term
from wordprobe.study.study import Study
from wordprobe.study.workings import Difference, Sheet

PATTERN_TERMS = {
    "curr": Term("itself", "from a character to itself"),
    "next": Term("next", "from a character to the next one"),
    "prev": Term("previous", "from a character to the one before it"),
    "cls": Term("[CLS]", "from a character to the token that opens the input"),
    "sep": Term("[SEP]", "from a character to the token that closes the input"),
    "first_last": Term("first to last", "from a word's first character to its last"),
    "last_first": Term("last to first", "from a word's last character to its first"),
    "first_next_first": Term(
        "first to next word", "from a word's first character to the first of the next word"
    ),
    "last_prev_last": Term(
        "last to previous word", "from a word's last character to the last of the word before"
    ),
}
BASELINE_TERMS = PATTERN_TERMS | {
    "best": Term("best head"),
    "attention": Term("attention"),
    "uniform": Term("even attention", "a head that spread its weight evenly"),
    "coverage": Term("coverage", "the share of the pattern's pairs that could be counted"),
    "matched": Term("same distances", "the same head, on other pairs that are as far apart"),
    "excess": Term("excess", "the head's weight less that on those other pairs"),
}
OFFSET_TERMS = {
    "word": Term("to a word", "the mean over the characters of the word at that offset"),
    "character": Term("to a character"),
} | {str(offset): Term(f"{offset:+}" if offset else "0") for offset in OFFSETS}
HEADS = "Head 3-10 is the tenth head of layer 3."
PROTOCOLS: dict[Protocol, str] = {
    "published": (
        "The four patterns of words count only words of three characters or more, and are shares "
        "of the weight that is left without [CLS] and [SEP]. The other five are raw weights, "
        "averaged within each sentence and then over sentences. So one head's values can add up "
        "to more than 100. This is the protocol that gives the paper's numbers."
    ),
    "equations": (
        "All are raw weights, averaged over all such pairs, as in the paper's equations. In short "
        "words, a pattern of words is merely attention to the character itself or a neighbour."
    ),
}


def _protocol(study: Study, cells: list[Cell]) -> Iterator[str]:
    yield PROTOCOLS[study.result(cells[0].origins[0], AttentionResult).protocol]


def _excess(sheet: Sheet, cell: Cell) -> Difference | None:
    own = "best" if cell.table == "heads" else "attention"
    return sheet.in_row(cell, own, "matched") if cell.column == "excess" else None


TABLES = (
    Table(
        "attention",
        "Attention",
        "layer",
        f"The percentage of attention that follows each pattern, in the layer's best head. {HEADS}",
        PATTERN_TERMS,
        number=1,
        decimals=1,
        marks_highest=True,
        crowded=True,
        remarks=_protocol,
    ),
    Table(
        "heads",
        "Best heads",
        "pattern",
        f"The head that gives the largest percentage of its attention to each pattern. {HEADS}",
        BASELINE_TERMS,
        decimals=1,
        in_terminal=True,
        remarks=_protocol,
        working=_excess,
    ),
    Table(
        "wordheads",
        "Word heads",
        "pattern",
        f"The head that follows words most, beyond what distance explains, in percent. {HEADS}",
        BASELINE_TERMS,
        decimals=1,
        remarks=_protocol,
        working=_excess,
    ),
    Table(
        "offsets",
        "Attention by offset",
        "offset",
        "The best head's mean raw weight, in percent, from a character to what lies that many "
        f"words or characters ahead. {HEADS}",
        OFFSET_TERMS,
        decimals=1,
        transposed=True,
    ),
)
