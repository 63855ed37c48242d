"""Sentences as the model reads them, and many of its inputs laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from wordprobe.analyses.attention.patterns import Layout
from wordprobe.models.alignment import Aligner, Piece
from wordprobe.storage import Ints

# Each window's places begin this far after those of the one before, so a place tells its window.
STRIDE_BITS = 32


class Window(NamedTuple):
    """One input to the model, and the lengths of all the words of its sentence."""

    piece: Piece
    word_lengths: list[int]


@dataclass(frozen=True, slots=True)
class Reading:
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
