"""The n-gram floor for gaps: two characters on each side, and the three bigrams among them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from wordprobe.analyses.gaps.gold import GoldGaps
from wordprobe.scores.ngrams import NGRAM_CS, NgramColumns, fit_each, windows, with_bigrams
from wordprobe.storage import Floats, Ints, Kept

REACH = 2
FOLDS = 5


class NgramFloor:
    """Logistic regression, with C chosen by bits on dev."""

    def __init__(self, train: GoldGaps, dev: GoldGaps, kept: Kept = Kept()) -> None:
        self._train, self._kept = train, kept
        self._columns = NgramColumns(_ngrams(train))
        self._inputs = self._columns.inputs(_ngrams(train))
        dev_inputs = self._columns.inputs(_ngrams(dev))
        fits = _fit(self._inputs, train.cuts, NGRAM_CS, kept / "all")
        self.c = min(fits, key=lambda c: dev.mean_bits(dev_inputs @ fits[c]))
        self._weights = fits[self.c]

    def logits(self, held_out: GoldGaps) -> Floats:
        return self._columns.inputs(_ngrams(held_out)) @ self._weights

    @cached_property
    def out_of_fold(self) -> Floats:
        """Logits of the training gaps. Those of a floor that had seen them would look too sure."""
        train = self._train
        folds = train.sentence * FOLDS // len(train.gold.sentences)
        logits = np.zeros(len(folds))
        for fold in np.unique(folds):
            held = folds == fold
            fits = _fit(self._inputs[~held], train.cuts[~held], [self.c], self._kept / fold)
            logits[held] = self._inputs[held] @ fits[self.c]
        return logits


def _fit(inputs: Any, cuts: Any, cs: Sequence[float], kept: Kept) -> dict[float, Floats]:
    if cuts.all() or not cuts.any():  # a tiny sample, for which no finite bias is best
        weights = np.zeros(inputs.shape[1])
        weights[-1] = np.log((cuts.sum() + 1) / ((~cuts).sum() + 1))
        return dict.fromkeys(cs, weights)
    fits = fit_each(inputs, cuts[:, None], cs, kept)
    return {c: weights[:, 0] for c, weights in zip(cs, fits, strict=True)}


def _ngrams(gaps: GoldGaps) -> Ints:
    return with_bigrams(windows(gaps.gold, REACH)[gaps.after, :-1])
