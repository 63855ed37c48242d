"""The floors and the gap probes for one sample of training sentences."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wordprobe.corpora.records import Sentence
from wordprobe.measures.gaps.logistic import GapInputs, Regression
from wordprobe.models.devices import free_bytes
from wordprobe.scores.linear import CPU, Workplace
from wordprobe.scores.ngrams import NGRAM_CS, NgramColumns, fit_each, windows, with_bigrams
from wordprobe.scores.results import Floor, GapScores, LayerScores
from wordprobe.scores.words import F1Counts, Gold, Words
from wordprobe.storage import Floats, Ints, Kept

REACH = 2
FOLDS = 5
# Under the probe's c, vectors that merely repeat the token edge would escape its penalty, and so
# seem to add to it. Without any penalty, an edge that never errs would have no finite weight.
EDGE_C = 100.0
COPIES = 3  # of the vectors, as the solver holds them in float32 too
HELD_OUT = ("dev", "test")
Tries = list[list[float]]
BySplit = Mapping[str, Tensor]  # a row for each character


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


class NgramFloor:
    """Logistic regression, with C chosen by bits on dev."""

    def __init__(self, train: GoldGaps, dev: GoldGaps, kept: Kept = Kept()) -> None:
        self._train, self._kept = train, kept
        self._columns = NgramColumns(_ngrams(train))
        self._inputs = self._columns.inputs(_ngrams(train))
        dev_inputs = self._columns.inputs(_ngrams(dev))
        fits = _fit_ngrams(self._inputs, train.cuts, NGRAM_CS, kept / "all")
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
            fits = _fit_ngrams(self._inputs[~held], train.cuts[~held], [self.c], self._kept / fold)
            logits[held] = self._inputs[held] @ fits[self.c]
        return logits


def _fit_ngrams(inputs: Any, cuts: Any, cs: Sequence[float], kept: Kept) -> dict[float, Floats]:
    if cuts.all() or not cuts.any():  # a tiny sample, for which no finite bias is best
        weights = np.zeros(inputs.shape[1])
        weights[-1] = np.log((cuts.sum() + 1) / ((~cuts).sum() + 1))
        return dict.fromkeys(cs, weights)
    fits = fit_each(inputs, cuts[:, None], cs, kept)
    return {c: weights[:, 0] for c, weights in zip(cs, fits, strict=True)}


def _ngrams(gaps: GoldGaps) -> Ints:
    return with_bigrams(windows(gaps.gold, REACH)[gaps.after, :-1])


class GapFitter:
    """`starts_token` is 1 for a character that is in another token than the one before it."""

    def __init__(
        self, gaps: Mapping[str, GoldGaps], starts_token: BySplit, place: Workplace
    ) -> None:
        self._gaps, self._device = gaps, place.device
        self._ngrams = NgramFloor(gaps["train"], gaps["dev"], place.kept / "ngrams")
        logits = {split: self._ngrams.logits(gaps[split]) for split in HELD_OUT}
        logits["train"] = self._ngrams.out_of_fold
        self._given = {  # [gaps, 2]: the token edge, and the floor's logit
            split: torch.stack([starts_token[split][gaps[split].after], torch.tensor(row)], 1)
            for split, row in logits.items()
        }

    def floors(self) -> dict[Floor, GapScores]:
        no_vectors = {split: torch.empty(gaps.characters, 0) for split, gaps in self._gaps.items()}
        best = self._fitter(no_vectors, CPU)
        return {
            "ngrams": ngram_scores(self._ngrams, self._gaps),
            "tokenizer": best([[EDGE_C]]),
            "ngrams_and_tokenizer": best([[EDGE_C, math.inf]]),
        }

    def layer(self, vectors: BySplit, cs: Sequence[float]) -> LayerScores:
        """The probes on one layer's vectors, each with the one of `cs` that is best on dev."""
        size = COPIES * sum(part.nbytes for part in vectors.values())
        fits_there = self._device.type != "cpu" and size < free_bytes(self._device) / 2
        best = self._fitter(vectors, self._device if fits_there else CPU)
        width = 2 * vectors["train"].shape[1]
        return LayerScores(
            alone=best([[c] * (width + 1) for c in cs]),
            with_ngrams=best([[c] * width + [EDGE_C, math.inf] for c in cs]),
        )

    def _fitter(self, vectors: BySplit, device: torch.device) -> Callable[[Tries], GapScores]:
        """What fits each of several lists of Cs, and scores the one that is best on dev."""
        inputs = {
            split: GapInputs(
                vectors[split], torch.from_numpy(gaps.after), self._given[split].float()
            ).to(device)
            for split, gaps in self._gaps.items()
        }
        regression = Regression(inputs.pop("train"), torch.from_numpy(self._gaps["train"].cuts))

        def scores(cs: list[float]) -> GapScores:
            classifier = regression.fit(cs)
            logits = {s: classifier.logits(inputs[s]).cpu().double().numpy() for s in HELD_OUT}
            return gap_scores(self._gaps, logits, cs[0])

        return lambda tries: min(map(scores, tries), key=lambda found: found.dev_bits)


def ngram_scores(floor: NgramFloor, gaps: Mapping[str, GoldGaps]) -> GapScores:
    return gap_scores(gaps, {split: floor.logits(gaps[split]) for split in HELD_OUT}, floor.c)


def gap_scores(gaps: Mapping[str, GoldGaps], logits: Mapping[str, Floats], c: float) -> GapScores:
    return GapScores(
        counts=gaps["test"].counts(logits["test"]),
        bits=np.round(gaps["test"].bits(logits["test"]), 4).tolist(),
        dev_bits=gaps["dev"].mean_bits(logits["dev"]),
        c=c,
    )
