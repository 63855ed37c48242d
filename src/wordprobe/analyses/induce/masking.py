"""Perturbed masking (Li et al. 2022): how far masking a neighbour moves a masked character."""

import re

import numpy as np
import torch
from torch import Tensor

from wordprobe.models.alignment import Piece
from wordprobe.models.masking import Query, masked, read_queries
from wordprobe.models.model import Model
from wordprobe.models.shards import Shard
from wordprobe.scores.words import open_gaps

CLAUSE = re.compile(r".+?(?:(?<=[，。；：！？])|\Z)", re.DOTALL)


def distances(encoder: Model, shard: Shard) -> dict[str, Tensor]:
    """For each character, its distance to the next: high within a word.

    It is NaN where no pass holds both characters, and at punctuation, which needs no pass.
    """
    queries: list[Query] = []
    rows: dict[tuple[int, int | None], int] = {}  # by the character read, and the other one masked
    for start, piece, text in _pieces(encoder, shard):
        gaps = np.flatnonzero(open_gaps(text)).tolist()
        for character in sorted({*gaps, *(gap + 1 for gap in gaps)}):
            queries.append(masked(encoder.aligner, piece, [character]))
            rows[start + character, None] = len(rows)
        for gap in gaps:
            queries.append(masked(encoder.aligner, piece, [gap, gap + 1]))
            rows[start + gap, start + gap + 1] = len(rows)
            rows[start + gap + 1, start + gap] = len(rows)

    found = read_queries(encoder, queries, lambda batch: {"vectors": batch.last()})

    def moved(character: int, other: int) -> Tensor:
        return torch.dist(*found["vectors"][[rows[character, None], rows[character, other]]])

    values = torch.full([sum(map(len, shard))], torch.nan)
    for left, right in rows:
        if right == left + 1:
            values[left] = (moved(left, right) + moved(right, left)) / 2
    return {"values": values}


def tokens_read(encoder: Model, shard: Shard) -> int:
    """A clause is read once for each open gap, and once for each character beside one."""
    total = 0
    for _, piece, text in _pieces(encoder, shard):
        gaps = np.flatnonzero(open_gaps(text))
        total += (len(gaps) + len(np.union1d(gaps, gaps + 1))) * len(piece.ids)
    return total


def _pieces(encoder: Model, shard: Shard) -> list[tuple[int, Piece, str]]:
    """Each clause, in parts if it is too long: where it starts in the shard, and its text."""
    found, offset = [], 0
    for sentence in shard:
        for clause in CLAUSE.findall(sentence.text):
            for piece in encoder.aligner.pieces(encoder.aligner.tokens(clause)):
                text = clause[piece.start : piece.start + len(piece.of_character)]
                found.append((offset + piece.start, piece, text))
            offset += len(clause)
    return found
