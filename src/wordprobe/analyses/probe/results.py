"""What the probes leave behind."""

from wordprobe.analyses.probe.settings import Recipe
from wordprobe.models.settings import Tokenization
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.words import Decoding, F1Counts, f1_replicates
from wordprobe.storage import Floats, Record, Stored


class ProbeRun(Record):
    """The probes of one checkpoint."""

    best_layer: int  # chosen on dev
    dev_f1: dict[int, float]
    counts: dict[int, F1Counts]
    dev_counts: dict[int, F1Counts] = {}
    chosen_c: dict[int, float] = {}  # if there was a choice


class ProbeResult(Stored):
    """Test scores. With several checkpoints of one model, each is the mean over them.

    Format 1 lacks the counts on dev, and all else that has a default.
    """

    format: int = 2
    recipe: Recipe
    decoding: Decoding
    depth: int
    causal: bool
    train_set: str = ""
    dev_set: str = ""
    test_set: str
    layers: dict[int, dict[str, Estimate]]
    best: dict[str, Estimate]  # at each run's best layer, with the analysis of its errors
    tokenizer_floor: F1Counts | None
    runs: list[ProbeRun]
    tokenization: Tokenization | None = None
    by_step: dict[int, list[ProbeRun]] = {}  # of checkpoints on the way to this model

    def at_step(self, step: int) -> "ProbeResult":
        """With the runs of that step of training. The last step's are the model's own."""
        return self.model_copy(update={"runs": self.by_step.get(step, self.runs)})

    @property
    def best_layers(self) -> list[int]:
        return [run.best_layer for run in self.runs]

    def best_by_run(self) -> list[float]:
        best = [run.counts[run.best_layer] for run in self.runs]
        return [100 * sum(counts.twice_correct) / sum(counts.gold_and_predicted) for counts in best]

    def best_replicates(self) -> Floats:
        return f1_replicates([run.counts[run.best_layer] for run in self.runs], self.test_set)
