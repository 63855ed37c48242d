"""For `plan`: the real pass, timed on a few sentences."""

import tempfile
from collections import Counter
from pathlib import Path

from wordprobe.analyses.attention.settings import Attention
from wordprobe.analyses.attention.statistics import attention_statistics, read_sentences
from wordprobe.corpora.records import within_budget
from wordprobe.study.stopwatch import seconds_each
from wordprobe.study.workload import FIRST_TRIAL, TEXT_TRIAL, Cost, Workload


def cost(workload: Workload, corpus: str, settings: Attention) -> Cost:
    encoder, sentences = workload.encoder, workload.corpus(corpus).for_attention
    sample = within_budget(sentences, TEXT_TRIAL)
    kept = [s for s, _ in read_sentences(sample, encoder.aligner, settings.protocol, Counter())]
    if not kept:
        return Cost()
    available = sum(map(len, sentences)) * sum(map(len, kept)) / sum(map(len, sample))
    characters = min(available, settings.characters or available)

    def measure(size: int) -> int:
        with tempfile.TemporaryDirectory() as work:
            few = settings.model_copy(update={"characters": size})
            return attention_statistics(encoder, kept, few, 0, Path(work)).characters

    rate = seconds_each(measure, 3 * FIRST_TRIAL, min(characters, sum(map(len, kept))))
    return Cost(characters * rate + workload.reading_seconds(corpus, characters))
