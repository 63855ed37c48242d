"""The BERT family's forward pass on sentences packed end to end, with no padding.

Nearly all the time goes into four matrix products a layer. Everything else is arranged to stay
out of their way: Q, K and V come from one product, and the GELU and the sums are part of theirs.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from wordprobe.models.devices import return_freed_memory
from wordprobe.models.interventions import Blocking, Start
from wordprobe.models.products import FixedLinear

FAMILY = {"bert", "roberta", "xlm-roberta", "camembert"}


def is_packable(config: Any) -> bool:
    return (
        config.model_type in FAMILY
        and not getattr(config, "auto_map", None)
        and not getattr(config, "is_decoder", False)
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and config.hidden_act == "gelu"
    )


class _Block:
    """One layer, on the weights of stock transformers' own."""

    def __init__(self, layer: Any) -> None:
        attention = layer.attention.self
        parts = (attention.query, attention.key, attention.value)
        weight = torch.cat([part.weight.detach() for part in parts])
        for part, rows in zip(parts, weight.chunk(3), strict=True):
            part.weight.data = rows  # so that the weights are held once
        self.project = FixedLinear(weight, torch.cat([part.bias for part in parts]))
        self._mix, self._widen, self._narrow = (
            FixedLinear(part.dense.weight, part.dense.bias)
            for part in (layer.attention.output, layer.intermediate, layer.output)
        )
        self._norms = layer.attention.output.LayerNorm, layer.output.LayerNorm
        return_freed_memory()  # or the old weights would add a fifth of the model

    def finish(self, states: Tensor, attended: Tensor) -> Tensor:
        """All that follows the attention, which is done for each token alone."""
        states = self._norms[0](self._mix.then_add(attended, states))
        return self._norms[1](self._narrow.then_add(self._widen.then_gelu(states), states))


class PackedBert:
    def __init__(self, model: Any, first_position: int) -> None:
        self._model = model
        self._first_position = first_position
        self._heads = model.config.num_attention_heads
        self._blocks = [_Block(layer) for layer in model.encoder.layer]

    def hidden(self, batch: Sequence[list[int]], start: Start | None = None) -> Iterator[Tensor]:
        """Each layer's [tokens, width], from the embeddings or `start` up, only when asked for."""
        start = start or Start(0, self._embed(batch))
        states = start.states
        yield states
        for index in range(start.layer, len(self._blocks)):
            states = self._blocks[index].finish(states, self._attend(index, states, batch))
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
        states, depth = start.states, len(self._blocks)
        for index in range(start.layer, depth):
            here = blocking if blocking and index + 1 in blocking.layers else None
            mixed = self._attend(index, states, batch, blocking=here)
            if index + 1 == depth:
                return self._blocks[index].finish(states[rows], mixed[rows])
            states = self._blocks[index].finish(states, mixed)
        return states[rows]

    def gradients(
        self, batch: Sequence[list[int]], rows: Tensor, by_last: Callable[[Tensor], Tensor]
    ) -> Sequence[Tensor]:
        """A loss's gradient [tokens, width] in each layer but the embeddings and the last.

        `by_last` gives that gradient at the last layer's [rows, width].
        """
        top = len(self._blocks) - 1
        _, first = islice(self.hidden(batch), 2)
        layers = list(islice(self.hidden(batch, Start(1, first.requires_grad_())), top))
        last = self.last(batch, rows, Start(top, layers[-1]))
        return torch.autograd.grad(last, layers, by_last(last.detach()))

    def attention(self, batch: Sequence[list[int]]) -> list[Tensor]:
        """For each sequence, [layers, heads, tokens, tokens]."""
        states, depth = self._embed(batch), len(self._blocks)
        weights = [
            states.new_empty(count, depth, self._heads, length, length, dtype=torch.float32)
            for count, length in _runs(batch)
        ]
        for index in range(depth):
            mixed = self._attend(index, states, batch, weights)
            if index + 1 < depth:
                states = self._blocks[index].finish(states, mixed)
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
        runs, outputs, first_sequence = _runs(batch), [], 0
        projected = self._blocks[index].project(states).split([n * length for n, length in runs])
        for run, ((count, length), rows) in enumerate(zip(runs, projected, strict=True)):
            query, key, value = rows.view(count, length, 3, self._heads, -1).permute(2, 0, 3, 1, 4)
            if keep is None:
                sequences = slice(first_sequence, first_sequence + count)
                mask = blocking.allowed(sequences, length).to(states.device) if blocking else None
                heads = functional.scaled_dot_product_attention(query, key, value, mask)
            else:
                scores = (query @ key.mT).mul_(query.shape[-1] ** -0.5)
                keep[run][:, index] = weights = scores.softmax(-1, dtype=torch.float32)
                heads = weights.to(value.dtype) @ value
            outputs.append(heads.transpose(1, 2).reshape(count * length, -1))
            first_sequence += count
        return torch.cat(outputs)


def _runs(batch: Sequence[list[int]]) -> list[tuple[int, int]]:
    """(count, length) of each run of equally long sequences, which attend as one batch."""
    return [(len(list(run)), length) for length, run in groupby(map(len, batch))]
