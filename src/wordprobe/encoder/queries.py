"""Passes that are read at chosen tokens only."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wordprobe.arrays import Ints
from wordprobe.encoder.interventions import Blocking, Start
from wordprobe.encoder.model import Encoder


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
        starts = np.cumsum([0, *map(len, self._inputs)])
        rows = [
            start + queries[index].places for start, index in zip(starts, indices, strict=False)
        ]
        self.rows = self.joined(rows)  # where the places are in a layer's [tokens, width]

    def joined(self, parts: Iterable[NDArray[Any]]) -> Tensor:
        """One array for each query, as one tensor beside the model."""
        return torch.from_numpy(np.concatenate(list(parts))).to(self._encoder.device)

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
    encoder: Encoder, queries: Sequence[Query], read: Callable[[Batch], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """Each of `read`'s [places, ...] for all of `queries` in order, on the CPU."""
    ends = np.cumsum([0] + [len(query.places) for query in queries])
    found: dict[str, Tensor] = {}

    def run(indices: list[int]) -> None:
        rows = torch.cat([torch.arange(ends[index], ends[index + 1]) for index in indices])
        for name, values in read(Batch(encoder, queries, indices)).items():
            if not values.isfinite().all():
                raise encoder.checkpoint.unsupported("its outputs are not finite")
            if name not in found:
                found[name] = torch.empty(ends[-1], *values.shape[1:])
            found[name][rows] = values.float().cpu()

    for _ in encoder.in_batches([query.ids for query in queries], run):
        pass
    return found
