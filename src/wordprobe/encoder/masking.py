"""Inputs with characters masked."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wordprobe.arrays import Ints
from wordprobe.corpora.pools import chance
from wordprobe.encoder.alignment import Aligner, Piece
from wordprobe.encoder.model import Encoder
from wordprobe.encoder.queries import Query
from wordprobe.encoder.refusals import CannotMeasureError
from wordprobe.encoder.shards import Shard

MASKED_SHARE = 0.15


@dataclass(frozen=True)
class Cloze:
    """A piece of a sentence, with some of its characters masked for the model to restore."""

    piece: Piece
    start: int  # of its characters, among those of the shard
    is_whole: NDArray[np.bool_]  # for each character: whether it is one known token
    is_masked: NDArray[np.bool_]
    query: Query  # read at the masked ones

    @property
    def characters(self) -> Ints:
        """Which of the shard's characters are masked here."""
        return self.start + np.flatnonzero(self.is_masked)

    @property
    def targets(self) -> Ints:
        return np.array(self.piece.ids)[self.query.places]


def require_maskable(aligner: Aligner) -> None:
    if aligner.tokenizer.mask_token_id is None:
        raise CannotMeasureError("the model has no mask token")
    if not aligner.by_character:
        raise CannotMeasureError(
            "the model's tokens can span characters, so that one cannot be masked alone",
            "Set `model.tokens: characters`, or pass --tokens characters.",
        )


def require_masked_lm(encoder: Encoder) -> None:
    """Refuse a model whose loss on a masked character cannot be taken while it is changed."""
    require_maskable(encoder.aligner)
    encoder.check_head()
    if encoder.causal:
        raise CannotMeasureError("the model is a decoder, which restores no masked character")
    encoder.check_interventions()


def masked(aligner: Aligner, piece: Piece, characters: Iterable[int]) -> Query:
    """The piece with every token of `characters` masked, to be read at the last of each."""
    ids, firsts, chosen = list(piece.ids), _first_tokens(aligner, piece), list(characters)
    for character in chosen:
        for place in range(firsts[character], piece.of_character[character] + 1):
            ids[place] = aligner.tokenizer.mask_token_id
    return Query(ids, piece.of_character[chosen])


def clozes(aligner: Aligner, shard: Shard, seed: int) -> Iterator[Cloze]:
    """Each sentence's pieces. What is masked follows from the text and `seed` alone.

    A character that is unknown, or takes several tokens, has no loss of its own, and is left.
    """
    offset = 0
    for text in (sentence.text for sentence in shard):
        random = np.random.default_rng(int(chance("mask", seed, text) * 2**48))
        is_drawn = random.random(len(text)) < MASKED_SHARE
        for piece in aligner.pieces(aligner.tokens(text)):
            is_whole = _first_tokens(aligner, piece) == piece.of_character
            is_whole &= np.array(piece.ids)[piece.of_character] != aligner.unknown
            is_masked = is_whole & is_drawn[piece.start : piece.start + len(is_whole)]
            query = masked(aligner, piece, np.flatnonzero(is_masked))
            yield Cloze(piece, offset + piece.start, is_whole, is_masked, query)
        offset += len(text)


def _first_tokens(aligner: Aligner, piece: Piece) -> Ints:
    """The place of each character's first token, when text is fed by character."""
    return np.append(len(aligner.prefix), piece.of_character + 1)[:-1]
