"""What can be had without any language model."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

from wordprobe.analyses.floors.results import FloorResult
from wordprobe.arrays import Ints
from wordprobe.corpora.records import SPLITS, Splits
from wordprobe.intervals import Estimate
from wordprobe.segmentation.counts import F1Counts, f1_replicates
from wordprobe.segmentation.scores import Gold, require_trainable
from wordprobe.segmentation.tags import TAGS, Decoding
from wordprobe.segmentation.windows import CODE_POINTS, NGRAM_CS, windows, with_bigrams

REACH = 2
TOLERANCE = 1e-7  # scikit-learn's own stops early enough to move F1 by tenths of a point


def measure_floors(splits: Splits, decoding: Decoding) -> FloorResult:
    train, dev, test = (Gold(splits[split]) for split in SPLITS)
    require_trainable(train)
    ngram_tags, ngram_c = _ngram_tags(train, dev, test, decoding)
    counts = {
        kind: F1Counts.of(test.ratios(test.decode(tags, decoding))["f1"])
        for kind, tags in (("commonest", _commonest_tags(train, test)), ("ngram", ngram_tags))
    }
    f1 = {kind: Estimate.of(f1_replicates([counts[kind]], test.identity)) for kind in counts}
    return FloorResult(test_set=test.identity, ngram_c=ngram_c, counts=counts, f1=f1)


def _commonest_tags(train: Gold, test: Gold) -> Ints:
    """Each character's commonest tag; for an unseen character, the commonest of all."""
    seen = np.zeros((CODE_POINTS, len(TAGS)), dtype=np.int32)
    np.add.at(seen, (windows(train, REACH)[:, REACH], train.tags), 1)
    counts = seen[windows(test, REACH)[:, REACH]]
    return np.where(counts.any(1), counts.argmax(1), seen.sum(0).argmax())


def _ngram_tags(train: Gold, dev: Gold, test: Gold, decoding: Decoding) -> tuple[Ints, float]:
    """Logistic regression on the characters and bigrams in a window, with C chosen on dev."""

    def ngrams(gold: Gold) -> Ints:
        return with_bigrams(windows(gold, REACH))

    encoder = OneHotEncoder(handle_unknown="ignore")
    inputs, dev_inputs = encoder.fit_transform(ngrams(train)), encoder.transform(ngrams(dev))
    with threadpool_limits(1):  # the products are sparse, and threads only get in their way
        fits = [
            LogisticRegression(C=c, solver="newton-cg", tol=TOLERANCE).fit(inputs, train.tags)
            for c in NGRAM_CS
        ]
    best = max(fits, key=lambda fit: dev.f1(fit.predict(dev_inputs), decoding))
    return best.predict(encoder.transform(ngrams(test))), best.C
