"""What knockout will take, from a trial of its first shards."""

from wordprobe.analyses.knockout.keys import KnockoutKeys
from wordprobe.corpora.records import within_budget
from wordprobe.scores.ngrams import Bigrams
from wordprobe.study.cells import Origin
from wordprobe.study.stopwatch import seconds_each, seconds_of
from wordprobe.study.workload import TEXT_TRIAL, Cost, Workload


def knockout_cost(workload: Workload, origin: Origin) -> Cost:
    from wordprobe.analyses.knockout.passes import knockout_shards, losses
    from wordprobe.models.masking import require_masked_lm

    if not workload.passes(require_masked_lm):
        return Cost()
    knockout, encoder = workload.params.part(KnockoutKeys).knockout, workload.encoder
    corpus, windows = workload.corpus(origin.corpus), knockout.layers(encoder.depth)
    test = within_budget(corpus.splits["test"], knockout.characters)
    shards = list(knockout_shards(test, windows))

    def run(count: int) -> int:
        for shard in shards[:count]:
            losses(windows, workload.params.seed, encoder, shard)
        return sum(len(sentence) for shard in shards[:count] for sentence in shard)

    passes = sum(map(len, test)) * seconds_each(run, 1, len(shards))
    size = sum(map(len, corpus.for_attention))
    texts = [sentence.text for sentence in within_budget(corpus.for_attention, TEXT_TRIAL)]
    counting = seconds_of(lambda: Bigrams(texts)) * size / sum(map(len, texts))
    return Cost(passes + counting + workload.reading_seconds(origin.corpus, size))
