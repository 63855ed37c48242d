"""What a fine-tuning leaves behind."""

from wordprobe.models.settings import Tokenization
from wordprobe.scores.intervals import Estimate
from wordprobe.storage import Record, Stored


class Rival(Record):
    """What the tuned model must beat, on the main metric, for the task to count as learned."""

    score: Estimate
    gain: Estimate  # the tuned model's, paired


class TaskResult(Stored):
    """Dev scores. With several seeds, each is the mean over them."""

    format: int = 2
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
    rivals: dict[str, Rival] = {}  # none in format 1
    over_seeds: Estimate | None = None  # the main score, with the spread over seeds in its interval
    by_step: dict[int, Estimate] = {}  # the main score at each step that is probed

    @property
    def seeds_disagree(self) -> bool:
        """Whether a seed's score lies outside the interval of the seeds' mean."""
        score = self.scores[self.metric]
        if len(self.by_seed) == 1 or score.low is None or score.high is None:
            return False
        return min(self.by_seed) < score.low or max(self.by_seed) > score.high

    @property
    def learned(self) -> bool:
        """Whether the paired gains over the trivial baseline and every rival lie above zero."""
        return self.gain.sign > 0 and all(rival.gain.sign > 0 for rival in self.rivals.values())
