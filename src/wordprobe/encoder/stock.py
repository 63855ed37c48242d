"""The forward pass of any other model: padded batches through stock transformers."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor


def pad(rows: Sequence[Sequence[int]], value: int, length: int = 0) -> Tensor:
    length = length or max(map(len, rows))
    return torch.tensor([[*row, *[value] * (length - len(row))] for row in rows])


class StockModel:
    def __init__(self, model: Any, padding: int) -> None:
        self._model = model
        self._padding = padding
        model.config.use_cache = False

    def hidden(self, batch: Sequence[list[int]]) -> Iterator[Tensor]:
        """Each layer's [tokens, width], from the embeddings up."""
        output, mask = self._run(batch, output_hidden_states=True)
        return (states[mask.bool()] for states in output.hidden_states)

    def attention(self, batch: Sequence[list[int]]) -> list[Tensor]:
        """For each sequence, [layers, heads, tokens, tokens]."""
        self._model.set_attn_implementation("eager")  # the only one that gives its weights
        output, _ = self._run(batch, output_attentions=True)
        weights = torch.stack(output.attentions, 1).float()
        return [weights[row, ..., : len(ids), : len(ids)] for row, ids in enumerate(batch)]

    def _run(self, batch: Sequence[list[int]], **wanted: bool) -> tuple[Any, Tensor]:
        ids = pad(batch, self._padding).to(self._model.device)
        mask = pad([[1] * len(row) for row in batch], 0).to(self._model.device)
        return self._model(input_ids=ids, attention_mask=mask, **wanted), mask
