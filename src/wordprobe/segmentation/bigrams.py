"""How strongly two neighbouring characters co-occur in raw text."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from wordprobe.arrays import Floats

ADDED_TO_BIGRAM = 0.5
ADDED_TO_CHARACTER = 1


class Bigrams:
    def __init__(self, texts: Iterable[str], limit: int | None = None) -> None:
        """Count `texts`, up to the one with which `limit` characters are reached."""
        self._characters: Counter[str] = Counter()
        self._pairs: Counter[tuple[str, str]] = Counter()
        self.size = 0
        for text in texts:
            self._characters.update(text)
            self._pairs.update(pairwise(text))
            self.size += len(text)
            if limit and self.size >= limit:
                break

    def mutual_information(self, text: str) -> Floats:
        """For each gap of `text`, that of the characters on its two sides: pointwise, in bits."""
        alone = np.array([self._characters[character] for character in text]) + ADDED_TO_CHARACTER
        together = np.array([self._pairs[pair] for pair in pairwise(text)]) + ADDED_TO_BIGRAM
        return np.log2(together * max(self.size, 1) / (alone[:-1] * alone[1:]))
