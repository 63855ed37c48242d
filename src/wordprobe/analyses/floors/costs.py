"""For `plan`: the floors, timed on two parts of the text."""

from math import ceil, log

from wordprobe.analyses.floors.floors import measure_floors
from wordprobe.corpora.records import SPLITS, within_budget
from wordprobe.study.stopwatch import seconds_of
from wordprobe.study.workload import Cost, Workload

SMALLER, LEAST_LARGER = 60_000, 180_000  # training characters
LARGER_SHARE = 0.05
STEEPEST = 1.3  # so that one slow trial cannot multiply the estimate


def cost(workload: Workload, corpus: str) -> Cost:
    """The time grows a little faster than the text, and the two trials show by what power."""
    prepared = workload.corpus(corpus)
    sizes = dict(zip(SPLITS, prepared.summary.characters, strict=True))
    whole = sizes["train"]

    def seconds_at(characters: float) -> float:
        budgets = {split: ceil(size * characters / whole) for split, size in sizes.items()}
        part = {split: within_budget(prepared.splits[split], budgets[split]) for split in SPLITS}
        return seconds_of(lambda: measure_floors(part, "boundary"))

    larger = min(max(LEAST_LARGER, LARGER_SHARE * whole), whole)
    seconds = seconds_at(larger)
    if larger < whole:
        power = log(seconds / seconds_at(SMALLER), larger / SMALLER)
        seconds *= (whole / larger) ** min(max(power, 1), STEEPEST)
    return Cost(seconds + workload.reading_seconds(corpus, sum(sizes.values())))
