"""For `plan`: the gap probe's own code, timed on a part of the work."""

from collections.abc import Sequence

import torch

from wordprobe.analyses.gaps.gold import GoldGaps
from wordprobe.analyses.gaps.logistic import Regression
from wordprobe.analyses.gaps.ngrams import NgramFloor
from wordprobe.analyses.gaps.settings import Gaps
from wordprobe.analyses.probe.costs import dump_bytes, dumped, encoding_seconds
from wordprobe.analyses.probe.keys import ProbeKeys
from wordprobe.analyses.probe.trials import Sample
from wordprobe.corpora.pools import within_budget
from wordprobe.study.stopwatch import seconds_of
from wordprobe.study.workload import Cost, Workload

MOST_NGRAMS = 100_000  # characters; beyond that, time grows in proportion


def cost(workload: Workload, corpus: str, gaps: Gaps) -> Cost:
    keys, prepared, curve = workload.params.part(ProbeKeys), workload.corpus(corpus), gaps.curve
    train, dev, test = sizes = prepared.summary.characters
    train, dev = (min(size, gaps.characters or size) for size in (train, dev))
    cs, available = keys.probe.c_choices or (keys.probe.c,), sum(map(len, prepared.for_attention))
    seconds = workload.reading_seconds(corpus, sum(sizes))
    seconds += len(dumped(workload)) * _layer_seconds(workload, corpus, train, cs)
    seconds += _ngram_seconds(workload, corpus, train, folds=True)
    for size in {size for size in curve.sizes if size < train}:
        floor = _ngram_seconds(workload, corpus, size, folds=True)
        seconds += curve.samples * (floor + _layer_seconds(workload, corpus, size, cs))
    for size in {size for size in curve.ngram_sizes if train < size <= available}:
        seconds += _ngram_seconds(workload, corpus, size, folds=False)
    if keys.features.store:
        return Cost(seconds + workload.hashing_seconds(dump_bytes(workload, sum(sizes))))
    seconds += encoding_seconds(workload, corpus, train + dev + test)
    return Cost(seconds, passing_bytes=dump_bytes(workload, train + dev + test))


def _layer_seconds(workload: Workload, corpus: str, size: int, cs: Sequence[float]) -> float:
    sample = Sample(workload, corpus, size, layers=1)
    gaps, (vectors,) = GoldGaps(sample.gold.sentences), sample.shard("train", 0, [1])

    def fit() -> None:
        inputs = torch.cat([vectors[gaps.after - 1], vectors[gaps.after]], 1).float()
        regression = Regression(inputs.to(sample.place.device), torch.from_numpy(gaps.cuts))
        for c in 2 * list(cs):  # alone, and with n-grams
            regression.fit([c] * inputs.shape[1])

    if not len(gaps.cuts):
        return 0
    return sample.scale * workload.once(("gaps", corpus, gaps.characters), lambda: seconds_of(fit))


def _ngram_seconds(workload: Workload, corpus: str, size: int, folds: bool) -> float:
    prepared, tried = workload.corpus(corpus), min(size, MOST_NGRAMS)

    def fit() -> object:
        train = GoldGaps(within_budget(prepared.for_attention, tried))
        dev = GoldGaps(within_budget(prepared.splits["dev"], tried))
        floor = NgramFloor(train, dev) if len(train.cuts) and len(dev.cuts) else None
        return floor and folds and floor.out_of_fold

    key = ("gap floor", corpus, tried, folds)
    return size / tried * workload.once(key, lambda: seconds_of(fit), needs_model=False)
