"""How strongly two neighbouring characters co-occur in raw text."""

from collections import Counter
from collections.abc import Iterable
from itertools import compress, pairwise

import numpy as np

from wordprobe.arrays import Floats
from wordprobe.corpora.pools import identity
from wordprobe.corpora.records import Sentence
from wordprobe.segmentation.punctuation import open_gaps

ADDED_TO_BIGRAM = 0.5
ADDED_TO_CHARACTER = 1
MIN_SHARE_SEEN = 0.1  # below it, the raw text is too short, or of another language or script
UNLIKE_TEXT = f"the raw text has under {MIN_SHARE_SEEN:.0%} of the test sentences' bigrams"


class Bigrams:
    def __init__(self, texts: Iterable[str]) -> None:
        """A text that is repeated counts once, since its copies tell nothing more."""
        self._characters: Counter[str] = Counter()
        self._pairs: Counter[tuple[str, str]] = Counter()
        self.size = 0
        for text in dict.fromkeys(texts):
            self._characters.update(text)
            self._pairs.update(pairwise(text))
            self.size += len(text)

    @classmethod
    def apart_from(cls, test: Iterable[Sentence], texts: Iterable[str]) -> "Bigrams":
        """Counted on those of `texts` that are not test sentences."""
        held_out = {identity(sentence.text) for sentence in test}
        return cls(text for text in texts if identity(text) not in held_out)

    def share_seen(self, sentences: Iterable[Sentence]) -> float:
        """Of the bigrams in `sentences`, without those at punctuation."""
        seen = [
            pair in self._pairs
            for sentence in sentences
            for pair in compress(pairwise(sentence.text), open_gaps(sentence.text))
        ]
        return sum(seen) / max(len(seen), 1)

    def mutual_information(self, text: str) -> Floats:
        """For each gap of `text`, that of the characters on its two sides: pointwise, in bits."""
        alone = np.array([self._characters[character] for character in text]) + ADDED_TO_CHARACTER
        together = np.array([self._pairs[pair] for pair in pairwise(text)]) + ADDED_TO_BIGRAM
        return np.log2(together * max(self.size, 1) / (alone[:-1] * alone[1:]))
