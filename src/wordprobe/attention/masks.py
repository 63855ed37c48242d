"""Each statistic as a mask over one input's attention weights.

A statistic is a weighted mean of attention weights. Its mask holds the weights of that mean, so
one matrix product gives every statistic for every head.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wordprobe.attention.patterns import (
    BOUNDARY_PATTERNS,
    OFFSETS,
    PATTERNS,
    Ints,
    Layout,
    matched_name,
    offset_name,
)
from wordprobe.config import Protocol
from wordprobe.corpora.records import Sentence
from wordprobe.encoder.alignment import Aligner, Piece

Mask = NDArray[np.float32]
PUBLISHED_WORD_LENGTH = 3
STATISTICS = [
    *PATTERNS,
    *map(matched_name, BOUNDARY_PATTERNS),
    *(offset_name(unit, offset) for unit in ("word", "character") for offset in OFFSETS),
]


@dataclass(frozen=True)
class Window:
    """A piece of a sentence. Words that lie outside the piece have indices outside it."""

    piece: Piece
    layout: Layout
    content: slice
    special_keys: tuple[int, int]  # the tokens [CLS] and [SEP], or -1
    shortest_word: int

    @property
    def tokens(self) -> int:
        return len(self.piece.ids)

    def word_of(self, characters: Ints) -> Ints:
        return np.searchsorted(self.layout.lasts, characters)

    def token_pairs(self, pattern: str) -> tuple[Ints, Ints, int]:
        """The pattern's query and key tokens, and how many pairs of characters it began with."""
        layout = self.layout
        queries, keys = PATTERNS[pattern].pairs(layout)
        inside = (queries >= 0) & (queries < layout.size)
        queries, keys = queries[inside], keys[inside]
        if PATTERNS[pattern].is_boundary:
            lengths = (layout.lasts - layout.firsts + 1)[self.word_of(queries)]
            wanted = lengths >= self.shortest_word
            return (*self._tokens(queries[wanted], keys[wanted], (-1, -1)), int(wanted.sum()))
        return (*self._tokens(queries, keys, self.special_keys), len(queries))

    def character_pairs(self, offset: int) -> tuple[Ints, Ints]:
        return self._tokens(self.layout.characters, self.layout.characters + offset, (-1, -1))

    def _tokens(self, queries: Ints, keys: Ints, beyond: tuple[int, int]) -> tuple[Ints, Ints]:
        tokens = np.concatenate([beyond[:1], self.piece.of_character, beyond[1:]])
        query_tokens, key_tokens = tokens[queries + 1], tokens.take(keys + 1, mode="clip")
        counted = (key_tokens >= 0) & ((query_tokens != key_tokens) | (queries == keys))
        return query_tokens[counted], key_tokens[counted]

    def others(self, pattern: str) -> NDArray[np.bool_]:
        """[tokens, tokens]: the pairs of ordinary tokens that do not satisfy the pattern."""
        others = np.zeros((self.tokens, self.tokens), dtype=bool)
        others[self.content, self.content] = True
        others[self.token_pairs(pattern)[:2]] = False
        return others

    def distances(self) -> Ints:
        """[tokens, tokens]: the key's signed offset from the query."""
        places = np.arange(self.tokens)
        return places[None] - places[:, None]


def windows(sentence: Sentence, aligner: Aligner, protocol: Protocol) -> list[Window]:
    published = protocol == "published"
    tokens = (aligner.own_tokens if published else aligner.tokens)(sentence.text)
    lengths = np.array([len(word) for word in sentence.words])
    ends = lengths.cumsum()
    result = []
    for piece in aligner.pieces(tokens):
        layout = Layout(
            len(piece.of_character), ends - lengths - piece.start, ends - 1 - piece.start
        )
        content = slice(len(aligner.prefix), len(piece.ids) - len(aligner.suffix))
        specials = (0 if aligner.has_cls else -1, content.stop if aligner.has_sep else -1)
        result.append(Window(piece, layout, content, specials, PUBLISHED_WORD_LENGTH * published))
    return result


def matching_weights(corpus: Iterable[Window], limit: int) -> dict[str, NDArray[np.float64]]:
    """For each boundary pattern, the weight of another pair at each signed offset.

    The weights give the other pairs, over the corpus, the pattern's own histogram of offsets.
    They are indexed by the offset itself, so the negative ones count from the end.
    """
    size = 2 * limit
    own, others = np.zeros((2, len(BOUNDARY_PATTERNS), size))
    for window in corpus:
        distances = window.distances() % size
        for row, pattern in enumerate(BOUNDARY_PATTERNS):
            own[row] += np.bincount(distances[window.token_pairs(pattern)[:2]], minlength=size)
            others[row] += np.bincount(distances[window.others(pattern)], minlength=size)
    return dict(zip(BOUNDARY_PATTERNS, own / np.where(others > 0, others, np.inf), strict=True))


def build_masks(window: Window, matching: dict[str, NDArray[np.float64]], causal: bool) -> Mask:
    """[statistics, tokens, tokens], in the order of `STATISTICS`."""
    masks = np.zeros((len(STATISTICS), window.tokens, window.tokens), dtype=np.float32)
    named = dict(zip(STATISTICS, masks, strict=True))
    for pattern in PATTERNS:
        np.add.at(named[pattern], window.token_pairs(pattern)[:2], 1)
    distances = window.distances()
    for pattern in BOUNDARY_PATTERNS:
        named[matched_name(pattern)][:] = matching[pattern][distances] * window.others(pattern)

    tokens, words = window.piece.of_character, window.word_of(window.layout.characters)
    word_offsets = words[None] - words[:, None]
    visible = (tokens[None] != tokens[:, None]) | np.eye(len(tokens), dtype=bool)
    if causal:
        visible &= tokens[None] <= tokens[:, None]
    for offset in OFFSETS:
        np.add.at(named[offset_name("character", offset)], window.character_pairs(offset), 1)
        queries, keys = np.nonzero(visible & (word_offsets == offset))
        shares = 1 / np.bincount(queries)[queries]  # Equation 9: the mean over the word
        np.add.at(named[offset_name("word", offset)], (tokens[queries], tokens[keys]), shares)
    if causal:
        masks *= distances <= 0
    return masks
