"""Word F1 as it is stored: by sentence, so that any two scores can be paired later."""

from collections.abc import Sequence

import numpy as np

from wordprobe.arrays import Floats
from wordprobe.segmentation.scores import Ratio, replicates
from wordprobe.storage import Record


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
