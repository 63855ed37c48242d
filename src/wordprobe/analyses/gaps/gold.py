"""The gaps of a set of sentences, and how well a classifier's logits cut them."""

import math
from collections.abc import Sequence

import numpy as np

from wordprobe.corpora.records import Sentence
from wordprobe.scores.words import F1Counts, Gold, Words
from wordprobe.storage import Floats


class GoldGaps:
    """A gap lies between two characters of one sentence."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self.gold = gold = Gold(sentences)
        self.characters = len(gold.tags)
        self.after = np.setdiff1d(np.arange(self.characters), gold.starts)  # each gap's character
        self.cuts = np.isin(self.after, gold.words.starts)
        self.sentence = np.repeat(np.arange(len(sentences)), gold.lengths - 1)

    def counts(self, logits: Floats) -> F1Counts:
        starts = np.sort(np.concatenate([self.gold.starts, self.after[logits > 0]]))
        words = Words(starts, np.append(starts[1:], self.characters))
        return F1Counts.of(self.gold.ratios(words)["f1"])

    def bits(self, logits: Floats) -> Floats:
        """The cross-entropy of each sentence's gaps."""
        nats = np.logaddexp(0, np.where(self.cuts, -logits, logits))
        return np.bincount(self.sentence, nats, len(self.gold.starts)) / math.log(2)

    def mean_bits(self, logits: Floats) -> float:
        return float(self.bits(logits).sum() / len(self.cuts))
