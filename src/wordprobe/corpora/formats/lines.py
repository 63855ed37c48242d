"""A sentence per line: bare words, or `word/TAG` and `word_TAG`."""

import re
from collections.abc import Iterator
from itertools import accumulate

from wordprobe.corpora.records import Sentence, Span
from wordprobe.corpora.text import Document

# The word is greedy, so `1/2/m` is the word `1/2`. `]nt` closes a compound name.
TAGGED = {
    mark: re.compile(rf"(.+){mark}([A-Za-z][A-Za-z0-9_$-]*)(?:\]/?([A-Za-z]+))?") for mark in "/_"
}
LINE_ID = re.compile(r"\d{8}-\d{2}-\d{3}-\d{3}/m", re.IGNORECASE)


def read_words(document: Document) -> Iterator[Sentence]:
    for number, line in document.numbered():
        yield Sentence(tuple(line.split()), line=number)


def looks_tagged(sample: list[str]) -> bool:
    tokens = " ".join(sample).split()[:2000]
    return 2 * max(_matches(tokens, mark) for mark in TAGGED) > len(tokens)


def read_tagged(document: Document) -> Iterator[Sentence]:
    lines = document.numbered()
    sample = " ".join(line for _, line in lines[:200]).split()[:2000]
    mark = max(TAGGED, key=lambda mark: _matches(sample, mark))
    for number, line in lines:
        tokens = line.split()
        if LINE_ID.fullmatch(tokens[0]):
            del tokens[0]
        parts = []
        for token in tokens:
            match = TAGGED[mark].fullmatch(token)
            if match is None:
                problem = f"'{token[:40]}' has no tag. Write it as word{mark}TAG."
                raise document.error(number, problem)
            parts.append(match.groups(""))
        if parts:
            yield _without_brackets(parts, number)


def _matches(tokens: list[str], mark: str) -> int:
    return sum(TAGGED[mark].fullmatch(token) is not None for token in tokens)


def _without_brackets(parts: list[tuple[str, ...]], line: int) -> Sentence:
    """Turn `[中央/n 人民/n]nt` into a phrase. A bracket that nothing closes is text."""
    words = [word for word, _, _ in parts]
    opened, compounds = [], []
    for index, (word, _, closing) in enumerate(parts):
        if len(word) > 1 and word[0] == "[" and word[-1] != "]":
            opened.append(index)
        if closing and opened:
            first = opened.pop()
            words[first] = words[first][1:]
            compounds.append((first, index + 1, closing))
    edges = list(accumulate(map(len, words), initial=0))
    phrases = tuple(Span(edges[first], edges[last], tag) for first, last, tag in compounds)
    return Sentence(tuple(words), tuple(tag for _, tag, _ in parts), phrases, line)
