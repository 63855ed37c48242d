"""Words to B, M, E and S tags, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from wordprobe.arrays import Ints
from wordprobe.corpora.records import Sentence

Decoding = Literal["boundary", "strict"]
TAGS = "BMES"
B, M, E, S = range(4)


@dataclass(frozen=True)
class Words:
    """Words as ranges of characters, which are numbered through the whole corpus."""

    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, sentences: Sequence[Sentence]) -> "Words":
        lengths = np.fromiter(map(len, chain.from_iterable(s.words for s in sentences)), np.int64)
        ends = lengths.cumsum()
        return cls(ends - lengths, ends)

    def tags(self) -> Ints:
        tags = np.full(self.ends[-1], M)
        tags[self.starts] = B
        tags[self.ends - 1] = E
        tags[self.starts[self.ends - self.starts == 1]] = S
        return tags

    def among(self, other: "Words") -> NDArray[np.bool_]:
        end_from = np.zeros(self.ends.max(initial=0), dtype=np.int64)
        reached = other.starts < len(end_from)
        end_from[other.starts[reached]] = other.ends[reached]
        return end_from[self.starts] == self.ends


def decode(tags: Ints, sentence_starts: Ints, decoding: Decoding) -> Words:
    """The words that `tags` mark.

    `boundary` cuts before B or S and after E or S. `strict` keeps only S and B M... E.
    """
    cuts = (tags == B) | (tags == S)
    cuts[1:] |= (tags[:-1] == E) | (tags[:-1] == S)
    cuts[sentence_starts] = True
    starts = np.flatnonzero(cuts)
    ends = np.append(starts[1:], len(tags))
    if decoding == "boundary":
        return Words(starts, ends)
    well_formed = (tags[starts] == S) | ((tags[starts] == B) & (tags[ends - 1] == E))
    return Words(starts[well_formed], ends[well_formed])
