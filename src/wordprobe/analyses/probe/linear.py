"""A trained probe."""

from dataclasses import dataclass

import torch
from torch import Tensor

from wordprobe.models.devices import exact_float32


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

    def to(self, device: torch.device) -> "Linear":
        return Linear(self.weight.to(device), self.bias.to(device))

    @exact_float32()
    def logits(self, vectors: Tensor) -> Tensor:
        """On the CPU. They are computed where the vectors are."""
        there = self.to(vectors.device)
        return there.bias.addmm(vectors.float(), there.weight).cpu()
