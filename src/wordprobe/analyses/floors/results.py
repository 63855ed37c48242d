"""What the floors leave behind."""

from wordprobe.scores.intervals import Estimate
from wordprobe.scores.words import F1Counts
from wordprobe.storage import Stored


class FloorResult(Stored):
    test_set: str
    ngram_c: float
    counts: dict[str, F1Counts]
    f1: dict[str, Estimate]
