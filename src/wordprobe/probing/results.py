"""What dumps, probes and floors leave behind."""

from collections.abc import Sequence

import numpy as np

from wordprobe.arrays import Floats
from wordprobe.config import Decoding, Recipe
from wordprobe.intervals import Estimate
from wordprobe.probing.scores import Ratio, replicates
from wordprobe.storage import Record, Stored


class DumpInfo(Stored):
    layers: list[int]
    depth: int
    width: int
    dtype: str
    stored: bool
    by_character: bool
    causal: bool
    shards: dict[str, list[int]]  # the number of sentences in each shard of each split
    unknown: list[int]  # [UNK] characters in each test sentence


class F1Counts(Record):
    """F1's numerator and denominator in each test sentence: enough for a paired interval."""

    twice_correct: list[int]
    gold_and_predicted: list[int]

    @classmethod
    def of(cls, ratio: Ratio) -> "F1Counts":
        return cls(twice_correct=ratio[0].tolist(), gold_and_predicted=ratio[1].tolist())


def f1_replicates(runs: Sequence[F1Counts], test_set: str) -> Floats:
    ratios: list[dict[str, Ratio]] = [
        {"f1": (np.array(run.twice_correct), np.array(run.gold_and_predicted))} for run in runs
    ]
    return replicates(ratios, test_set)["f1"]


class ProbeRun(Record):
    """The probes of one checkpoint."""

    best_layer: int  # chosen on dev
    dev_f1: dict[int, float]
    counts: dict[int, F1Counts]


class ProbeResult(Stored):
    """Test scores. With several checkpoints of one model, each is the mean over them."""

    recipe: Recipe
    decoding: Decoding
    depth: int
    causal: bool
    test_set: str
    layers: dict[int, dict[str, Estimate]]
    best: dict[str, Estimate]  # at each run's best layer, with the analysis of its errors
    tokenizer_floor: F1Counts | None
    runs: list[ProbeRun]

    @property
    def best_layers(self) -> list[int]:
        return [run.best_layer for run in self.runs]

    def best_by_run(self) -> list[float]:
        counts = [run.counts[run.best_layer] for run in self.runs]
        return [100 * sum(own.twice_correct) / sum(own.gold_and_predicted) for own in counts]

    def best_replicates(self) -> Floats:
        return f1_replicates([run.counts[run.best_layer] for run in self.runs], self.test_set)


class FloorResult(Stored):
    test_set: str
    ngram_c: float
    counts: dict[str, F1Counts]
    f1: dict[str, Estimate]
