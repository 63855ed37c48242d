"""From a value for each gap to words, and their scores."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wordprobe.analyses.induce.results import Segmentation, Threshold
from wordprobe.corpora.records import Sentence
from wordprobe.scores.intervals import DRAWS, Estimate
from wordprobe.scores.words import Gold, Words, open_gaps, replicates
from wordprobe.storage import Floats

CANDIDATES = np.linspace(0, 1, 101)  # thresholds to try, as quantiles of the values


class Cutter:
    """Cuts at punctuation, at a sentence's end, and where a gap's value is past a threshold."""

    def __init__(
        self, sentences: Sequence[Sentence], values: Floats, high_joins: bool = True
    ) -> None:
        """`values` has an entry for the gap after each character. NaN is always cut."""
        self._gold = Gold(sentences)
        self._open = np.concatenate([np.append(open_gaps(s.text), False) for s in sentences])
        self._sign = 1 if high_joins else -1
        self._cohesion = np.where(np.isnan(values), -np.inf, self._sign * values)
        self.unmeasured = int(np.isnan(values[self._open]).sum())

    def joins(self, threshold: float) -> NDArray[np.bool_]:
        return self._open & (self._cohesion >= self._sign * threshold)

    def words(self, threshold: float) -> Words:
        ends = np.flatnonzero(~self.joins(threshold)) + 1
        return Words(np.append(0, ends[:-1]), ends)

    def best_threshold(self) -> Threshold:
        """The one with the highest word F1 on these sentences."""

        def f1(threshold: float) -> float:
            twice_correct, total = self._gold.ratios(self.words(threshold))["f1"]
            return float(twice_correct.sum() / total.sum())

        return Threshold(value=max(self._thresholds(CANDIDATES), key=f1), choice="dev")

    def matched_threshold(self, joins: NDArray[np.bool_]) -> Threshold:
        """The one that joins as many gaps as `joins` does, but for ties. It needs no labels."""
        share_cut = 1 - joins.sum() / max(self._open.sum(), 1)
        return Threshold(value=self._thresholds(np.array([share_cut]))[0], choice="matched")

    def replicates(self, threshold: float) -> dict[str, Floats]:
        return replicates([self._gold.ratios(self.words(threshold))], self._gold.identity)

    def segmentation(self, threshold: Threshold | None) -> Segmentation:
        """Without a threshold, every gap is cut."""
        if threshold is None:
            found = self.replicates(self._sign * np.inf)
        else:
            found = self.replicates(threshold.value) | {"auc": self._area_under_curve()}
        scores = {name: Estimate.of(rows) for name, rows in found.items()}
        return Segmentation(threshold=threshold, scores=scores)

    def _thresholds(self, quantiles: Floats) -> list[float]:
        finite = self._cohesion[self._open & np.isfinite(self._cohesion)]
        return (self._sign * np.quantile(finite if len(finite) else [0], quantiles)).tolist()

    def _area_under_curve(self) -> Floats:
        """Replicates of the chance that an open gap in a word holds better than one between two.

        It is no ratio of sums over sentences, so it has draws of its own.
        """
        gold, count = self._gold, len(self._gold.lengths)
        sentence = np.repeat(np.arange(count), gold.lengths)[self._open]
        is_boundary = np.isin(np.flatnonzero(self._open) + 1, gold.words.ends)
        _, rank = np.unique(self._cohesion[self._open], return_inverse=True)

        def area(times_drawn: Floats) -> float:
            weights = times_drawn[sentence]
            between = np.bincount(rank, weights * is_boundary)
            inside = np.bincount(rank, weights * ~is_boundary)
            pairs = inside.sum() * between.sum()
            return 100 * inside @ (between.cumsum() - between / 2) / pairs if pairs else np.nan

        random, even = np.random.default_rng(int(gold.identity, 16)), np.full(count, 1 / count)
        draws = (random.multinomial(count, even).astype(float) for _ in range(DRAWS))
        return np.array([area(np.ones(count)), *map(area, draws)])
