"""Knockout: a model's own loss when two neighbours cannot attend to each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wordprobe.corpora.records import Sentence, make_shards, within_budget
from wordprobe.jobs import Job
from wordprobe.keys import Knockout
from wordprobe.models.interventions import Blocking
from wordprobe.models.masking import Batch, Cloze, clozes, read_queries, require_masked_lm
from wordprobe.models.model import Model
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.shards import Shard, resumable
from wordprobe.scores.intervals import Estimate, ratio_replicates, simultaneous
from wordprobe.scores.ngrams import Bigrams
from wordprobe.scores.results import EMPTY, KnockoutResult, Window, why_no_excess
from wordprobe.scores.words import Gold, open_gaps
from wordprobe.storage import Floats, Ints

SIDES = (-1, 1)
BINS = 10


def compute(job: Job, *, seed: int, knockout: Knockout) -> KnockoutResult:
    model, test = job.open_model(), within_budget(job.corpus.test, knockout.characters)
    bigrams = Bigrams.apart_from(test, (sentence.text for sentence in job.corpus.raw()))
    windows = knockout.layers(model.depth)
    result = KnockoutResult(
        different_sentences=len({sentence.text for sentence in test}),
        characters=sum(map(len, test)),
        raw_characters=bigrams.size,
        no_excess=why_no_excess(bigrams, test),
        tokenization=model.aligner.tokenization(sentence.text for sentence in test),
        windows=[Window(first_layer=layers[0], last_layer=layers[-1]) for layers in windows],
    )
    try:
        require_masked_lm(model)
    except CannotMeasureError as error:
        return job.refused(error, result)
    shards = make_shards(test, passes=len(windows) + 2)
    read = resumable(partial(losses, windows, seed), model, shards, job.work, "Knockout")

    gold, intact = Gold(test), read("intact").double().numpy()
    pairs, gaps = _pairs(gold, read("rises").double().numpy(), bigrams)

    within = _is_within(gaps, gold.words.ends)
    by_window = {"within": _each(pairs.mean(within)), "across": _each(pairs.mean(~within))}
    if not result.no_excess:
        excess = pairs.excess(within)
        shuffled = pairs.excess(_is_within(gaps, _shuffled_ends(test, seed)))
        by_window |= {"excess": _each(excess), "shuffled": _each(shuffled)}
        by_window["joint_excess"] = _jointly(excess)

    bits = np.add.reduceat(np.nan_to_num(intact), gold.starts)
    masked = gold.per_sentence(np.flatnonzero(~np.isnan(intact)))
    measured = {
        "windows": [
            window.model_copy(update={name: found[index] for name, found in by_window.items()})
            for index, window in enumerate(result.windows)
        ],
        "intact": Estimate.of(ratio_replicates(bits, masked, pairs.seed)),
        "masked": int(masked.sum()),
        "matched": pairs.weight(within),
        "pairs_within": int(within.sum()),
        "pairs_across": int((~within).sum()),
    }
    return result.model_copy(update=measured)


@dataclass(frozen=True)
class Neighbours:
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


def _pairs(gold: Gold, rises: Floats, bigrams: Bigrams) -> tuple[Neighbours, Ints]:
    """The pairs that count, and for each the number of its left character."""
    texts = [sentence.text for sentence in gold.sentences]
    is_open = np.concatenate([np.append(open_gaps(text), False) for text in texts])
    information = np.concatenate([np.append(bigrams.mutual_information(t), 0) for t in texts])
    character, side = np.nonzero(~np.isnan(rises[..., 0]))
    gaps = character - 1 + side
    character, side, gaps = (values[is_open[gaps]] for values in (character, side, gaps))
    pairs = Neighbours(
        rises=rises[character, side],
        side=side,
        information=information[gaps],
        sentence=gold.starts.searchsorted(character, side="right") - 1,
        sentences=len(texts),
        seed=int(gold.identity, 16),
    )
    return pairs, gaps


def _is_within(gaps: Ints, word_ends: Ints) -> NDArray[np.bool_]:
    return ~np.isin(gaps + 1, word_ends)


def _shuffled_ends(sentences: Sequence[Sentence], seed: int) -> Ints:
    """Where words would end if each sentence's came in another order of lengths."""
    random = np.random.default_rng(seed)
    return np.concatenate([random.permutation(list(map(len, s.words))) for s in sentences]).cumsum()


def _each(replicates: Floats) -> list[Estimate]:
    return Estimate.of_each(replicates.T)


def _jointly(replicates: Floats) -> list[Estimate]:
    is_defined = ~np.isnan(replicates[:, 0])
    return simultaneous(replicates[is_defined].T) if is_defined[0] else [EMPTY] * len(replicates.T)


def losses(windows: Sequence[range], seed: int, model: Model, shard: Shard) -> dict[str, Tensor]:
    """For each character its `intact` loss, and its `rises`, [sides, windows].

    Both are NaN unless it is masked. A rise is NaN too unless the neighbour is one plain token.
    """
    head = model.head
    posed = [cloze for cloze in clozes(model.aligner, shard, seed) if cloze.is_masked.any()]

    def read(batch: Batch) -> dict[str, Tensor]:
        chosen = [posed[index] for index in batch.indices]
        targets = batch.joined(cloze.targets for cloze in chosen)
        starts = batch.starts(layers.start - 1 for layers in windows)
        intact = head.bits(batch.last(starts[max(starts)]), targets)
        cut = intact.new_empty(len(targets), len(SIDES), len(windows))
        for side, step in enumerate(SIDES):
            pairs = [_blocked(cloze, step) for cloze in chosen]
            for window, layers in enumerate(windows):
                vectors = batch.last(starts[layers.start - 1], Blocking(layers, pairs))
                cut[:, side, window] = head.bits(vectors, targets)
        return {"intact": intact, "rises": cut - intact[:, None, None]}

    size = sum(map(len, shard))
    intact = torch.full([size], torch.nan)
    rises = torch.full([size, len(SIDES), len(windows)], torch.nan)
    if posed:
        found = read_queries(model, [cloze.query for cloze in posed], read)
        characters = np.concatenate([cloze.characters for cloze in posed])
        is_plain = torch.from_numpy(np.concatenate([_has_plain_neighbour(c) for c in posed]))
        intact[characters] = found["intact"]
        rises[characters] = found["rises"].where(is_plain[..., None], torch.nan)
    return {"intact": intact, "rises": rises}


def _blocked(cloze: Cloze, step: int) -> list[tuple[int, int]]:
    places = cloze.query.places.tolist()
    return [(place, place + step) for place in places if 0 <= place + step < len(cloze.piece.ids)]


def _has_plain_neighbour(cloze: Cloze) -> NDArray[np.bool_]:
    """[masked characters, sides]: whether a character stands there, as one token and unmasked."""
    is_plain = np.pad(cloze.is_whole & ~cloze.is_masked, 1)
    return is_plain[1 + np.flatnonzero(cloze.is_masked)[:, None] + SIDES]


def _nonzero(values: Floats) -> Floats:
    return np.where(values > 0, values, np.nan)
