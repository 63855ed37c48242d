"""What a fine-tuning leaves behind."""

from wordprobe.encoder.tokenization import Tokenization
from wordprobe.intervals import Estimate
from wordprobe.storage import Stored


class TaskResult(Stored):
    """Dev scores. With several seeds, each is the mean over them."""

    metric: str  # the one that decides whether the task was learned
    baseline: str
    scores: dict[str, Estimate]
    baseline_scores: dict[str, Estimate]
    gain: Estimate
    by_seed: list[float]
    steps: int
    batch_size: int
    losses: list[list[float]]
    notes: dict[str, int]
    tokenization: Tokenization | None = None  # of the dev texts
    lora_rank: int | None = None  # none if all weights were tuned

    @property
    def learned(self) -> bool:
        """The paired interval of the gain over the trivial baseline lies above zero."""
        return self.gain.sign > 0
