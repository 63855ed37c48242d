"""The attention weights that each statistic averages, found for many windows at once."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from wordprobe.analyses.attention.patterns import BOUNDARY_PATTERNS, OFFSETS, PATTERNS, offset_name
from wordprobe.analyses.attention.settings import Protocol
from wordprobe.analyses.attention.windows import Windows, ranges
from wordprobe.storage import Floats, Ints

PUBLISHED_WORD_LENGTH = 3


class Pairs(NamedTuple):
    """Pairs of tokens, in the order of their windows. One may come several times."""

    windows: Ints
    queries: Ints
    keys: Ints
    shares: Floats | None = None  # of each in the mean, if they differ

    def numbers(self, among: Windows) -> Ints:
        rows = among.first_pairs[self.windows] + self.queries * among.sizes[self.windows]
        return rows + self.keys


class PairFinder:
    def __init__(self, windows: Windows, protocol: Protocol, causal: bool) -> None:
        self._windows, self._causal = windows, causal
        self._shortest_word = PUBLISHED_WORD_LENGTH if protocol == "published" else 0

    def of_pattern(self, name: str) -> tuple[Pairs, int]:
        """Also how many pairs of characters it has, with those that cannot be counted."""
        windows, layout, pattern = self._windows, self._windows.layout, PATTERNS[name]
        queries, keys = pattern.pairs(layout)
        (owners, at_query), (key_owners, at_key) = windows.locate(queries), windows.locate(keys)
        query_tokens = windows.tokens_at(owners, at_query, special=False)
        key_tokens = windows.tokens_at(owners, at_key, special=not pattern.is_boundary)
        wanted = (owners == key_owners) & (query_tokens >= 0)
        if pattern.is_boundary:
            word_lengths = (layout.lasts - layout.firsts + 1)[layout.lasts.searchsorted(queries)]
            wanted &= word_lengths >= self._shortest_word
        visible = (key_tokens >= 0) & self._can_see(query_tokens, key_tokens, queries == keys)
        counted = wanted & visible
        return Pairs(owners[counted], query_tokens[counted], key_tokens[counted]), int(wanted.sum())

    def of_offsets(self) -> Iterator[tuple[str, Pairs]]:
        """Figure 2: from each character to the character, and to the word, at each offset."""
        layout, owners = self._windows.layout, self._windows.owners
        everyone = np.arange(len(owners))
        words = layout.lasts.searchsorted(layout.characters)
        edges = words.searchsorted(np.arange(len(layout.lasts) + 1))
        for offset in OFFSETS:
            queries = everyone[max(-offset, 0) : max(len(owners) - offset, 0)]
            _, pairs = self._between(queries, queries + offset)
            yield offset_name("character", offset), pairs
            starts, ends = (edges.take(words + offset + end, mode="clip") for end in (0, 1))
            queries, pairs = self._between(
                np.repeat(everyone, ends - starts), ranges(starts, ends - starts)
            )
            shares = 1 / np.bincount(queries)[queries]  # Equation 9: the mean over the word
            yield offset_name("word", offset), pairs._replace(shares=shares)

    def _between(self, queries: Ints, keys: Ints) -> tuple[Ints, Pairs]:
        """Of pairs of characters, the queries that can be counted, and their pairs of tokens."""
        tokens, owners = self._windows.tokens, self._windows.owners
        windows, query_tokens, key_tokens = owners[queries], tokens[queries], tokens[keys]
        visible = self._can_see(query_tokens, key_tokens, queries == keys)
        counted = np.flatnonzero(visible & (windows == owners[keys]))
        return queries[counted], Pairs(windows[counted], query_tokens[counted], key_tokens[counted])

    def _can_see(self, queries: Ints, keys: Ints, same_character: Ints) -> Ints:
        """Two characters in one token do not attend to each other."""
        return same_character | (keys < queries if self._causal else keys != queries)


def matching_weights(corpus: Iterable[Windows], protocol: Protocol, limit: int) -> Floats:
    """[boundary patterns, signed offsets]: the weight of a pair that does not satisfy the pattern.

    The weights give those other pairs, over the corpus, the pattern's own histogram of offsets.
    They are indexed by the offset itself, so the negative ones count from the end.
    """
    size = 2 * limit
    distances = np.minimum(np.arange(size), size - np.arange(size))
    matches, others = np.zeros((2, len(BOUNDARY_PATTERNS), size))
    for windows in corpus:
        lengths, counts = np.unique(windows.sizes - sum(windows.margins), return_counts=True)
        others += counts @ (lengths[:, None] - distances).clip(min=0)
        finder = PairFinder(windows, protocol, causal=False)
        for row, pattern in enumerate(BOUNDARY_PATTERNS):
            pairs, _ = finder.of_pattern(pattern)
            offsets = (pairs.keys - pairs.queries) % size
            _, distinct = np.unique(pairs.numbers(windows), return_index=True)
            matches[row] += np.bincount(offsets, minlength=size)
            others[row] -= np.bincount(offsets[distinct], minlength=size)
    return matches / np.where(others > 0, others, np.inf)
