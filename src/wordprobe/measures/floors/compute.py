"""What can be had without any language model."""

import numpy as np

from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import SPLITS, Splits
from wordprobe.jobs import Job
from wordprobe.keys import Decoding
from wordprobe.progress import progress_bar
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.ngrams import (
    CODE_POINTS,
    NGRAM_CS,
    NgramColumns,
    fit_each,
    windows,
    with_bigrams,
)
from wordprobe.scores.results import FloorResult
from wordprobe.scores.words import TAGS, F1Counts, Gold, f1_replicates, require_trainable
from wordprobe.storage import Ints, StepCache

REACH = 2


def compute(model: None, corpus: Corpus, settings: None, context: Job) -> FloorResult:
    return measure_floors(
        corpus.splits, context.needs["probe.decoding"], StepCache(context.work / "floors")
    )


def measure_floors(
    splits: Splits, decoding: Decoding, kept: StepCache = StepCache()
) -> FloorResult:
    train, dev, test = (Gold(splits[split]) for split in SPLITS)
    require_trainable(train)
    by_ngrams, ngram_c = ngram_tags(train, dev, test, decoding, kept)
    counts = {
        kind: F1Counts.of(test.ratios(test.decode(tags, decoding))["f1"])
        for kind, tags in (("commonest", _commonest_tags(train, test)), ("ngram", by_ngrams))
    }
    f1 = {kind: Estimate.of(f1_replicates([counts[kind]], test.identity)) for kind in counts}
    return FloorResult(test_set=test.identity, ngram_c=ngram_c, counts=counts, f1=f1)


def _commonest_tags(train: Gold, test: Gold) -> Ints:
    """Each character's commonest tag; for an unseen character, the commonest of all."""
    seen = np.zeros((CODE_POINTS, len(TAGS)), dtype=np.int32)
    np.add.at(seen, (windows(train, REACH)[:, REACH], train.tags), 1)
    counts = seen[windows(test, REACH)[:, REACH]]
    return np.where(counts.any(1), counts.argmax(1), seen.sum(0).argmax())


def ngram_tags(
    train: Gold, dev: Gold, test: Gold, decoding: Decoding, kept: StepCache = StepCache()
) -> tuple[Ints, float]:
    """Logistic regression on the characters and bigrams in a window, with C chosen on dev."""

    def ngrams(gold: Gold) -> Ints:
        return with_bigrams(windows(gold, REACH))

    columns = NgramColumns(ngrams(train))
    inputs, dev_inputs, test_inputs = (columns.inputs(ngrams(gold)) for gold in (train, dev, test))
    targets = train.tags[:, None] == np.arange(len(TAGS))
    dev_f1, tags = {}, {}
    with progress_bar("N-gram baseline", len(NGRAM_CS)) as advance:
        fits = fit_each(inputs, targets, NGRAM_CS, kept, advance)
        for c, weights in zip(NGRAM_CS, fits, strict=True):
            dev_f1[c] = dev.f1((dev_inputs @ weights).argmax(1), decoding)
            tags[c] = (test_inputs @ weights).argmax(1)
    best = max(dev_f1, key=dev_f1.__getitem__)
    return tags[best], best
