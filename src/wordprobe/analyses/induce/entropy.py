"""Next-token entropy (Goriely and Buttery 2025): a decoder is unsure where a word has ended."""

import numpy as np
import torch
from torch import Tensor

from wordprobe.models.masking import Query, read_queries
from wordprobe.models.model import Model
from wordprobe.models.shards import Shard


def entropies(encoder: Model, shard: Shard) -> dict[str, Tensor]:
    """For each character, the bits of entropy of the token after it: low within a word.

    It is minus infinity where the next character lies in the same token, which cannot be cut.
    """
    aligner, head = encoder.aligner, encoder.head
    pieces = [
        piece for sentence in shard for piece in aligner.pieces(aligner.tokens(sentence.text))
    ]
    queries = [Query(piece.ids, piece.of_character) for piece in pieces]
    found = read_queries(encoder, queries, lambda batch: {"bits": head.entropy(batch.last())})
    same_token = [np.diff(piece.of_character, append=-1) == 0 for piece in pieces]
    inside = torch.from_numpy(np.concatenate(same_token))
    return {"values": found["bits"].masked_fill(inside, -torch.inf)}
