"""The attention weights that each statistic averages, and their sums, for many inputs at once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from wordprobe.keys import Protocol
from wordprobe.models.alignment import Aligner, Piece
from wordprobe.scores.patterns import (
    BOUNDARY_PATTERNS,
    OFFSETS,
    PATTERNS,
    Layout,
    matched_name,
    offset_name,
)
from wordprobe.storage import Floats, Ints

# Each window's places begin this far after those of the one before, so a place tells its window.
STRIDE_BITS = 32
PUBLISHED_WORD_LENGTH = 3
STATISTICS = [
    *PATTERNS,
    *map(matched_name, BOUNDARY_PATTERNS),
    *(offset_name(unit, offset) for unit in ("word", "character") for offset in OFFSETS),
]


class Window(NamedTuple):
    """One input to the model, and the lengths of all the words of its sentence."""

    piece: Piece
    word_lengths: list[int]


@dataclass(frozen=True, slots=True)
class SentenceWindows:
    """A sentence, in several windows if it is too long for one."""

    windows: list[Window]

    def __len__(self) -> int:
        return sum(self.windows[0].word_lengths)


class Windows:
    """Their attention weights are numbered in one row: by window, then query, then key."""

    def __init__(self, windows: Sequence[Window], aligner: Aligner) -> None:
        pieces = [window.piece for window in windows]
        self.count = len(windows)
        self.margins = len(aligner.prefix), len(aligner.suffix)  # the special tokens
        self.sizes = np.array([len(piece.ids) for piece in pieces])
        self.first_pairs = starts_of(self.sizes**2)
        self._has_cls, self._has_sep = aligner.has_cls, aligner.has_sep
        self._lengths = np.array([len(piece.of_character) for piece in pieces])
        self._first_characters = starts_of(self._lengths)
        # For each character of all the windows:
        self.tokens = np.concatenate([piece.of_character for piece in pieces])
        self.owners = np.repeat(np.arange(self.count), self._lengths)
        self.layout = self._lay_out(windows)

    def locate(self, places: Ints) -> tuple[Ints, Ints]:
        """Each place's window, and its position among that window's characters."""
        windows = (places + (1 << STRIDE_BITS - 1)) >> STRIDE_BITS
        return windows, places - (windows << STRIDE_BITS)

    def tokens_at(self, windows: Ints, positions: Ints, special: bool) -> Ints:
        """-1 outside a window's text, unless `special` lets [CLS] and [SEP] stand there."""
        tokens = np.append(self.tokens, -1).take(
            self._first_characters[windows] + positions, mode="clip"
        )
        cls = 0 if special and self._has_cls else -1
        sep = self.sizes[windows] - self.margins[1] if special and self._has_sep else -1
        return np.where(
            positions < 0, cls, np.where(positions >= self._lengths[windows], sep, tokens)
        )

    def _lay_out(self, windows: Sequence[Window]) -> Layout:
        """A word that lies outside its window's piece has places outside it."""
        origins = np.arange(self.count) << STRIDE_BITS
        counts = np.array([len(window.word_lengths) for window in windows])
        lengths = np.fromiter(chain.from_iterable(w.word_lengths for w in windows), np.int64)
        firsts = starts_of(lengths)
        shifts = origins - firsts[starts_of(counts)] - [window.piece.start for window in windows]
        firsts += np.repeat(shifts, counts)
        return Layout(
            characters=ranges(origins, self._lengths),
            before=(origins - 1)[self.owners],
            after=(origins + self._lengths)[self.owners],
            firsts=firsts,
            lasts=firsts + lengths - 1,
        )


def starts_of(lengths: Ints) -> Ints:
    return lengths.cumsum() - lengths


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """`lengths[i]` numbers from each `starts[i]` up, joined."""
    return np.repeat(starts - starts_of(lengths), lengths) + np.arange(lengths.sum())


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


