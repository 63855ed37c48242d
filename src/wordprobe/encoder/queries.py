"""Passes that are read at a few tokens only, and inputs with characters masked."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wordprobe.arrays import Ints
from wordprobe.encoder.alignment import Aligner, Piece
from wordprobe.encoder.interventions import Blocking, Start
from wordprobe.encoder.model import Encoder
from wordprobe.encoder.refusals import CannotMeasureError


@dataclass(frozen=True)
class Query:
    """One input to the model, and the places of the tokens at which it is read."""

    ids: list[int]
    places: Ints


class Batch:
    """Queries that run together. `indices` says which they are."""

    def __init__(self, encoder: Encoder, queries: Sequence[Query], indices: list[int]) -> None:
        self.indices = indices
        self._encoder = encoder
        self._inputs = [queries[index].ids for index in indices]
        self.rows = self.rows_of([queries[index].places for index in indices])

    def rows_of(self, places: Sequence[Ints]) -> Tensor:
        """Where each query's `places` are in a layer's [tokens, width]."""
        starts = np.cumsum([0, *map(len, self._inputs)])[:-1]
        rows = np.concatenate([start + inner for start, inner in zip(starts, places, strict=True)])
        return torch.from_numpy(rows).to(self._encoder.device)

    def layers(self, start: Start | None = None) -> Iterator[tuple[int, Tensor]]:
        """Each layer's number and [tokens, width], from the embeddings or `start` up."""
        return enumerate(self._encoder.hidden(self._inputs, start), start.layer if start else 0)

    def starts(self, layers: Iterable[int]) -> dict[int, Start]:
        """The intact states of `layers`, from which other passes can set out."""
        wanted, starts = set(layers), {}
        for layer, states in self.layers():
            if layer in wanted:
                starts[layer] = Start(layer, states)
            if len(starts) == len(wanted):
                break
        return starts

    def last(self, start: Start | None = None, blocking: Blocking | None = None) -> Tensor:
        """The last layer's [places, width], query after query."""
        return self._encoder.last(self._inputs, self.rows, start, blocking)


@torch.inference_mode()
def read_queries(
    encoder: Encoder, queries: Sequence[Query], read: Callable[[Batch], Tensor]
) -> list[Tensor]:
    """Each query's part of `read`'s [places, ...], on the CPU."""

    def run(indices: list[int]) -> dict[int, Tensor]:
        values = read(Batch(encoder, queries, indices)).float().cpu()
        parts = values.split([len(queries[index].places) for index in indices])
        return dict(zip(indices, parts, strict=True))

    found: dict[int, Tensor] = {}
    for parts in encoder.in_batches([query.ids for query in queries], run):
        found |= parts
    return [found[index] for index in range(len(queries))]


def require_maskable(aligner: Aligner) -> None:
    if aligner.tokenizer.mask_token_id is None:
        raise CannotMeasureError("the model has no mask token")
    if not aligner.by_character:
        raise CannotMeasureError(
            "the model's tokens can span characters, so one cannot be masked alone",
            "Set `model.tokens: characters`, or pass --tokens characters.",
        )


def first_tokens(aligner: Aligner, piece: Piece) -> Ints:
    """The place of each character's first token, when text is fed by character."""
    return np.append(len(aligner.prefix), piece.of_character + 1)[:-1]


def masked(aligner: Aligner, piece: Piece, characters: Iterable[int]) -> Query:
    """The piece with every token of `characters` masked, to be read at the last of each."""
    ids, firsts, chosen = list(piece.ids), first_tokens(aligner, piece), list(characters)
    for character in chosen:
        for place in range(firsts[character], piece.of_character[character] + 1):
            ids[place] = aligner.tokenizer.mask_token_id
    return Query(ids, piece.of_character[chosen])
