"""Knockout on a set of sentences, from the passes to the result."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wordprobe.analyses.knockout.excess import Pairs
from wordprobe.analyses.knockout.passes import knockout_shards, losses
from wordprobe.analyses.knockout.results import EMPTY, KnockoutResult, Window, why_no_excess
from wordprobe.corpora.records import Sentence
from wordprobe.models.masking import require_masked_lm
from wordprobe.models.model import Model
from wordprobe.models.shards import resumable
from wordprobe.scores.intervals import Estimate, ratio_replicates, simultaneous
from wordprobe.scores.ngrams import Bigrams
from wordprobe.scores.words import Gold, open_gaps
from wordprobe.storage import Floats, Ints


def without_values(
    encoder: Model, test: Sequence[Sentence], bigrams: Bigrams, windows: Sequence[range]
) -> KnockoutResult:
    return KnockoutResult(
        different_sentences=len({sentence.text for sentence in test}),
        characters=sum(map(len, test)),
        raw_characters=bigrams.size,
        no_excess=why_no_excess(bigrams, test),
        tokenization=encoder.aligner.tokenization(sentence.text for sentence in test),
        windows=[Window(first_layer=layers[0], last_layer=layers[-1]) for layers in windows],
    )


def knock_out(
    encoder: Model,
    test: Sequence[Sentence],
    bigrams: Bigrams,
    windows: Sequence[range],
    seed: int,
    work: Path,
) -> KnockoutResult:
    """Raises `CannotMeasureError` for a model that restores no masked character."""
    require_masked_lm(encoder)
    shards = knockout_shards(test, windows)
    read = resumable(partial(losses, windows, seed), encoder, shards, work, "Knockout")
    gold, intact = Gold(test), read("intact").double().numpy()
    pairs, gaps = _pairs(gold, read("rises").double().numpy(), bigrams)

    within = _is_within(gaps, gold.words.ends)
    by_window = {"within": _each(pairs.mean(within)), "across": _each(pairs.mean(~within))}
    result = without_values(encoder, test, bigrams, windows)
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


def _pairs(gold: Gold, rises: Floats, bigrams: Bigrams) -> tuple[Pairs, Ints]:
    """The pairs that count, and for each the number of its left character."""
    texts = [sentence.text for sentence in gold.sentences]
    is_open = np.concatenate([np.append(open_gaps(text), False) for text in texts])
    information = np.concatenate([np.append(bigrams.mutual_information(t), 0) for t in texts])
    character, side = np.nonzero(~np.isnan(rises[..., 0]))
    gaps = character - 1 + side
    character, side, gaps = (values[is_open[gaps]] for values in (character, side, gaps))
    pairs = Pairs(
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
