"""Rises within a word against those across a boundary, among pairs that co-occur alike."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wordprobe.scores.intervals import ratio_replicates
from wordprobe.storage import Floats, Ints

BINS = 10


@dataclass(frozen=True)
class Pairs:
    """Each a masked character and one neighbour. Means come as replicates by window."""

    rises: Floats  # [pairs, windows]
    side: Ints
    information: Floats  # the bigram's pointwise mutual information
    sentence: Ints
    sentences: int
    seed: int  # of the draws

    def mean(self, chosen: NDArray[np.bool_]) -> Floats:
        means, _ = self._by_group(chosen.astype(np.int64), 2)
        return means[:, 1]

    def excess(self, within: NDArray[np.bool_]) -> Floats:
        """The difference in each side's decile of information, weighted by n₁n₂ / (n₁ + n₂)."""
        means, sizes = self._by_group(2 * self._strata() + within, 4 * BINS)
        inside, outside = sizes[:, 1::2], sizes[:, 0::2]
        weights = inside * outside / _nonzero(inside + outside)
        weighted = np.nansum(weights * (means[:, 1::2] - means[:, 0::2]), 1)
        return weighted / _nonzero(np.nansum(weights, 1))

    def weight(self, within: NDArray[np.bool_]) -> float:
        """The sum of the weights in `excess`."""
        counts = np.bincount(2 * self._strata() + within, minlength=4 * BINS).reshape(-1, 2)
        return float(np.nansum(counts.prod(1) / _nonzero(counts.sum(1))))

    def _strata(self) -> Ints:
        if not len(self.information):
            return self.side
        edges = np.quantile(self.information, np.arange(1, BINS) / BINS)
        return self.side * BINS + edges.searchsorted(self.information)

    def _by_group(self, group: Ints, groups: int) -> tuple[Floats, Floats]:
        """Each group's mean rise, and its pairs per sentence: [1 + DRAWS, groups, windows or 1]."""
        sums = np.zeros((self.sentences, groups, self.rises.shape[1]))
        counts = np.zeros((self.sentences, groups, 1))
        np.add.at(sums, (self.sentence, group), self.rises)
        np.add.at(counts, (self.sentence, group), 1)
        sizes = ratio_replicates(counts, np.ones_like(counts), self.seed)
        return ratio_replicates(sums, counts, self.seed), sizes


def _nonzero(values: Floats) -> Floats:
    return np.where(values > 0, values, np.nan)
