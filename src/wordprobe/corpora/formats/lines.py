"""A sentence per line, with white space between its words, a slash as jieba writes, or a bar."""

import re
from collections.abc import Iterator

from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.text import Document

SLASH = re.compile(r"\s/\s")
NAME = re.compile(r"<(NE|AB|POEM)>([^<]*)</\1>")  # as the Thai corpus BEST marks them


def read_words(document: Document, notes: Notes) -> Iterator[Sentence]:
    for number, line in document.numbered():
        yield Sentence(tuple(line.split()), line=number)


def looks_slashed(document: Document) -> bool:
    lines = [line for line in document.sample if len(line.split()) > 1]
    parted = [words for words in map(split_at_slashes, lines) if words]
    return sum(len(words) - 1 for words in parted) > 1 and 2 * len(parted) > len(lines)


def read_slashed(document: Document, notes: Notes) -> Iterator[Sentence | MalformedLine]:
    for number, line in document.numbered():
        words = split_at_slashes(line)
        if words is None:
            yield document.malformed(number, "expected ' / ' between all the words.")
        elif words:
            yield Sentence(tuple(words), line=number)


def looks_barred(document: Document) -> bool:
    lines = [line for line in document.sample if len(_split_at_bars(line) or ()) > 1]
    return len(lines) > 0.5 * len(document.sample) and "".join(lines).count("|") > 1.5 * len(lines)


def read_barred(document: Document, notes: Notes) -> Iterator[Sentence | MalformedLine]:
    for number, line in document.numbered():
        words = _split_at_bars(line)
        if words is None:
            yield document.malformed(number, "expected '|' between all the words.")
        elif words:
            yield Sentence(tuple(words), line=number)


def _split_at_bars(line: str) -> list[str] | None:
    return _one_word_each(NAME.sub(lambda name: "".join(name[2].split()), line).split("|"))


def split_at_slashes(line: str) -> list[str] | None:
    """The words between ` / `, or None if two lack it. A slash may be a word; a space is none."""
    return _one_word_each(SLASH.split(f"{line} "))


def _one_word_each(parts: list[str]) -> list[str] | None:
    pieces = [part.split() for part in parts]
    if any(len(piece) > 1 for piece in pieces):
        return None
    return [piece[0] for piece in pieces if piece]
