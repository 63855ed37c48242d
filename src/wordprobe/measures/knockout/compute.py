"""Knockout: a model's own loss when two neighbours cannot attend to each other."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wordprobe.corpora.copies import count_different
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import make_shards, within_budget
from wordprobe.jobs import Job
from wordprobe.models.interventions import Blocking
from wordprobe.models.masking import Batch, Cloze, clozes, read_queries, require_masked_lm
from wordprobe.models.model import Model
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.shards import Shard, resumable
from wordprobe.scores.intervals import Estimate, ratio_replicates
from wordprobe.scores.words import Gold, open_gaps

from . import Knockout
from .results import KnockoutResult, Window

SIDES = (-1, 1)


def compute(model: Model, corpus: Corpus, settings: Knockout, context: Job) -> KnockoutResult:
    seed, test = context.seed, within_budget(corpus.test, settings.characters)
    windows = settings.layers(model.depth)
    result = KnockoutResult(
        different_sentences=count_different(sentence.text for sentence in test),
        characters=sum(map(len, test)),
        tokenization=model.aligner.tokenization(sentence.text for sentence in test),
        windows=[Window(first_layer=layers[0], last_layer=layers[-1]) for layers in windows],
    )
    try:
        require_masked_lm(model)
    except CannotMeasureError as error:
        return context.refused(error, result)
    shards = make_shards(test, passes=len(windows) + 2)
    read = resumable(partial(losses, windows, seed), model, shards, context.work, "Knockout")

    gold, intact, rises = Gold(test), *(read(name).double().numpy() for name in ("intact", "rises"))
    draws = int(gold.identity, 16)
    character, side = np.nonzero(~np.isnan(rises[..., 0]))
    left = character - 1 + side  # each pair's first character
    is_open = np.concatenate([np.append(open_gaps(sentence.text), False) for sentence in test])[
        left
    ]
    is_within = ~np.isin(left + 1, gold.words.ends)

    def mean_rises(chosen: NDArray[np.bool_]) -> list[Estimate]:
        sums, sentences = np.zeros((len(test), len(windows))), gold.sentence_of(character[chosen])
        np.add.at(sums, sentences, rises[character[chosen], side[chosen]])
        counts = gold.per_sentence(character[chosen])[:, None]
        return Estimate.of_each(ratio_replicates(sums, counts, draws).T)

    by_window = zip(
        result.windows,
        mean_rises(is_open & is_within),
        mean_rises(is_open & ~is_within),
        strict=True,
    )
    bits = np.add.reduceat(np.nan_to_num(intact), gold.starts)
    masked = gold.per_sentence(np.flatnonzero(~np.isnan(intact)))
    measured = {
        "windows": [w.model_copy(update={"within": a, "across": b}) for w, a, b in by_window],
        "intact": Estimate.of(ratio_replicates(bits, masked, draws)),
        "masked": int(masked.sum()),
        "pairs_within": int((is_open & is_within).sum()),
        "pairs_across": int((is_open & ~is_within).sum()),
    }
    return result.model_copy(update=measured)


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
