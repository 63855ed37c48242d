"""A model's own loss: on masked characters, or a decoder's on each next token."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from wordprobe.corpora.records import Sentence
from wordprobe.models.masking import Batch, Query, clozes, read_queries, require_maskable
from wordprobe.models.model import Model
from wordprobe.models.shards import Shard
from wordprobe.storage import Ints


def require_loss(encoder: Model) -> None:
    encoder.check_head()
    if not encoder.causal:
        require_maskable(encoder.aligner)


def sentence_losses(seed: int, encoder: Model, shard: Shard) -> dict[str, Tensor]:
    """For each sentence, its number of `predictions` and the sum of their `bits`."""
    head = encoder.head
    queries, targets, sentences = [], [], []
    for number, sentence in enumerate(shard):
        for query, wanted in _questions(encoder, sentence, seed):
            queries.append(query)
            targets.append(wanted)
            sentences += [number] * len(wanted)

    def read(batch: Batch) -> dict[str, Tensor]:
        wanted = batch.joined(targets[index] for index in batch.indices)
        return {"bits": head.bits(batch.last(), wanted)}

    bits, owners = read_queries(encoder, queries, read)["bits"], torch.tensor(sentences).long()
    return {
        "predictions": owners.bincount(minlength=len(shard)),
        "bits": torch.zeros(len(shard), dtype=torch.float64).index_add(0, owners, bits.double()),
    }


def _questions(encoder: Model, sentence: Sentence, seed: int) -> Iterator[tuple[Query, Ints]]:
    """Each input for the sentence, with the tokens that should be predicted."""
    aligner = encoder.aligner
    if encoder.causal:
        for piece in aligner.pieces(aligner.tokens(sentence.text)):
            predicted = np.arange(max(len(aligner.prefix), 1), len(piece.ids) - len(aligner.suffix))
            yield Query(piece.ids, predicted - 1), np.array(piece.ids)[predicted]
    else:
        yield from ((cloze.query, cloze.targets) for cloze in clozes(aligner, [sentence], seed))
