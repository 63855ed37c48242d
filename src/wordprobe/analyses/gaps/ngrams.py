"""The n-gram floor for gaps: two characters on each side, and the three bigrams among them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

from wordprobe.analyses.gaps.gold import GoldGaps
from wordprobe.arrays import Floats, Ints
from wordprobe.segmentation.windows import NGRAM_CS, windows, with_bigrams

REACH = 2
FOLDS = 5
TOLERANCE = 1e-6


@dataclass(frozen=True)
class _Fit:
    weights: Floats
    bias: float

    def logits(self, inputs: Any) -> Floats:
        return inputs @ self.weights + self.bias


class NgramFloor:
    """Logistic regression, with C chosen by bits on dev."""

    def __init__(self, train: GoldGaps, dev: GoldGaps) -> None:
        self._train = train
        self._encoder = OneHotEncoder(handle_unknown="ignore")
        self._inputs = self._encoder.fit_transform(_ngrams(train))
        dev_inputs = self._encoder.transform(_ngrams(dev))
        fits = {c: _fit(self._inputs, train.cuts, c) for c in NGRAM_CS}
        self.c = min(fits, key=lambda c: dev.mean_bits(fits[c].logits(dev_inputs)))
        self._best = fits[self.c]

    def logits(self, held_out: GoldGaps) -> Floats:
        return self._best.logits(self._encoder.transform(_ngrams(held_out)))

    @cached_property
    def out_of_fold(self) -> Floats:
        """Logits of the training gaps. Those of a floor that had seen them would look too sure."""
        train = self._train
        folds = train.sentence * FOLDS // len(train.gold.sentences)
        logits = np.zeros(len(folds))
        for fold in np.unique(folds):
            held = folds == fold
            fit = _fit(self._inputs[~held], train.cuts[~held], self.c)
            logits[held] = fit.logits(self._inputs[held])
        return logits


def _fit(inputs: Any, cuts: Any, c: float) -> _Fit:
    if cuts.all() or not cuts.any():  # a tiny sample; scikit-learn needs both classes
        return _Fit(np.zeros(inputs.shape[1]), np.log((cuts.sum() + 1) / ((~cuts).sum() + 1)))
    with threadpool_limits(1):  # the products are sparse, and threads only get in their way
        fit = LogisticRegression(C=c, solver="newton-cg", tol=TOLERANCE).fit(inputs, cuts)
    return _Fit(fit.coef_[0], fit.intercept_[0])


def _ngrams(gaps: GoldGaps) -> Ints:
    return with_bigrams(windows(gaps.gold, REACH)[gaps.after, :-1])
