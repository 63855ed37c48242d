"""Perturbed masking (Li et al. 2022): how far masking a neighbour moves a masked character."""

import re

import numpy as np
import torch
from torch import Tensor

from wordprobe.encoder.alignment import Piece
from wordprobe.encoder.model import Encoder
from wordprobe.encoder.queries import Batch, Query, masked, read_queries
from wordprobe.encoder.shards import Shard
from wordprobe.segmentation.punctuation import open_gaps

CLAUSE = re.compile(r".+?(?:(?<=[，。；：！？])|\Z)", re.DOTALL)


def distances(encoder: Encoder, shard: Shard) -> dict[str, Tensor]:
    """For each character, its distance to the next: high within a word.

    It is NaN where no pass holds both characters, and at punctuation, which needs no pass.
    """
    queries: list[Query] = []
    passes: dict[int, tuple[int, int, int]] = {}  # a gap's queries: left, right and both masked
    for start, piece, text in _pieces(encoder, shard):
        gaps = np.flatnonzero(open_gaps(text)).tolist()
        alone = {}
        for character in sorted({*gaps, *(gap + 1 for gap in gaps)}):
            alone[character] = len(queries)
            queries.append(masked(encoder.aligner, piece, [character]))
        for gap in gaps:
            passes[start + gap] = (alone[gap], alone[gap + 1], len(queries))
            queries.append(masked(encoder.aligner, piece, [gap, gap + 1]))

    vectors = read_queries(encoder, queries, Batch.last)
    values = torch.full([sum(map(len, shard))], torch.nan)
    for gap, (left, right, both) in passes.items():
        moved = torch.cat([vectors[left], vectors[right]]) - vectors[both]
        values[gap] = moved.norm(dim=1).mean()
    return {"values": values}


def _pieces(encoder: Encoder, shard: Shard) -> list[tuple[int, Piece, str]]:
    """Each clause, in parts if it is too long: where it starts in the shard, and its text."""
    found, offset = [], 0
    for sentence in shard:
        for clause in CLAUSE.findall(sentence.text):
            for piece in encoder.aligner.pieces(encoder.aligner.tokens(clause)):
                text = clause[piece.start : piece.start + len(piece.of_character)]
                found.append((offset + piece.start, piece, text))
            offset += len(clause)
    return found
