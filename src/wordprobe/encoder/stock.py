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
        usual = self._model.config._attn_implementation
        self._model.set_attn_implementation("eager")  # the only one that gives its weights
        try:
            output, _ = self._run(batch, output_attentions=True)
        finally:
            self._model.set_attn_implementation(usual)
        weights = torch.stack(output.attentions, 1).float()
        return [weights[row, ..., : len(ids), : len(ids)] for row, ids in enumerate(batch)]

    @torch.inference_mode(False)
    @torch.enable_grad()
    def is_causal(self, ids: list[int]) -> bool:
        """Whether the first token is blind to those after it. No config says so reliably.

        Its gradient by them is then exactly zero. Comparing two outputs would not do: in a
        mixture of experts, other tokens change the rounding.
        """
        embedded: list[Tensor] = []
        hook = self._model.get_input_embeddings().register_forward_hook(
            lambda _module, _inputs, vectors: embedded.append(vectors)
        )
        try:
            first = self._run([ids], output_hidden_states=True)[0].hidden_states[-1][0, 0]
        finally:
            hook.remove()
        uneven = torch.linspace(0, 1, len(first)).to(first)  # normalisation fixes the plain sum
        (gradient,) = torch.autograd.grad(first @ uneven, embedded[0])
        return not gradient[0, 1:].any()

    def _run(self, batch: Sequence[list[int]], **wanted: bool) -> tuple[Any, Tensor]:
        ids = pad(batch, self._padding).to(self._model.device)
        mask = pad([[1] * len(row) for row in batch], 0).to(self._model.device)
        return self._model(input_ids=ids, attention_mask=mask, **wanted), mask
