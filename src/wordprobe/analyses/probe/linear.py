"""A trained probe."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Linear:
    """`weight` is [width, tags], for vectors as the model gives them."""

    weight: Tensor
    bias: Tensor

    @classmethod
    def unpack(cls, tensor: Tensor) -> "Linear":
        """From one tensor whose last row is the bias."""
        return cls(tensor[:-1], tensor[-1])

    def pack(self) -> Tensor:
        return torch.cat([self.weight, self.bias[None]])

    def logits(self, vectors: Tensor) -> Tensor:
        return self.bias.addmm(vectors.float(), self.weight)
