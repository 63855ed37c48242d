"""Interventions in a stock model, whose layers we do not run ourselves.

They know no architecture by name, so `soundness.py` tries them on each model before use.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from wordprobe.encoder.interventions import Blocking, Start

SOFTMAXES = (torch.softmax, torch.Tensor.softmax, torch.nn.functional.softmax)


@contextmanager
def starting(model: Any, start: Start, is_token: Tensor) -> Iterator[None]:
    """Give the layer above `start` its states, in place of those that the model has computed."""
    calls = count()  # and not a layer's index, since ALBERT runs one layer many times

    def replace(_layer: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        if next(calls) != start.layer:
            return inputs
        return (inputs[0].index_put((is_token,), start.states), *inputs[1:])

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
