"""The bootstrap, on data with a known answer."""

import numpy as np
import pytest
from scipy.stats import bootstrap

from wordprobe.scores.intervals import Bootstrap, Estimate, percent_replicates


def test_intervals_cover_at_their_stated_rate():
    random = np.random.default_rng(0)
    totals = random.integers(5, 40, (200, 1000))  # 1,000 studies of 200 sentences
    difficulty = random.beta(8, 2, totals.shape)  # words of one sentence fail together
    first = percent_replicates(random.binomial(totals, difficulty), totals, seed=1)
    second = percent_replicates(random.binomial(totals, 0.95 * difficulty), totals, seed=1)
    widths = []
    for replicates, truth in ((first, 80), (first - second, 4)):
        estimates = [Estimate.of(study) for study in replicates.T]
        assert 0.925 < np.mean([e.low <= truth <= e.high for e in estimates]) < 0.97
        widths.append(np.mean([e.high - e.low for e in estimates]))
    assert widths[1] < widths[0]  # pairing cancels the sentences' difficulty


def test_streaming_agrees_with_scipy():
    values = np.random.default_rng(0).random(3000) ** 3
    streamed = Bootstrap(len(values), seed=0)
    for part in np.array_split(np.sort(values), 7):
        streamed.update(part, np.ones(len(part)))
    ours = Estimate.of(streamed.percent())
    theirs = bootstrap([100 * values], np.mean, method="percentile", rng=0).confidence_interval
    assert ours.value == pytest.approx(100 * values.mean())
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs), abs=0.15)


def test_nothing_to_count_is_empty_and_not_zero():
    assert Estimate.of(percent_replicates([0, 0], [0, 0], seed=0)) == Estimate(value=None)


def test_a_large_corpus_in_its_files_order_gets_the_interval_of_its_sentences():
    size = 60_000
    right = np.random.default_rng(0).random(size) < np.linspace(0.2, 1, size)  # it drifts
    replicates = percent_replicates(right, np.ones(size), seed=3)
    assert replicates[0] == pytest.approx(100 * right.mean())
    assert replicates[1:].std() == pytest.approx(100 * right.std() / size**0.5, rel=0.07)
    wrong = percent_replicates(~right, np.ones(size), seed=3)  # and the draws stay paired
    np.testing.assert_allclose(replicates + wrong, 100)
