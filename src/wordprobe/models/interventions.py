"""What a forward pass can be told to do differently.

The hooks for a stock model know no architecture by name, so `soundness.py` tries them first.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

SOFTMAXES = (torch.softmax, torch.Tensor.softmax, torch.nn.functional.softmax)


@dataclass(frozen=True)
class Start:
    """Take `states`, [tokens, width], as a layer's vectors, and run only the layers above it."""

    layer: int
    states: Tensor


@dataclass(frozen=True)
class Blocking:
    """In `layers`, which count from 1, the two tokens of each pair cannot attend to each other."""

    layers: range
    pairs: Sequence[Sequence[tuple[int, int]]]  # for each sequence of the batch

    def allowed(self, sequences: slice, length: int) -> Tensor:
        """Whether a query may see a key: [sequences, 1, length, length], alike for all heads."""
        chosen = self.pairs[sequences]
        allowed = torch.ones(len(chosen), 1, length, length, dtype=torch.bool)
        for row, pairs in enumerate(chosen):
            firsts, seconds = [first for first, _ in pairs], [second for _, second in pairs]
            allowed[row, 0, firsts + seconds, seconds + firsts] = False
        return allowed


@contextmanager
def starting(model: Any, start: Start, is_token: Tensor) -> Iterator[None]:
    """Give the layer above `start` its states, in place of those that the model has computed."""
    calls = count()  # and not a layer's index, since ALBERT runs one layer many times

    def replace(_layer: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        if next(calls) != start.layer:
            return inputs
        device = inputs[0].device
        return (inputs[0].index_put((is_token.to(device),), start.states.to(device)), *inputs[1:])

    lists = [module for module in model.modules() if isinstance(module, torch.nn.ModuleList)]
    depth = model.config.num_hidden_layers
    with ExitStack() as hooks:
        for layer in next((layers for layers in lists if len(layers) == depth), lists[0]):
            hooks.enter_context(layer.register_forward_pre_hook(replace))
        yield


class BlockedSoftmax(TorchFunctionMode):
    """Blocks attention where every eager implementation has it: in one softmax a layer."""

    def __init__(self, blocking: Blocking, length: int) -> None:
        super().__init__()
        self._layers = blocking.layers
        self._allowed = blocking.allowed(slice(None), length)
        self._layer = 0

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in SOFTMAXES and args[0].shape[2:] == self._allowed.shape[2:]:
            self._layer += 1
            if self._layer in self._layers:
                scores, *others = args
                blocked = ~self._allowed.to(scores.device)
                args = (scores.masked_fill(blocked, -torch.inf), *others)
        return function(*args, **(kwargs or {}))
