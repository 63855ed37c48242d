"""Each statistic as a mask over one input's attention weights.

A statistic is a weighted mean of attention weights. Its mask holds the weights of that mean, so
one matrix product gives every statistic for every head.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from wordprobe.analyses.attention.patterns import (
    BOUNDARY_PATTERNS,
    OFFSETS,
    PATTERNS,
    matched_name,
    offset_name,
)
from wordprobe.analyses.attention.windows import Window
from wordprobe.arrays import Floats

Mask = NDArray[np.float32]
STATISTICS = [
    *PATTERNS,
    *map(matched_name, BOUNDARY_PATTERNS),
    *(offset_name(unit, offset) for unit in ("word", "character") for offset in OFFSETS),
]


def matching_weights(corpus: Iterable[Window], limit: int) -> dict[str, Floats]:
    """For each boundary pattern, the weight of another pair at each signed offset.

    The weights give the other pairs, over the corpus, the pattern's own histogram of offsets.
    They are indexed by the offset itself, so the negative ones count from the end.
    """
    size = 2 * limit
    matches, others = np.zeros((2, len(BOUNDARY_PATTERNS), size))
    for window in corpus:
        distances = window.distances() % size
        for row, pattern in enumerate(BOUNDARY_PATTERNS):
            matches[row] += np.bincount(distances[window.pairs(pattern).tokens], minlength=size)
            others[row] += np.bincount(distances[window.others(pattern)], minlength=size)
    weights = matches / np.where(others > 0, others, np.inf)
    return dict(zip(BOUNDARY_PATTERNS, weights, strict=True))


def build_masks(window: Window, matching: dict[str, Floats], causal: bool) -> Mask:
    """[statistics, tokens, tokens], in the order of `STATISTICS`."""
    masks = np.zeros((len(STATISTICS), window.tokens, window.tokens), dtype=np.float32)
    named = dict(zip(STATISTICS, masks, strict=True))
    for pattern in PATTERNS:
        np.add.at(named[pattern], window.pairs(pattern).tokens, 1)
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
