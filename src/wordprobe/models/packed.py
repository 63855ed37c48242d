"""The BERT family's forward pass on sentences packed end to end, with no padding.

Nearly all the time goes into four matrix products a layer. Everything else is arranged to stay
out of their way: Q, K and V come from one product, and the large buffers are reused, because
fresh memory costs a page fault for every 4 kB.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from wordprobe.models.devices import return_freed_memory
from wordprobe.models.interventions import Blocking, Start
from wordprobe.models.products import fixed_linear

FAMILY = {"bert", "roberta", "xlm-roberta", "camembert"}


def is_packable(config: Any) -> bool:
    return (
        config.model_type in FAMILY
        and not getattr(config, "auto_map", None)
        and not getattr(config, "is_decoder", False)
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and config.hidden_act == "gelu"
    )


class PackedBert:
    def __init__(self, model: Any, first_position: int) -> None:
        self._model = model
        self._first_position = first_position
        self._heads = model.config.num_attention_heads
        self._buffers: dict[str, Tensor] = {}
        self._maps = []  # for each layer, by name
        for layer in model.encoder.layer:
            attention = layer.attention.self
            parts = (attention.query, attention.key, attention.value)
            weight = torch.cat([part.weight.detach() for part in parts])
            bias = torch.cat([part.bias.detach() for part in parts])
            for part, rows in zip(parts, weight.chunk(3), strict=True):
                part.weight.data = rows  # so that the weights are held once
            others = {
                "mixed": layer.attention.output,
                "wide": layer.intermediate,
                "narrow": layer.output,
            }
            maps = {name: (b.dense.weight, b.dense.bias) for name, b in others.items()}
            maps["qkv"] = weight, bias
            self._maps.append({n: (fixed_linear(w, b), len(b)) for n, (w, b) in maps.items()})
            return_freed_memory()  # or the old blocks would add a fifth of the model

    def hidden(self, batch: Sequence[list[int]], start: Start | None = None) -> Iterator[Tensor]:
        """Each layer's [tokens, width], from the embeddings or `start` up, only when asked for."""
        start = start or Start(0, self._embed(batch))
        states = start.states
        yield states
        for index in range(start.layer, len(self._maps)):
            states = self._finish(index, states, self._attend(index, states, batch))
            yield states

    def last(
        self,
        batch: Sequence[list[int]],
        rows: Tensor,
        start: Start | None = None,
        blocking: Blocking | None = None,
    ) -> Tensor:
        """The last layer's [rows, width]. Most of that layer's work is done for them alone."""
        start = start or Start(0, self._embed(batch))
        states, depth = start.states, len(self._maps)
        for index in range(start.layer, depth):
            here = blocking if blocking and index + 1 in blocking.layers else None
            mixed = self._attend(index, states, batch, blocking=here)
            if index + 1 == depth:
                return self._finish(index, states[rows], mixed[rows])
            states = self._finish(index, states, mixed)
        return states[rows]

    def attention(self, batch: Sequence[list[int]]) -> list[Tensor]:
        """For each sequence, [layers, heads, tokens, tokens]."""
        states, depth = self._embed(batch), len(self._maps)
        weights = [
            states.new_empty(count, depth, self._heads, length, length, dtype=torch.float32)
            for count, length in _runs(batch)
        ]
        for index in range(depth):
            mixed = self._attend(index, states, batch, weights)
            if index + 1 < depth:
                states = self._finish(index, states, mixed)
        return [sequence for run in weights for sequence in run]

    def _embed(self, batch: Sequence[list[int]]) -> Tensor:
        ids = [token for sequence in batch for token in sequence]
        places = [place for sequence in batch for place in range(len(sequence))]
        ids_tensor, positions = torch.tensor([[ids], [places]], device=self._model.device)
        embedded: Tensor = self._model.embeddings(
            input_ids=ids_tensor,
            position_ids=positions + self._first_position,
            token_type_ids=torch.zeros_like(positions),
        )
        return embedded[0]

    def _attend(
        self,
        index: int,
        states: Tensor,
        batch: Sequence[list[int]],
        keep: list[Tensor] | None = None,
        blocking: Blocking | None = None,
    ) -> Tensor:
        projected = self._linear(index, "qkv", states)
        mixed = self._buffer("heads", states, states.shape[1])
        start = first_sequence = 0
        for run, (count, length) in enumerate(_runs(batch)):
            rows = slice(start, start + count * length)
            split = projected[rows].view(count, length, 3, self._heads, -1)
            query, key, value = split.permute(2, 0, 3, 1, 4)
            if keep is None:
                sequences = slice(first_sequence, first_sequence + count)
                mask = blocking.allowed(sequences, length).to(states.device) if blocking else None
                heads = functional.scaled_dot_product_attention(query, key, value, mask)
            else:
                scores = (query @ key.mT).mul_(query.shape[-1] ** -0.5)
                keep[run][:, index] = weights = scores.softmax(-1, dtype=torch.float32)
                heads = weights.to(value.dtype) @ value
            mixed[rows].view(count, length, self._heads, -1).copy_(heads.transpose(1, 2))
            start, first_sequence = rows.stop, first_sequence + count
        return mixed

    def _finish(self, index: int, states: Tensor, mixed: Tensor) -> Tensor:
        layer = self._model.encoder.layer[index]
        states = layer.attention.output.LayerNorm(self._linear(index, "mixed", mixed).add_(states))
        wide = torch.ops.aten.gelu_(self._linear(index, "wide", states))
        return layer.output.LayerNorm(self._linear(index, "narrow", wide).add_(states))

    def _linear(self, index: int, name: str, inputs: Tensor) -> Tensor:
        apply, width = self._maps[index][name]
        return apply(inputs, self._buffer(name, inputs, width))

    def _buffer(self, name: str, like: Tensor, width: int) -> Tensor:
        if name not in self._buffers or len(self._buffers[name]) < len(like):
            self._buffers[name] = like.new_empty(len(like), width)
        return self._buffers[name][: len(like)]


def _runs(batch: Sequence[list[int]]) -> list[tuple[int, int]]:
    """(count, length) of each run of equally long sequences, which attend as one batch."""
    return [(len(list(run)), length) for length, run in groupby(map(len, batch))]
