"""The head with which a model was pretrained: from its last layer to its vocabulary."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.networks import MissingHeadError, Placement
from wordprobe.models.products import fast_linear_maps
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.settings import Precision

LOGITS_AT_ONCE = 2**25


def with_language_head(
    checkpoint: Checkpoint,
    precision: Precision = "float32",
    merge: bool = True,
    device: Placement = None,
) -> Any:
    """The network under its masked-LM or next-token head. No weight of that is ever drawn."""
    network_class = checkpoint.head_class()
    if network_class:
        with suppress(MissingHeadError):
            return checkpoint.model(network_class, precision, merge, device)
    raise CannotMeasureError(
        "the checkpoint has no masked-LM or next-token head on these layers",
        "Choose one that was saved with its head.",
    )


class LanguageHead:
    """Runs the head alone, on just the vectors whose predictions are wanted."""

    def __init__(self, network: Any, any_input: list[int]) -> None:
        self._network = network
        self._any_input = any_input
        self._layers = getattr(network.base_model, "decoder", network.base_model)  # as in OPT

    def bits(self, vectors: Tensor, targets: Tensor) -> Tensor:
        """The loss on each of the token ids `targets`, from the last layer's [tokens, width]."""
        nats = [
            torch.nn.functional.cross_entropy(self.logits(block), wanted, reduction="none")
            for block, wanted in zip(self._blocks(vectors), self._blocks(targets), strict=True)
        ]
        return torch.cat(nats) / math.log(2)

    def gradient(self, vectors: Tensor, targets: Tensor) -> Tensor:
        """Of the `bits` of `targets`, at the last layer's [tokens, width]."""
        found = list[Tensor]()
        # A block at a time, or the logits of all would be kept for the way back.
        for block, wanted in zip(self._blocks(vectors), self._blocks(targets), strict=True):
            found += torch.autograd.grad(self.bits(block.requires_grad_(), wanted).sum(), block)
        return torch.cat(found)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Without gradients for the network's weights, which would cost as much again."""
        trained = [weight for weight in self._network.parameters() if weight.requires_grad]
        self._network.requires_grad_(False)
        try:
            yield
        finally:
            for weight in trained:
                weight.requires_grad_()

    def entropy(self, vectors: Tensor) -> Tensor:
        """Of each prediction, in bits."""
        chances = (self.logits(block).softmax(1) for block in self._blocks(vectors))
        return torch.cat([torch.special.entr(block).sum(1) for block in chances]) / math.log(2)

    def logits(self, vectors: Tensor) -> Tensor:
        """[tokens, vocabulary], by the network's own code, with `vectors` as its layers' output.

        Heads differ in their parts, and some scale or cap their logits outside any module.
        """

        def replace(_layers: Any, _inputs: Any, output: Any) -> None:
            output.last_hidden_state = vectors[None]

        skipped = copy.deepcopy(self._any_output)  # which a caller's own hook may change
        with _returning(self._layers, skipped), self._layers.register_forward_hook(replace):
            return self.stock_logits(self._any_input)

    @cached_property
    def _any_output(self) -> Any:
        """What the layers return for `_any_input`. It stands in for running them again."""
        outputs = []
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            self._layers.register_forward_hook(lambda *call: outputs.append(call[-1])),
        ):
            self.stock_logits(self._any_input)
        # Without the cache, but with the pooled vector, which a next-sentence head reads.
        tensors = {name: part for name, part in outputs[0].items() if isinstance(part, Tensor)}
        return type(outputs[0])(**tensors)

    def stock_logits(self, ids: list[int]) -> Tensor:
        inputs = torch.tensor([ids], device=self._network.device)
        with fast_linear_maps(inputs.device):
            return self._network(input_ids=inputs)[0][0].float()

    def _blocks(self, rows: Tensor) -> tuple[Tensor, ...]:
        return rows.split(LOGITS_AT_ONCE // self._network.config.vocab_size)


@contextmanager
def _returning(module: Any, output: Any) -> Iterator[None]:
    """Let `module` return `output` without running."""
    own = vars(module).get("forward")  # accelerate sets one, on a network that it has spread
    module.forward = lambda *_, **__: output
    try:
        yield
    finally:
        del module.forward
        if own:
            module.forward = own
