"""The gaps between characters: which are cut, and what a probe reads at one."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wordprobe.corpora.records import Sentence
from wordprobe.scores.words import Gold, Words
from wordprobe.storage import Floats, Ints

Flags = NDArray[np.bool_]
FARTHEST = 4  # a gap that is further from its unit's end counts as this far
UNIT_PLACES = 2 * FARTHEST


class GoldGaps:
    """A gap lies between two characters of one sentence."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self.gold = gold = Gold(sentences)
        self.characters = len(gold.tags)
        self.after = np.delete(np.arange(self.characters), gold.starts)  # each gap's character
        self.cuts = np.isin(self.after, gold.words.starts)
        self.sentence = np.repeat(np.arange(len(sentences)), gold.lengths - 1)

    def words(self, cuts: Flags) -> Words:
        starts = np.sort(np.concatenate([self.gold.starts, self.after[cuts]]))
        return Words(starts, np.append(starts[1:], self.characters))

    def per_sentence(self, values: Floats | Flags) -> Floats:
        return np.bincount(self.sentence, values, len(self.gold.starts)).astype(float)

    def count(self, chosen: Flags) -> list[int]:
        return self.per_sentence(chosen).astype(int).tolist()

    def bits(self, logits: Floats) -> Floats:
        """The cross-entropy at each gap."""
        return gap_bits(self.cuts, logits)

    def pairs(self) -> Ints:
        """A number for the two characters at each gap."""
        text = "".join(sentence.text for sentence in self.gold.sentences)
        points = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.int64)
        return points[self.after - 1] << 32 | points[self.after]


def gap_bits(cuts: Flags, logits: Floats) -> Floats:
    return np.logaddexp(0, np.where(cuts, -logits, logits)) / np.log(2)


def side_rows(lengths: Ints, sides: int) -> Ints:
    """[gaps, sides]: the character before each gap and those after it, or the sentence's last."""
    ends = lengths.cumsum()
    before = np.delete(np.arange(ends[-1]), ends - 1)
    return np.minimum(before[:, None] + np.arange(sides), np.repeat(ends - 1, lengths - 1)[:, None])


def unit_places(starts_unit: Flags) -> Flags:
    """For the gap before each character, its distance from each end of the unit, as one-hots."""
    starts, places = np.flatnonzero(starts_unit), np.arange(len(starts_unit))
    unit = starts_unit.cumsum() - 1
    distances = (places - starts[unit], np.append(starts[1:], len(places))[unit] - places)
    return np.hstack(
        [d.clip(max=FARTHEST)[:, None] == np.arange(1, FARTHEST + 1) for d in distances]
    )
