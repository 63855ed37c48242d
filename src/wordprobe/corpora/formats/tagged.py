"""A sentence per line, with a tag on each word: `word/TAG`, `word_TAG` or `word(TAG)`.

The tags are parts of speech, position tags (`字/b 字/e`), or both (`word/n/B-Ni`).
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from wordprobe.corpora.formats.lines import looks_slashed, split_at_slashes
from wordprobe.corpora.formats.positions import POSITION_TAG, Token, read_positions, with_entities
from wordprobe.corpora.letters import share
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.records import Sentence, Span
from wordprobe.corpora.text import Document

TAG = r"[A-Za-z][A-Za-z0-9_$-]*"
OWN_TAG = r"[\u3040-\u9fff][^/_]*"  # in Chinese or Japanese
# The word is greedy, so `1/2/m` is the word `1/2`. It is empty where a space was tagged.
NOTATIONS = {
    "word/TAG": re.compile(rf"(.*)/({TAG}(?:\.[A-Z]{{3}})?)"),
    "word_TAG": re.compile(rf"(.*)_({TAG})"),
    "word(TAG)": re.compile(r"(.*)\(([A-Za-z][A-Za-z0-9_,+\[\]]*)\)"),
    "word/品詞": re.compile(rf"([^/]*|[\d/]+)/({OWN_TAG})"),
    "word/品詞/reading": re.compile(rf"([^/]*|[\d/]+|\\/)/({OWN_TAG})/(?:[^/]*|[\d\\/]+)"),
    "word_品詞": re.compile(rf"([^_]*|_)_({OWN_TAG})"),
    "word_品詞_reading": re.compile(rf"([^_]*|_)_({OWN_TAG})_(?:[^_]*|_)"),
}
COMPOUND_END = re.compile(r"(.+)\]/?([A-Za-z][A-Za-z0-9]*)")  # `]nt` or `]/nt`
MAX_COMPOUND_END = 200  # characters; it bounds the depth of nesting
LINE_ID = re.compile(r"\d{8}-\d{2}-\d{3}-\d{3}/m", re.IGNORECASE)


class _Word(NamedTuple):
    text: str
    tag: str
    closes: tuple[str, ...]  # the tags of the compounds that end here, the innermost first


class _Line(NamedTuple):
    number: int
    words: list[_Word]


def looks_tagged(document: Document) -> bool:
    tokens = _sample_tokens(document)
    notation = max(NOTATIONS, key=lambda name: _share_in(name, tokens))
    tags = [word.tag for token in tokens if (word := _parse(token, notation))]
    if notation.isascii():
        return len(tags) > 0.5 * len(tokens)
    # These could be words that the mark parts, so nearly all must fit, and the tags must recur.
    return len(tags) > 0.9 * len(tokens) > len(document.sample) and len(set(tags)) < 0.8 * len(tags)


def read_tagged(document: Document, notes: Notes) -> Iterator[Sentence | MalformedLine]:
    tokens = _sample_tokens(document)
    notation = max(NOTATIONS, key=lambda name: _share_in(name, tokens))
    sample = [word for token in tokens if (word := _parse(token, notation))]
    lines = _lines(document, notation, notes)
    has_position_tags = _are_position_tags(sample)
    if has_position_tags and share(_parse(word.text, notation) for word in sample) > 0.9:
        return (_with_entities(document, line, notation, notes) for line in lines)
    if has_position_tags:
        return read_positions(document, [_tokens(document, line) for line in lines], notes)
    return (line if isinstance(line, MalformedLine) else _without_brackets(line) for line in lines)


def _splitter(document: Document) -> Callable[[str], list[str]]:
    if looks_slashed(document):
        return lambda line: split_at_slashes(line) or line.split()
    return str.split


def _sample_tokens(document: Document) -> list[str]:
    split = _splitter(document)
    return [token for line in document.sample for token in split(line)][:2000]


def _share_in(notation: str, tokens: list[str]) -> float:
    return share(_parse(token, notation) for token in tokens)


def _parse(token: str, notation: str) -> _Word | None:
    if len(token) <= MAX_COMPOUND_END and (compound := COMPOUND_END.fullmatch(token)):
        inner = _parse(compound[1], notation)
        if inner and inner.text:
            return inner._replace(closes=(*inner.closes, compound[2]))
    match = NOTATIONS[notation].fullmatch(token)
    return _Word(match[1].replace("\\/", "/"), match[2], ()) if match else None


def _lines(document: Document, notation: str, notes: Notes) -> Iterator[_Line | MalformedLine]:
    split = _splitter(document)
    parse = cache(lambda token: _parse(token, notation))  # most tokens have been met before
    for number, line in document.numbered():
        tokens = split(line)
        if LINE_ID.fullmatch(tokens[0]):
            del tokens[0]
        parsed = list(map(parse, tokens))
        if None in parsed:
            bare = tokens[parsed.index(None)]
            yield document.malformed(number, f"'{bare[:40]}' has no tag. Write it as {notation}.")
            continue
        words = [word for word in parsed if word and word.text]
        notes["tagged spaces dropped"] += len(parsed) - len(words)
        if words:
            yield _Line(number, words)


def _are_position_tags(words: list[_Word]) -> bool:
    """`b`, `m`, `e`, `s` and `o` are parts of speech too, but never the only ones."""
    inside = [word for word in words if word.tag.upper() != "O"]
    if not inside:
        return bool(words)
    starts = {word.tag[0].upper() for word in inside}
    is_scheme = "B" in starts or any(len(word.tag) > 1 or word.tag == "S" for word in inside)
    return is_scheme and share(POSITION_TAG.fullmatch(word.tag) for word in inside) > 0.9


def _tokens(document: Document, line: _Line | MalformedLine) -> list[Token] | MalformedLine:
    if isinstance(line, MalformedLine):
        return line
    return _position_tokens(document, line.number, ((w.text, w.tag) for w in line.words))


def _position_tokens(
    document: Document, number: int, tagged: Iterable[tuple[str, str]]
) -> list[Token] | MalformedLine:
    tokens = []
    for text, tag in tagged:
        match = POSITION_TAG.fullmatch(tag)
        if match is None:
            return document.malformed(number, f"'{tag}' is no tag such as B, M, E, S, O or B-PER.")
        tokens.append(Token.of(number, text, match))
    return tokens


def _with_entities(
    document: Document, line: _Line | MalformedLine, notation: str, notes: Notes
) -> Sentence | MalformedLine:
    """A line of `word/pos/entity`, as LTP writes it."""
    if isinstance(line, MalformedLine):
        return line
    words = [word for outer in line.words if (word := _parse(outer.text, notation)) and word.text]
    if len(words) < len(line.words):
        return document.malformed(
            line.number, "expected a part of speech and an entity tag on each."
        )
    tagged = ((word.text, outer.tag) for word, outer in zip(words, line.words, strict=True))
    tokens = _position_tokens(document, line.number, tagged)
    if isinstance(tokens, MalformedLine):
        return tokens
    return with_entities(_without_brackets(line._replace(words=words)), tokens, notes)


def _without_brackets(line: _Line) -> Sentence:
    """Turn `[中央/n 人民/n]nt` into a phrase. A bracket that nothing closes is text."""
    texts, tags, closes = zip(*line.words, strict=True)
    if not any(closes):
        return Sentence(texts, tags, line=line.number)
    words = list(texts)
    opened: list[int] = []
    compounds = []
    for index, word in enumerate(line.words):
        if word.text[-1] != "]":
            brackets = len(word.text) - len(word.text.lstrip("["))
            opened += [index] * min(brackets, len(word.text) - 1)
        for tag in word.closes[: len(opened)]:
            first = opened.pop()
            words[first] = words[first][1:]
            compounds.append((first, index + 1, tag))
    edges = list(accumulate(map(len, words), initial=0))
    phrases = tuple(Span(edges[first], edges[last], tag) for first, last, tag in compounds)
    return Sentence(tuple(words), tags, phrases, line.number)
