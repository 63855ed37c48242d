"""A sentence as the model reads it: each pattern's pairs of characters, as pairs of tokens."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordprobe.analyses.attention.patterns import PATTERNS, Layout
from wordprobe.analyses.attention.settings import Protocol
from wordprobe.arrays import Ints
from wordprobe.corpora.records import Sentence
from wordprobe.encoder.alignment import Aligner, Piece

PUBLISHED_WORD_LENGTH = 3
ABSENT = (-1, -1)  # no token stands in for a key before or after the text


class Pairs(NamedTuple):
    tokens: tuple[Ints, Ints]  # the queries and the keys
    wanted: int  # pairs of characters, before those that cannot be counted were dropped


@dataclass(frozen=True)
class Window:
    """A piece of a sentence. Words that lie outside the piece have indices outside it."""

    piece: Piece
    layout: Layout
    content: slice
    special_keys: tuple[int, int]  # the tokens [CLS] and [SEP], or -1
    shortest_word: int
    _found: dict[str, Pairs] = field(default_factory=dict)

    @property
    def tokens(self) -> int:
        return len(self.piece.ids)

    def word_of(self, characters: Ints) -> Ints:
        return np.searchsorted(self.layout.lasts, characters)

    def pairs(self, pattern: str) -> Pairs:
        if pattern not in self._found:
            self._found[pattern] = self._pairs(pattern)
        return self._found[pattern]

    def character_pairs(self, offset: int) -> tuple[Ints, Ints]:
        return self._tokens(self.layout.characters, self.layout.characters + offset, ABSENT)

    def others(self, pattern: str) -> NDArray[np.bool_]:
        """[tokens, tokens]: the pairs of ordinary tokens that do not satisfy the pattern."""
        others = np.zeros((self.tokens, self.tokens), dtype=bool)
        others[self.content, self.content] = True
        others[self.pairs(pattern).tokens] = False
        return others

    def distances(self) -> Ints:
        """[tokens, tokens]: the key's signed offset from the query."""
        places = np.arange(self.tokens)
        return places[None] - places[:, None]

    def _pairs(self, pattern: str) -> Pairs:
        layout = self.layout
        queries, keys = PATTERNS[pattern].pairs(layout)
        inside = (queries >= 0) & (queries < layout.size)
        queries, keys = queries[inside], keys[inside]
        if PATTERNS[pattern].is_boundary:
            lengths = (layout.lasts - layout.firsts + 1)[self.word_of(queries)]
            wanted = lengths >= self.shortest_word
            return Pairs(self._tokens(queries[wanted], keys[wanted], ABSENT), int(wanted.sum()))
        return Pairs(self._tokens(queries, keys, self.special_keys), len(queries))

    def _tokens(self, queries: Ints, keys: Ints, beyond: tuple[int, int]) -> tuple[Ints, Ints]:
        tokens = np.concatenate([beyond[:1], self.piece.of_character, beyond[1:]])
        query_tokens, key_tokens = tokens[queries + 1], tokens.take(keys + 1, mode="clip")
        counted = (key_tokens >= 0) & ((query_tokens != key_tokens) | (queries == keys))
        return query_tokens[counted], key_tokens[counted]


def windows(sentence: Sentence, aligner: Aligner, protocol: Protocol) -> list[Window]:
    published = protocol == "published"
    tokens = (aligner.text_tokens if published else aligner.tokens)(sentence.text)
    lengths = np.array([len(word) for word in sentence.words])
    ends = lengths.cumsum()
    shortest_word = PUBLISHED_WORD_LENGTH if published else 0
    result = []
    for piece in aligner.pieces(tokens):
        layout = Layout(
            len(piece.of_character), ends - lengths - piece.start, ends - 1 - piece.start
        )
        content = slice(len(aligner.prefix), len(piece.ids) - len(aligner.suffix))
        specials = (0 if aligner.has_cls else -1, content.stop if aligner.has_sep else -1)
        result.append(Window(piece, layout, content, specials, shortest_word))
    return result