def matching_weights(
    corpus: Iterable[Windows], protocol: Protocol, limit: int, causal: bool
) -> Floats:
    """[boundary patterns, strata, signed offsets]: the weight of a pair that is not the pattern's.

    The weights give those other pairs, over the corpus, the pattern's own histogram. They are
    indexed by the offset itself, so the negative ones count from the end. A decoder's query has
    the fewer keys the earlier it stands, so there its place is a stratum.
    """
    size = 2 * limit
    distances = np.minimum(np.arange(size), size - np.arange(size))
    matches, others = np.zeros((2, len(BOUNDARY_PATTERNS), limit if causal else 1, size))
    for windows in corpus:
        lengths, counts = np.unique(windows.sizes - sum(windows.margins), return_counts=True)
        if causal:
            places = np.arange(limit)[:, None] - windows.margins[0]  # among the ordinary tokens
            others += ((places < lengths) @ counts)[:, None] * (distances <= places)
        else:
            others += counts @ (lengths[:, None] - distances).clip(min=0)
        finder = PairFinder(windows, protocol, causal)
        for row, pattern in enumerate(BOUNDARY_PATTERNS):
            pairs, _ = finder.of_pattern(pattern)
            strata, offsets = pairs.queries * causal, (pairs.keys - pairs.queries) % size
            _, distinct = np.unique(pairs.numbers(windows), return_index=True)
            np.add.at(matches[row], (strata, offsets), 1)
            np.add.at(others[row], (strata[distinct], offsets[distinct]), -1)
    for place in range(matches.shape[1] - 1, 0, -1):  # far in, a place may have no other pair
        matches[:, place - 1] += matches[:, place] * (others[:, place] == 0)
    return matches / np.where(others > 0, others, np.inf)


class Bags(NamedTuple):
    """What `embedding_bag` adds up: a bag for each statistic in each window."""

    names: list[str]
    numbers: Ints
    starts: Ints
    shares: Floats

    @classmethod
    def of(cls, statistics: dict[str, Pairs], windows: Windows) -> "Bags":
        parts = statistics.values()
        sizes = [np.bincount(pairs.windows, minlength=windows.count) for pairs in parts]
        shares = [np.ones(len(p.keys)) if p.shares is None else p.shares for p in parts]
        return cls(
            list(statistics),
            np.concatenate([pairs.numbers(windows) for pairs in parts]),
            starts_of(np.concatenate(sizes)),
            np.concatenate(shares, dtype=np.float32),
        )


def window_sums(
    weights: Sequence[Tensor],
    windows: Windows,
    plain: Bags,
    boundary: Bags,
    matching: Floats,
    *,
    renormalise: bool,
    causal: bool,
) -> Tensor:
    """[windows, statistics, heads + 2], from each window's [layers, heads, tokens, tokens].

    After the heads come one that spreads its weight evenly, and the count of the pairs.
    `renormalise` makes a query's weights on ordinary tokens sum to one, for the boundary patterns.
    """
    device = weights[0].device

    def moved(array: Any) -> Tensor:
        return torch.from_numpy(array).to(device)

    def add(numbers: Tensor, starts: Tensor, shares: Tensor | None = None) -> Tensor:
        return embedding_bag(numbers, table, starts, mode="sum", per_sample_weights=shares)

    def add_bags(bags: Bags) -> dict[str, Tensor]:
        sums = add(moved(bags.numbers), moved(bags.starts), moved(bags.shares))
        return dict(zip(bags.names, sums.split(windows.count), strict=True))

    sizes, first_pairs = moved(windows.sizes), moved(windows.first_pairs)
    pair = torch.arange(int((windows.sizes**2).sum()), device=device)
    row_sizes = sizes.repeat_interleave(sizes)  # a row is one query's weights
    row, size = torch.repeat_interleave(row_sizes), row_sizes.repeat_interleave(row_sizes)
    first_in_row = row_sizes.cumsum(0) - row_sizes
    key = pair - first_in_row[row]
    query = row - (sizes.cumsum(0) - sizes).repeat_interleave(sizes**2)
    visible = key <= query if causal else key >= 0
    even = visible / (query + 1 if causal else size)
    heads = torch.cat([window.flatten(0, 1).flatten(1).T for window in weights])
    table = torch.column_stack([heads, even, torch.ones_like(even)])
    del heads
    sums = add_bags(plain)

    before, after = windows.margins
    inner = visible & (key.minimum(query) >= before) & (key.maximum(query) < size - after)
    if renormalise:
        table *= inner[:, None]
        on_characters = add(pair, first_in_row).clamp(min=torch.finfo(table.dtype).tiny)
        on_characters[:, -1] = 1
        table /= on_characters[row]
    sums |= add_bags(boundary)
    own_pairs = np.split(boundary.numbers, boundary.starts[windows.count :: windows.count])
    for name, by_offset, own in zip(boundary.names, matching, own_pairs, strict=True):
        shares = moved(by_offset.astype(np.float32))[query * causal, key - query] * inner
        sums[matched_name(name)] = add(pair, first_pairs, shares.index_fill_(0, moved(own), 0))
    return torch.stack([sums[name] for name in STATISTICS], 1).cpu()
