"""Markers: characters that change how the rest of their line is cut, as a list's heading does.

N-grams cannot see one from afar. Even untrained attention can, since it averages over the line.
So the n-gram baseline is told which markers stand on each side of a gap, and how far away.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from wordprobe.scores.gaps import GoldGaps
from wordprobe.scores.ngrams import CODE_POINTS, windows
from wordprobe.storage import Floats, Ints

LEAST_Z = 4.5  # which none of several thousand characters should reach by chance
MOST_PER_SIDE = 8


class Markers(NamedTuple):
    """By their code points. Ordinary text has none."""

    earlier: tuple[int, ...] = ()  # that matter if they come before a gap
    later: tuple[int, ...] = ()

    @classmethod
    def find(cls, train: GoldGaps, ngram_logits: Floats) -> "Markers":
        """The characters after or before which plain n-grams keep erring in one direction."""
        errors = train.cuts - expit(ngram_logits)
        by_row = np.zeros(train.characters)  # of the gap before each character
        by_row[train.after] = errors - errors.mean()
        below = np.concatenate([[0], by_row.cumsum()])
        sentence, code, first, last = _occurrences(train)
        start = train.gold.starts[sentence]
        end = start + train.gold.lengths[sentence]
        return cls(
            earlier=_consistent(code, below[end] - below[first + 1]),
            later=_consistent(code, below[last + 1] - below[start]),
        )

    def columns(self, gaps: GoldGaps) -> Iterator[Ints]:
        """For each marker: whether it stands on its side of each gap, and at what distance."""
        if self == NO_MARKERS:
            return
        sentence, code, first, last = _occurrences(gaps)

        def row_of(marker: int, rows: Ints, if_absent: int) -> Ints:
            found = np.full(len(gaps.gold.lengths), if_absent)
            found[sentence[code == marker]] = rows[code == marker]
            return found[gaps.sentence]

        distances = [gaps.after - row_of(marker, first, gaps.characters) for marker in self.earlier]
        distances += [row_of(marker, last, -1) + 1 - gaps.after for marker in self.later]
        for distance in distances:
            yield from (distance.clip(0, 1), distance.clip(0))


NO_MARKERS = Markers()


def _occurrences(gaps: GoldGaps) -> tuple[Ints, Ints, Ints, Ints]:
    """For each distinct character of each sentence: the two, and its first and its last row."""
    lengths = gaps.gold.lengths
    keys = np.repeat(np.arange(len(lengths)), lengths) * CODE_POINTS + windows(gaps.gold, 0)[:, 0]
    distinct, first = np.unique(keys, return_index=True)
    last = len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]
    return distinct // CODE_POINTS, distinct % CODE_POINTS, first, last


def _consistent(code: Ints, error: Floats) -> tuple[int, ...]:
    """The codes whose errors, one for each sentence that has them, are furthest from zero."""
    codes, index = np.unique(code, return_inverse=True)
    z = np.abs(np.bincount(index, error)) / np.sqrt(np.bincount(index, error**2) + 1e-12)
    strongest = np.argsort(-z, kind="stable")[:MOST_PER_SIDE]
    return tuple(codes[strongest[z[strongest] > LEAST_Z]].tolist())
