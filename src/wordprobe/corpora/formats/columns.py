"""A character and its tag per line: BMES, BIES, BIO or BIOES, with or without a type."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from wordprobe.corpora.records import Sentence, Span
from wordprobe.corpora.text import Document

TAG = re.compile(r"([BMIES])(?:[-_](\S+))?|(O)", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    token: str
    place: str
    type: str


def looks_like_columns(sample: list[str]) -> bool:
    rows = [line.split() for line in sample if not line.startswith(("#", "-DOCSTART-"))]
    return 2 * max(_tag_columns(rows).values(), default=0) > len(rows)


def read_columns(document: Document) -> Iterator[Sentence]:
    """Spans that cover the text are words. With an `O` anywhere, they are phrases instead."""
    blocks = list(_blocks(document))
    places = {row.place for block in blocks for row in block}
    for block in blocks:
        text = "".join(row.token for row in block)
        spans = tuple(_spans(document, block, marks_ends=bool(places & {"E", "S"})))
        if "O" in places:
            yield Sentence(tuple(text), phrases=spans, line=block[0].line)
        else:
            words = tuple(text[span.start : span.end] for span in spans)
            tags = tuple(span.label for span in spans)
            yield Sentence(words, tags if any(tags) else (), line=block[0].line)


def _tag_columns(rows: list[list[str]]) -> Counter[int]:
    return Counter(
        index for row in rows for index, cell in enumerate(row) if index and TAG.fullmatch(cell)
    )


def _blocks(document: Document) -> Iterator[list[_Row]]:
    rows = [line.split() for line in document.lines]
    counts = _tag_columns(rows[:2000])
    column = max(counts, key=lambda index: (counts[index], index), default=1)
    for filled, group in groupby(enumerate(rows, 1), key=lambda item: bool(item[1])):
        block = []
        for number, cells in group if filled else ():
            if document.lines[number - 1][0].isspace() and column not in _tag_columns([cells]):
                cells.insert(0, "")  # the character is a space, which no sentence keeps
            match = TAG.fullmatch(cells[column]) if column < len(cells) else None
            if cells[0] == "-DOCSTART-" or (cells[0].startswith("#") and not match):
                continue
            if match is None:
                problem = "expected a character and a tag such as B, M, E, S, O or B-PER."
                raise document.error(number, problem)
            block.append(_Row(number, cells[0], (match[1] or match[3]).upper(), match[2] or ""))
        if any(row.token for row in block):
            yield block


def _spans(document: Document, block: list[_Row], marks_ends: bool) -> Iterator[Span]:
    spans: list[Span] = []
    previous, offset = _Row(0, "", "O", ""), 0
    for row in block:
        is_open, continues = previous.place in "BMI", row.place in "MIE"
        follows = is_open and row.type.upper() == previous.type.upper()
        if (continues and not follows) or (marks_ends and is_open and not continues):
            before = _written(previous) if previous.line else "the start of a sentence"
            raise document.error(row.line, f"{_written(row)} cannot follow {before}. Mend the tag.")
        end = offset + len(row.token)
        if continues:
            spans[-1] = spans[-1]._replace(end=end)
        elif row.place != "O":
            spans.append(Span(offset, end, row.type.upper()))
        previous, offset = row, end
    if marks_ends and previous.place in "BMI":
        problem = f"a sentence cannot end with {_written(previous)}. Mend the tag."
        raise document.error(previous.line, problem)
    return (span for span in spans if span.end > span.start)


def _written(row: _Row) -> str:
    return f"{row.place}-{row.type}" if row.type else row.place
