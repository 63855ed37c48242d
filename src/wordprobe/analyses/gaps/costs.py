"""For `plan`: the gap probe's own code, timed on a part of the work."""

from collections.abc import Mapping, Sequence

import torch

from wordprobe.analyses.gaps.fitting import GapFitter, gap_scores, ngram_scores
from wordprobe.analyses.gaps.gold import GoldGaps
from wordprobe.analyses.gaps.logistic import GapInputs, Regression
from wordprobe.analyses.gaps.ngrams import NgramFloor
from wordprobe.analyses.gaps.settings import Gaps
from wordprobe.analyses.probe.costs import dump_bytes, dumped, encoding_seconds
from wordprobe.analyses.probe.keys import ProbeKeys
from wordprobe.analyses.probe.trials import Sample
from wordprobe.analyses.probe.workplace import Workplace
from wordprobe.corpora.records import within_budget
from wordprobe.study.stopwatch import seconds_of
from wordprobe.study.workload import Cost, Workload

MOST_NGRAMS = 100_000  # characters; beyond that, time grows in proportion


def cost(workload: Workload, corpus: str, gaps: Gaps) -> Cost:
    keys, prepared, curve = workload.params.part(ProbeKeys), workload.corpus(corpus), gaps.curve
    train, dev, test = sizes = prepared.summary.characters
    train, dev = (min(size, gaps.characters or size) for size in (train, dev))
    cs, available = keys.probe.c_choices or (keys.probe.c,), sum(map(len, prepared.for_attention))
    seconds = workload.reading_seconds(corpus, sum(sizes))
    held_out = {"dev": within_budget(prepared.splits["dev"], dev), "test": prepared.splits["test"]}
    scored = {split: GoldGaps(sentences) for split, sentences in held_out.items()}
    scoring = len(cs) * 2 * seconds_of(lambda: _score(scored))  # alone, and with n-grams

    def sample_seconds(size: int, layers: int) -> float:
        layer = _layer_seconds(workload, corpus, size, cs) + scoring
        return _floor_seconds(workload, corpus, size, scored, whole=True) + layers * layer

    seconds += sample_seconds(train, len(dumped(workload)))
    for size in {size for size in curve.sizes if size < train}:
        seconds += curve.samples * sample_seconds(size, 1)
    for size in {size for size in curve.ngram_sizes if train < size <= available}:
        seconds += _floor_seconds(workload, corpus, size, scored, whole=False)
    if keys.features.store:
        return Cost(seconds + workload.hashing_seconds(dump_bytes(workload, sum(sizes))))
    seconds += encoding_seconds(workload, corpus, train + dev + test)
    return Cost(seconds, passing_bytes=dump_bytes(workload, train + dev + test))


def _layer_seconds(workload: Workload, corpus: str, size: int, cs: Sequence[float]) -> float:
    sample = Sample(workload, corpus, size, layers=1)
    gaps, (vectors,) = GoldGaps(sample.gold.sentences), sample.shard("train", 0, [1])

    def fit() -> None:
        given = torch.ones(len(gaps.after), 1)
        inputs = GapInputs(vectors, torch.from_numpy(gaps.after), given).to(sample.place.device)
        regression = Regression(inputs, torch.from_numpy(gaps.cuts))
        for c in 2 * list(cs):  # alone, and with n-grams
            regression.fit([c] * inputs.columns)

    if not len(gaps.cuts):
        return 0
    return sample.scale * workload.once(("gaps", corpus, gaps.characters), lambda: seconds_of(fit))


def _score(scored: Mapping[str, GoldGaps]) -> None:
    if len(scored["dev"].cuts):
        gap_scores(scored, {split: gaps.cuts.astype(float) for split, gaps in scored.items()}, 1)


def _floor_seconds(
    workload: Workload, corpus: str, size: int, scored: Mapping[str, GoldGaps], whole: bool
) -> float:
    """For all the floors of a sample, or for that of n-grams alone."""
    tried = min(size, MOST_NGRAMS)

    def fit() -> object:
        train = GoldGaps(within_budget(workload.corpus(corpus).for_attention, tried))
        gaps = {**scored, "train": train}
        if not all(len(part.cuts) for part in gaps.values()):
            return None
        if not whole:
            return ngram_scores(NgramFloor(train, gaps["dev"]), gaps)
        starts = {split: torch.ones(part.characters) for split, part in gaps.items()}
        return GapFitter(gaps, starts, Workplace()).floors()

    key = ("gap floor", corpus, tried, whole)
    return size / tried * workload.once(key, lambda: seconds_of(fit), needs_model=False)
