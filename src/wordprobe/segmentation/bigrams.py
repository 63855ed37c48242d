"""How strongly two neighbouring characters co-occur in raw text."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from wordprobe.arrays import Floats
from wordprobe.corpora.pools import identity
from wordprobe.corpora.records import Sentence

ADDED_TO_BIGRAM = 0.5
ADDED_TO_CHARACTER = 1


class Bigrams:
    def __init__(self, texts: Iterable[str]) -> None:
        self._characters: Counter[str] = Counter()
        self._pairs: Counter[tuple[str, str]] = Counter()
        self.size = 0
        for text in texts:
            self._characters.update(text)
            self._pairs.update(pairwise(text))
            self.size += len(text)

    @classmethod
    def apart_from(cls, test: Iterable[Sentence], texts: Iterable[str]) -> "Bigrams":
        """Counted on those of `texts` that are not test sentences."""
        held_out = {identity(sentence.text) for sentence in test}
        return cls(text for text in texts if identity(text) not in held_out)

    def mutual_information(self, text: str) -> Floats:
        """For each gap of `text`, that of the characters on its two sides: pointwise, in bits."""
        alone = np.array([self._characters[character] for character in text]) + ADDED_TO_CHARACTER
        together = np.array([self._pairs[pair] for pair in pairwise(text)]) + ADDED_TO_BIGRAM
        return np.log2(together * max(self.size, 1) / (alone[:-1] * alone[1:]))
