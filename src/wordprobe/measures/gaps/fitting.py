"""The floors and the gap probes for one sample of training sentences."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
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
MIN_INSIDE = 50  # training gaps of each label inside tokens, for a classifier of their own
FARTHEST = 4  # a gap that is further from its token's end counts as this far
COPIES = 3  # of the vectors, as the solver holds them in float32 too
HELD_OUT = ("dev", "test")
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
        nats = _nats(self.cuts, logits)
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


class _Part(NamedTuple):
    """The gaps that one classifier serves."""

    chosen: dict[str, NDArray[np.bool_]]  # by split
    given: BySplit  # [gaps, any]: what the tokenizer tells of each, and last the n-grams' logit


class GapFitter:
    """`starts_token` is 1 for a character that is in another token than the one before it."""

    def __init__(
        self, gaps: Mapping[str, GoldGaps], starts_token: BySplit, place: Workplace
    ) -> None:
        self._gaps, self._device = gaps, place.device
        self._ngrams = NgramFloor(gaps["train"], gaps["dev"], place.kept / "ngrams")
        logits = {split: self._ngrams.logits(gaps[split]) for split in HELD_OUT}
        logits["train"] = self._ngrams.out_of_fold
        is_edge = {split: starts_token[split].numpy()[gaps[split].after] > 0 for split in gaps}

        def part(chosen: dict[str, NDArray[np.bool_]], told: Mapping[str, Any]) -> _Part:
            columns = {s: np.column_stack([told[s], logits[s]])[chosen[s]] for s in gaps}
            return _Part(chosen, {s: torch.tensor(rows).float() for s, rows in columns.items()})

        # Inside a token both characters have one vector, so only its place tells a gap apart.
        cuts_inside = gaps["train"].cuts[~is_edge["train"]]
        if min(cuts_inside.sum(), (~cuts_inside).sum()) < MIN_INSIDE or not is_edge["train"].any():
            self._parts = [part({s: np.ones_like(edges) for s, edges in is_edge.items()}, is_edge)]
        else:
            places = {s: _places(starts_token[s].numpy() > 0)[gaps[s].after] for s in gaps}
            inside = {split: ~edges for split, edges in is_edge.items()}
            self._parts = [part(is_edge, is_edge), part(inside, places)]

    def floors(self) -> dict[Floor, GapScores]:
        no_vectors = {split: torch.empty(gaps.characters, 0) for split, gaps in self._gaps.items()}
        tokenizer, both = self._scores(no_vectors, [EDGE_C], CPU)
        ngrams = ngram_scores(self._ngrams, self._gaps)
        return {"ngrams": ngrams, "tokenizer": tokenizer, "ngrams_and_tokenizer": both}

    def layer(self, vectors: BySplit, cs: Sequence[float]) -> LayerScores:
        """The probes on one layer's vectors, each with the one of `cs` that is best on dev."""
        size = COPIES * sum(part.nbytes for part in vectors.values())
        fits_there = self._device.type != "cpu" and size < free_bytes(self._device) / 2
        alone, with_ngrams = self._scores(vectors, sorted(cs), self._device if fits_there else CPU)
        return LayerScores(alone=alone, with_ngrams=with_ngrams)

    def _scores(self, vectors: BySplit, cs: list[float], device: torch.device) -> list[GapScores]:
        """Without the n-grams' logit, and with it. Each has the c of its first classifier."""
        logits = [{s: np.zeros(len(self._gaps[s].cuts)) for s in HELD_OUT} for _ in range(2)]
        chosen_cs = []
        for part in self._parts:
            for joined, (c, found) in zip(
                logits, self._fits(part, vectors, cs, device), strict=True
            ):
                chosen_cs.append(c)
                for split in HELD_OUT:
                    joined[split][part.chosen[split]] = found[split]
        return [gap_scores(self._gaps, *fit) for fit in zip(logits, chosen_cs, strict=False)]

    def _fits(
        self, part: _Part, vectors: BySplit, cs: list[float], device: torch.device
    ) -> Iterator[tuple[float, dict[str, Floats]]]:
        inputs = {
            s: GapInputs.of(vectors[s], gaps.after[part.chosen[s]], part.given[s]).to(device)
            for s, gaps in self._gaps.items()
        }
        cuts = {split: gaps.cuts[part.chosen[split]] for split, gaps in self._gaps.items()}
        regression = Regression(inputs["train"], torch.from_numpy(cuts["train"]))
        width, told = 2 * vectors["train"].shape[1], part.given["train"].shape[1] - 1

        @cache
        def logits(c: float, with_ngrams: bool) -> dict[str, Floats]:
            classifier = regression.fit([c] * width + [EDGE_C] * told + [math.inf] * with_ngrams)
            return {s: classifier.logits(inputs[s]).cpu().double().numpy() for s in HELD_OUT}

        def dev_loss(with_ngrams: bool, c: float) -> float:
            return float(_nats(cuts["dev"], logits(c, with_ngrams)["dev"]).sum())

        for with_ngrams in (False, True):
            c = _lowest(cs, partial(dev_loss, with_ngrams))
            yield c, logits(c, with_ngrams)


def _lowest(cs: list[float], loss: Callable[[float], float]) -> float:
    """The loss falls and then rises with c, so a walk downhill from the middle spares most fits."""
    index = (len(cs) - 1) // 2
    for step in (-1, 1):
        while 0 <= index + step < len(cs) and loss(cs[index + step]) < loss(cs[index]):
            index += step
    return cs[index]


def _places(starts_token: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For the gap before each character, its distance from each end of the token, as one-hots."""
    starts, places = np.flatnonzero(starts_token), np.arange(len(starts_token))
    token = starts_token.cumsum() - 1
    distances = (places - starts[token], np.append(starts[1:], len(places))[token] - places)
    return np.hstack(
        [d.clip(max=FARTHEST)[:, None] == np.arange(1, FARTHEST + 1) for d in distances]
    )


def _nats(cuts: NDArray[np.bool_], logits: Floats) -> Floats:
    return np.logaddexp(0, np.where(cuts, -logits, logits))


def ngram_scores(floor: NgramFloor, gaps: Mapping[str, GoldGaps]) -> GapScores:
    return gap_scores(gaps, {split: floor.logits(gaps[split]) for split in HELD_OUT}, floor.c)


def gap_scores(gaps: Mapping[str, GoldGaps], logits: Mapping[str, Floats], c: float) -> GapScores:
    return GapScores(
        counts=gaps["test"].counts(logits["test"]),
        bits=np.round(gaps["test"].bits(logits["test"]), 4).tolist(),
        dev_bits=gaps["dev"].mean_bits(logits["dev"]),
        dev_sums=np.round(gaps["dev"].bits(logits["dev"]), 4).tolist(),
        c=c,
    )
