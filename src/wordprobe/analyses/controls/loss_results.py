"""What measuring a control's own loss leaves behind."""

import numpy as np
from pydantic import Field

from wordprobe.scores.intervals import ratio_replicates
from wordprobe.storage import Floats, Stored


class LossResult(Stored):
    """Sums for each test sentence: enough for a paired interval."""

    test_set: str
    different_sentences: int
    characters: int
    predictions: list[int] = Field(default_factory=list)
    base_bits: list[float] = Field(default_factory=list)
    bits: list[list[float]] = Field(default_factory=list)  # for each draw of heads
    causal: bool = False  # then every next token is predicted, and otherwise masked characters
    refusal: str | None = None  # why the model has no values

    def base(self) -> Floats:
        """Replicates of the base model's bits for each prediction."""
        return ratio_replicates(self.base_bits, self.predictions, int(self.test_set, 16))

    def runs(self) -> Floats:
        """The same for each of the control's checkpoints."""
        seed = int(self.test_set, 16)
        return np.array([ratio_replicates(bits, self.predictions, seed) for bits in self.bits])
