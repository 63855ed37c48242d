"""Whether a sentence has been seen: the one rule for train, dev, tasks and repeats within test.

A sentence is seen if two thirds of it are covered by long runs of letters that the other text has
too. That finds it inside a passage, and with a number or a word changed. Only letters count, in
any width or case. A sentence that is shorter than a run must occur whole.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordprobe.storage import Ints

# A run is long if chance cannot explain it: about 8 Chinese characters, or 15 Thai letters.
RUN_BITS = 72
SEEN_SHARE = 2 / 3
LEAST_ENTROPY = 3.0  # in bits a letter; a text of a few letters is no language
HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
NOT_LETTERS = re.compile(r"[\W\d_]+")
Hashes = NDArray[np.uint64]


def seen_in(others: Iterable[str], texts: Sequence[str]) -> list[bool]:
    """For each of `texts`, whether it has been seen in `others`."""
    return (_sources(list(others), texts, among_themselves=False) >= 0).tolist()


def originals(texts: Sequence[str]) -> list[int]:
    """For each text, the index of the first one that it is a copy of, which may be itself."""
    found = _sources(texts, texts, among_themselves=True).tolist()
    for index, source in enumerate(found):
        found[index] = index if source < 0 else found[source]
    return found


def count_different(texts: Iterable[str]) -> int:
    """How many of the texts are no copy of an earlier one."""
    return len(set(originals(list(texts))))


class _Letters:
    """The letters of some texts in one row, with a zero after each text."""

    def __init__(self, texts: Sequence[str]) -> None:
        folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
        # A text without any letter can only be compared as it is.
        letters = [NOT_LETTERS.sub("", text) or "".join(text.split()) for text in folded]
        self.lengths = np.array([len(text) for text in letters], dtype=np.int64)
        self.ends = (self.lengths + 1).cumsum()
        self.starts = self.ends - self.lengths - 1
        self.codes = np.frombuffer("\0".join([*letters, ""]).encode("utf-32-le"), np.uint32)

    def owners(self, places: Ints) -> Ints:
        """The index of the text at each place."""
        return self.ends.searchsorted(places, side="right")

    def run_length(self) -> int:
        """How many letters hold `RUN_BITS`, going by their frequencies here."""
        counts = np.bincount(self.codes)[1:]
        shares = counts[counts > 0] / counts.sum()
        return ceil(RUN_BITS / max(-(shares * np.log2(shares)).sum(), LEAST_ENTROPY))

    def longer_runs(self, hashes: Hashes, length: int) -> Hashes:
        """From a hash of the run at each place, those of the runs of `length`, one letter more."""
        letters = self.codes[length - 1 :]
        return hashes[: len(letters)] * HASH_FACTOR + letters


def _sources(others: Sequence[str], texts: Sequence[str], among_themselves: bool) -> Ints:
    """For each text that is seen, the first of `others` to share a run with it; else -1."""
    ours = _Letters(texts)
    theirs = ours if among_themselves else _Letters(others)
    longest = ours.run_length()
    run_lengths = ours.lengths.clip(max=longest)
    is_covered = np.zeros(len(ours.codes), dtype=bool)
    sources = np.full(len(texts), len(others))
    our_runs, their_runs = (np.ones(len(side.codes), np.uint64) for side in (ours, theirs))
    for length in range(1, longest + 1):
        our_runs = ours.longer_runs(our_runs, length)
        their_runs = our_runs if among_themselves else theirs.longer_runs(their_runs, length)
        places = _run_starts(ours, np.flatnonzero(run_lengths == length), length)
        if not len(places):
            continue
        firsts = _first_places(our_runs[places], their_runs)
        owners, givers = ours.owners(places), theirs.owners(firsts)
        is_shared = (firsts >= 0) & (givers < owners if among_themselves else True)
        for offset in range(length):
            is_covered[places[is_shared] + offset] = True
        np.minimum.at(sources, owners[is_shared], givers[is_shared])
    covered = np.bincount(ours.owners(np.flatnonzero(is_covered)), minlength=len(texts))
    return np.where((covered > 0) & (covered >= SEEN_SHARE * ours.lengths), sources, -1)


def _run_starts(letters: _Letters, chosen: Ints, length: int) -> Ints:
    """Every place in the `chosen` texts at which a run of `length` letters starts."""
    counts = letters.lengths[chosen] - length + 1
    steps = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(letters.starts[chosen], counts) + steps


def _first_places(wanted: Hashes, among: Hashes) -> Ints:
    """Where each of `wanted` first stands in `among`, or -1. Hash tables keep the time linear."""
    candidates = np.flatnonzero(pc.is_in(among, pa.array(wanted)))
    found = pc.index_in(wanted, pa.array(among[candidates])).fill_null(-1).to_numpy()
    return np.append(candidates, -1)[found]
