"""A trained probe."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Linear:
    """`weight` is [width, tags], for vectors as the model gives them."""

    weight: Tensor
    bias: Tensor

    def logits(self, vectors: Tensor) -> Tensor:
        return self.bias.addmm(vectors.float(), self.weight)
