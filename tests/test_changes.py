"""Changes between models and layers, in simulations where the truth is known."""

import numpy as np
import pytest

from wordprobe.scores.intervals import Estimate
from wordprobe.scores.paired import Pair, against_the_best, delta, shifts
from wordprobe.scores.results import ProbeResult, ProbeRun
from wordprobe.scores.words import F1Counts

LAYERS, WORDS, TRIALS = range(1, 13), 30, 120
SIZES = {"dev": 80, "test": 170}  # in sentences, as in the default run


def simulate(random, *curves, runs=1, seed_spread=0.0):
    """A result for each curve of true F1. A word's difficulty is shared by models and layers."""
    hardness = {split: random.random((size, WORDS)) for split, size in SIZES.items()}

    def counts(split, f1):
        points = hardness[split]
        points = np.where(random.random(points.shape) < 0.08, random.random(points.shape), points)
        right = (points < f1 / 100).sum(1)
        return F1Counts(
            twice_correct=(2 * right).tolist(), gold_and_predicted=[2 * WORDS] * len(right)
        )

    def run(curve):
        curve = curve + seed_spread * random.normal()
        dev, test = (
            {n: counts(split, f1) for n, f1 in zip(LAYERS, curve, strict=True)} for split in SIZES
        )
        dev_f1 = {layer: sum(found.twice_correct) for layer, found in dev.items()}
        return ProbeRun(
            best_layer=max(dev_f1, key=dev_f1.get), dev_f1=dev_f1, counts=test, dev_counts=dev
        )

    names = {f"{split}_set": f"{random.integers(2**60):x}" for split in SIZES}
    return [
        ProbeResult(
            **{"recipe": "converged", "decoding": "boundary", "depth": 12, "causal": False},
            **{"layers": {n: {} for n in LAYERS}, "best": {}, "tokenizer_floor": None, **names},
            runs=[run(curve) for _ in range(runs if index == 0 else 1)],
        )
        for index, curve in enumerate(curves)
    ]


FLAT = np.full(12, 90.0)
MOST_FALSE = 0.09  # 5%, and twice the noise of so few trials


@pytest.mark.slow
def test_without_a_change_few_are_found():
    random, found = np.random.default_rng(0), []
    for _ in range(TRIALS):
        pairs = [Pair(*simulate(random, FLAT, FLAT))]
        shift = shifts(pairs)
        found.append([abs(change.sign) for change in (delta(pairs), shift["all"], shift["top"])])
    assert (np.mean(found, axis=0) <= MOST_FALSE).all(), np.mean(found, axis=0)


def test_half_a_point_in_the_top_layers_is_found_by_the_shift():
    random, raised = np.random.default_rng(1), FLAT + 0.5 * (np.array(LAYERS) > 8)
    tops = [shifts([Pair(*simulate(random, raised, FLAT))])["top"] for _ in range(20)]
    assert np.mean([top.sign for top in tops]) >= 0.9
    assert np.mean([top.value for top in tops]) == pytest.approx(0.5, abs=0.1)


def test_the_spread_over_seeds_is_no_change():
    random = np.random.default_rng(2)
    trials = (simulate(random, FLAT, FLAT, runs=3, seed_spread=1) for _ in range(40))
    assert np.mean([abs(shifts([Pair(*pair)])["all"].sign) for pair in trials]) <= 0.125


def test_the_best_layers_are_the_plateau():
    random, plateau = np.random.default_rng(3), np.array([80, 85, *[90] * 7, 87, 86, 85.0])
    sets = [
        [layer for layer, behind in against_the_best(result).items() if behind.sign >= 0]
        for result in (simulate(random, plateau)[0] for _ in range(40))
    ]
    assert np.mean([found == list(range(3, 10)) for found in sets]) >= 0.9


def test_the_shift_by_hand():
    tuned, base = simulate(np.random.default_rng(4), FLAT + np.arange(12) / 3, FLAT)

    def f1(result, layer):
        counts = result.runs[0].counts[layer]
        return 100 * sum(counts.twice_correct) / sum(counts.gold_and_predicted)

    changes = [f1(tuned, layer) - f1(base, layer) for layer in LAYERS]
    found = shifts([Pair(tuned, base), Pair(base, base)])  # a second corpus, without a change
    expected = {"all": np.mean(changes) / 2, "top": np.mean(changes[8:]) / 2, 5: changes[4] / 2}
    assert {key: found[key].value for key in expected} == pytest.approx(expected)
    some = [r.model_copy(update={"layers": dict.fromkeys(LAYERS[:-1], {})}) for r in (tuned, base)]  # noqa: RUF024
    assert shifts([Pair(*some)])["top"].value is None


def test_deltas_interval_covers_the_choice_of_layer_unless_the_result_is_older():
    tuned, base = simulate(np.random.default_rng(5), FLAT, FLAT)
    fixed = Estimate.of(tuned.best_replicates() - base.best_replicates())
    older = delta([Pair(tuned.model_copy(update={"dev_set": ""}), base)])
    assert older.model_dump() == pytest.approx(fixed.model_dump())
    chosen = delta([Pair(tuned, base)])
    assert chosen.value == pytest.approx(fixed.value)
    assert chosen.high - chosen.low > fixed.high - fixed.low
