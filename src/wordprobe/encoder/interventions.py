"""What a forward pass can be told to do differently."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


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
