"""The forward pass of any other model: padded batches through stock transformers."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor

from wordprobe.models.interventions import BlockedSoftmax, Blocking, Start, starting
from wordprobe.models.products import fast_linear_maps


def pad(rows: Sequence[Sequence[int]], value: int, length: int = 0) -> Tensor:
    length = length or max(map(len, rows))
    return torch.tensor([[*row, *[value] * (length - len(row))] for row in rows])


def _unpadded(states: Tensor, mask: Tensor) -> Tensor:
    """[tokens, width], on the inputs' device even if the layer lies on another."""
    return states.to(mask.device)[mask.bool()]


class StockModel:
    def __init__(self, model: Any, padding: int) -> None:
        self._model = model
        self._padding = padding
        model.config.use_cache = False

    def hidden(self, batch: Sequence[list[int]], start: Start | None = None) -> Iterator[Tensor]:
        """Each layer's [tokens, width], from the embeddings or `start` up."""
        output, mask = self._run(batch, start, output_hidden_states=True)
        layers = (_unpadded(states, mask) for states in output.hidden_states)
        return chain([start.states], islice(layers, start.layer + 1, None)) if start else layers

    def last(
        self,
        batch: Sequence[list[int]],
        rows: Tensor,
        start: Start | None = None,
        blocking: Blocking | None = None,
    ) -> Tensor:
        """The last layer's [rows, width]."""
        if start and start.layer == self._model.config.num_hidden_layers:
            return start.states[rows]
        output, mask = self._run(batch, start, blocking)
        return _unpadded(output[0], mask)[rows]

    def continued(self, ids: Tensor, positions: Tensor, allowed: Tensor, cache: Any) -> Tensor:
        """The last layer's [rows, tokens, width] for more tokens, which join those in `cache`.

        `allowed` is [rows, 1, tokens, all tokens], and says which each may attend to.
        """
        device, dtype = self._model.device, self._model.dtype
        mask = torch.zeros(allowed.shape, dtype=dtype).masked_fill(~allowed, torch.finfo(dtype).min)
        names = inspect.signature(self._model.forward).parameters  # transformers is renaming it
        with fast_linear_maps(device):
            output = self._model(
                input_ids=ids.to(device),
                position_ids=positions.to(device),
                attention_mask=mask.to(device),
                use_cache=True,
                **{"cache" if "cache" in names else "past_key_values": cache},
            )
        return output[0].to(device)

    def gradients(
        self, batch: Sequence[list[int]], rows: Tensor, by_last: Callable[[Tensor], Tensor]
    ) -> Sequence[Tensor]:
        """A loss's gradient [tokens, width] in each layer but the embeddings and the last.

        `by_last` gives that gradient at the last layer's [rows, width].
        """

        def tracked(_module: Any, _inputs: Any, vectors: Tensor) -> Tensor:
            return vectors.clone() if vectors.requires_grad else vectors.requires_grad_().clone()

        with self._model.get_input_embeddings().register_forward_hook(tracked):
            output, mask = self._run(batch, output_hidden_states=True)
        last = _unpadded(output.last_hidden_state, mask)[rows]
        found = torch.autograd.grad(last, output.hidden_states[1:-1], by_last(last.detach()))
        return [_unpadded(gradient, mask) for gradient in found]

    def attention(
        self, batch: Sequence[list[int]], blocking: Blocking | None = None
    ) -> list[Tensor]:
        """For each sequence, [layers, heads, tokens, tokens]."""
        with self._eager():
            output, mask = self._run(batch, None, blocking, output_attentions=True)
        weights = torch.stack([layer.to(mask.device) for layer in output.attentions], 1).float()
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

    @contextmanager
    def _eager(self) -> Iterator[None]:
        """Use the only implementation of attention whose weights can be read or changed."""
        usual = self._model.config._attn_implementation
        self._model.set_attn_implementation("eager")
        try:
            yield
        finally:
            self._model.set_attn_implementation(usual)

    def _run(
        self,
        batch: Sequence[list[int]],
        start: Start | None = None,
        blocking: Blocking | None = None,
        **wanted: bool,
    ) -> tuple[Any, Tensor]:
        ids = pad(batch, self._padding).to(self._model.device)
        mask = pad([[1] * len(row) for row in batch], 0).to(self._model.device)
        with ExitStack() as interventions, fast_linear_maps(ids.device):
            if start:
                interventions.enter_context(starting(self._model, start, mask.bool()))
            if blocking:
                interventions.enter_context(self._eager())
                interventions.enter_context(BlockedSoftmax(blocking, ids.shape[1]))
            return self._model(input_ids=ids, attention_mask=mask, **wanted), mask
