"""Tags that give a token's place in a word or a name: BMES, BIES, BIO or BIOES."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from wordprobe.corpora.letters import has_script, share
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.records import Sentence, Span
from wordprobe.corpora.text import Document

POSITION_TAG = re.compile(r"([BMIES])(?:[-_](\S+))?|(O)", re.IGNORECASE)
ENTITY_TYPES = {"PER", "LOC", "ORG", "GPE", "MISC"}
PHRASE_TYPES = {"NP", "VP", "PP", "ADJP", "ADVP", "QP", "LCP", "CLS"}  # of chunks and clauses


class Token(NamedTuple):
    line: int
    text: str
    place: str
    type: str
    pos: str = ""  # its part of speech, if its row has one

    @classmethod
    def of(cls, line: int, text: str, tag: re.Match[str]) -> "Token":
        return cls(line, text, (tag[1] or tag[3]).upper(), (tag[2] or "").upper())

    @property
    def tag(self) -> str:
        return f"{self.place}-{self.type}" if self.type else self.place


class Decoded(NamedTuple):
    spans: tuple[Span, ...]
    problem: tuple[int, str] | None  # the line of the first ill-formed tag, and what is wrong


def read_positions(
    document: Document, blocks: Sequence[list[Token] | MalformedLine], notes: Notes
) -> Iterator[Sentence | MalformedLine]:
    """Spans that cover the text are words. With an `O` anywhere, they are entities instead."""
    tokens = [token for block in blocks if not isinstance(block, MalformedLine) for token in block]
    places = {token.place for token in tokens}
    marks_entities = "O" in places or {token.type for token in tokens} <= ENTITY_TYPES
    # Rows that are words already are only grouped by their tags.
    are_words = share(has_script(token.text[1:]) for token in tokens) > 0.1 and (
        marks_phrases(tokens) or (marks_entities and all(token.pos for token in tokens))
    )
    for block in blocks:
        if isinstance(block, MalformedLine):
            yield block
            continue
        spans, problem = decode_positions(block, bool(places & {"E", "S"}), notes)
        pieces = tuple(token.text for token in block if token.text)
        if are_words:
            tags = tuple(token.pos for token in block if token.text)
            sentence = _with_spans(Sentence(pieces, tags, line=block[0].line), block, spans)
        elif marks_entities:
            sentence = Sentence(pieces, phrases=spans, line=block[0].line, entities=spans)
        else:
            text, tags = "".join(pieces), tuple(span.label for span in spans)
            words = tuple(text[span.start : span.end] for span in spans)
            sentence = Sentence(words, tags if any(tags) else (), line=block[0].line)
        yield replace(document.malformed(*problem), decoded=sentence) if problem else sentence


def with_entities(sentence: Sentence, tokens: Sequence[Token], notes: Notes) -> Sentence:
    """`tokens` are the sentence's words, with their entity tags."""
    entities, problem = decode_positions(tokens, any(t.place in "ES" for t in tokens), notes)
    notes["sentences with ill-formed tags, decoded by boundary"] += problem is not None
    return _with_spans(sentence, tokens, entities)


def _with_spans(sentence: Sentence, tokens: Sequence[Token], spans: tuple[Span, ...]) -> Sentence:
    if marks_phrases(tokens):
        return replace(sentence, phrases=spans)
    return replace(sentence, entities=spans)


def marks_phrases(tokens: Iterable[Token]) -> bool:
    return any(token.type in PHRASE_TYPES for token in tokens)


def decode_positions(tokens: Sequence[Token], marks_ends: bool, notes: Notes) -> Decoded:
    """The spans that `tokens` mark, cut before B or S and after E or S, whether well formed or not.

    An `I` that continues nothing starts a span, as in conlleval.
    """
    spans: list[Span] = []
    problems = []
    previous, offset = Token(0, "", "O", ""), 0
    for token in tokens:
        is_open = previous.place in "BMI"
        may_continue = is_open and token.type == previous.type
        if token.place == "I" and not may_continue:
            notes["stray I tags read as B"] += 1
            token = token._replace(place="B")
        continues = token.place in "MIE"
        if (continues and not may_continue) or (marks_ends and is_open and not continues):
            before = previous.tag if previous.line else "the start of a sentence"
            problems.append((token.line, f"{token.tag} cannot follow {before}."))
        end = offset + len(token.text)
        if continues and is_open:
            spans[-1] = spans[-1]._replace(end=end)
        elif token.place != "O":
            spans.append(Span(offset, end, token.type))
        previous, offset = token, end
    if marks_ends and previous.place in "BMI":
        problems.append((previous.line, f"a sentence cannot end with {previous.tag}."))
    filled = tuple(span for span in spans if span.end > span.start)
    return Decoded(filled, problems[0] if problems else None)
