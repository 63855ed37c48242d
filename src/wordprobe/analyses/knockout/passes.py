"""The loss on masked characters: intact, and with each cut off from a neighbour."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wordprobe.corpora.records import Sentence
from wordprobe.models.interventions import Blocking
from wordprobe.models.masking import Batch, Cloze, clozes, read_queries
from wordprobe.models.model import Model
from wordprobe.models.shards import Shard, make_shards

SIDES = (-1, 1)


def knockout_shards(test: Sequence[Sentence], windows: Sequence[range]) -> Iterator[Shard]:
    return make_shards(test, passes=len(windows) + 2)


def losses(windows: Sequence[range], seed: int, encoder: Model, shard: Shard) -> dict[str, Tensor]:
    """For each character its `intact` loss, and its `rises`, [sides, windows].

    Both are NaN unless it is masked. A rise is NaN too unless the neighbour is one plain token.
    """
    head = encoder.head
    posed = [cloze for cloze in clozes(encoder.aligner, shard, seed) if cloze.is_masked.any()]

    def read(batch: Batch) -> dict[str, Tensor]:
        chosen = [posed[index] for index in batch.indices]
        targets = batch.joined(cloze.targets for cloze in chosen)
        starts = batch.starts(layers.start - 1 for layers in windows)
        intact = head.bits(batch.last(starts[max(starts)]), targets)
        cut = intact.new_empty(len(targets), len(SIDES), len(windows))
        for side, step in enumerate(SIDES):
            pairs = [_pairs(cloze, step) for cloze in chosen]
            for window, layers in enumerate(windows):
                vectors = batch.last(starts[layers.start - 1], Blocking(layers, pairs))
                cut[:, side, window] = head.bits(vectors, targets)
        return {"intact": intact, "rises": cut - intact[:, None, None]}

    size = sum(map(len, shard))
    intact = torch.full([size], torch.nan)
    rises = torch.full([size, len(SIDES), len(windows)], torch.nan)
    if posed:
        found = read_queries(encoder, [cloze.query for cloze in posed], read)
        characters = np.concatenate([cloze.characters for cloze in posed])
        is_plain = torch.from_numpy(np.concatenate([_has_plain_neighbour(c) for c in posed]))
        intact[characters] = found["intact"]
        rises[characters] = found["rises"].where(is_plain[..., None], torch.nan)
    return {"intact": intact, "rises": rises}


def _pairs(cloze: Cloze, step: int) -> list[tuple[int, int]]:
    places = cloze.query.places.tolist()
    return [(place, place + step) for place in places if 0 <= place + step < len(cloze.piece.ids)]


def _has_plain_neighbour(cloze: Cloze) -> NDArray[np.bool_]:
    """[masked characters, sides]: whether a character stands there, as one token and unmasked."""
    is_plain = np.pad(cloze.is_whole & ~cloze.is_masked, 1)
    return is_plain[1 + np.flatnonzero(cloze.is_masked)[:, None] + SIDES]
