"""Passes that are read at chosen tokens only, and inputs with characters masked."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wordprobe.corpora.records import chance
from wordprobe.models.alignment import Aligner, Piece
from wordprobe.models.interventions import Blocking, Start
from wordprobe.models.model import Model
from wordprobe.models.refusals import A_MASKED_MODEL, CannotMeasureError
from wordprobe.models.shards import Shard
from wordprobe.storage import Ints

MASKED_SHARE = 0.15


@dataclass(frozen=True)
class Query:
    """One input to the model, and the places of the tokens at which it is read."""

    ids: list[int]
    places: Ints


class Batch:
    """Queries that run together. `indices` says which they are."""

    def __init__(self, model: Model, queries: Sequence[Query], indices: list[int]) -> None:
        self.indices = indices
        self._model = model
        self._inputs = [queries[index].ids for index in indices]
        self.rows = self.rows_of(queries[index].places for index in indices)

    def rows_of(self, places: Iterable[Ints]) -> Tensor:
        """Where each query's `places` are in a layer's [tokens, width]."""
        starts = np.cumsum([0, *map(len, self._inputs)])
        return self.joined(start + own for start, own in zip(starts, places, strict=False))

    def joined(self, parts: Iterable[NDArray[Any]]) -> Tensor:
        """One array for each query, as one tensor beside the model."""
        return torch.from_numpy(np.concatenate(list(parts))).to(self._model.device)

    def layers(self, start: Start | None = None) -> Iterator[tuple[int, Tensor]]:
        """Each layer's number and [tokens, width], from the embeddings or `start` up."""
        return enumerate(self._model.hidden(self._inputs, start), start.layer if start else 0)

    def starts(self, layers: Iterable[int]) -> dict[int, Start]:
        """The intact states of `layers`, from which other passes can set out."""
        wanted, starts = set(layers), {}
        for layer, states in self.layers():
            if layer in wanted:
                starts[layer] = Start(layer, states)
            if len(starts) == len(wanted):
                break
        return starts

    def last(
        self,
        start: Start | None = None,
        blocking: Blocking | None = None,
        rows: Tensor | None = None,
    ) -> Tensor:
        """The last layer's [places, width], query after query, or else its `rows`."""
        return self._model.last(self._inputs, self.rows if rows is None else rows, start, blocking)


@torch.inference_mode()
def read_queries(
    model: Model, queries: Sequence[Query], read: Callable[[Batch], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """Each of `read`'s [places, ...] for all of `queries` in order, on the CPU."""
    ends = np.cumsum([0] + [len(query.places) for query in queries])
    found: dict[str, Tensor] = {}

    def run(indices: list[int]) -> None:
        rows = torch.cat([torch.arange(ends[index], ends[index + 1]) for index in indices])
        for name, values in read(Batch(model, queries, indices)).items():
            if not values.isfinite().all():
                raise model.checkpoint.unsupported("its outputs are not finite")
            if name not in found:
                found[name] = torch.empty(ends[-1], *values.shape[1:])
            found[name][rows] = values.float().cpu()

    for _ in model.in_batches([query.ids for query in queries], run):
        pass
    return found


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
        raise CannotMeasureError("the model has no mask token", A_MASKED_MODEL)
    if not aligner.by_character:
        raise CannotMeasureError(
            "the model's tokens can span characters, so that one cannot be masked alone",
            "Set `model.tokens: characters`, or pass --tokens characters.",
        )


def require_masked_lm(model: Model) -> None:
    """Refuse a model whose loss on a masked character cannot be taken while it is changed."""
    require_maskable(model.aligner)
    model.check_head()
    if model.causal:
        raise CannotMeasureError(
            "the model is a decoder, which restores no masked character", A_MASKED_MODEL
        )
    model.check_interventions()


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
