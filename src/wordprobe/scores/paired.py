"""Paired differences: between layers, between two models, and among many."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordprobe.scores.intervals import (
    Estimate,
    over_runs,
    percent_replicates,
    ratio_replicates,
    simultaneous,
)
from wordprobe.scores.results import GapResult, ProbeResult, ProbeRun
from wordprobe.scores.words import F1Counts
from wordprobe.storage import Floats

Differences = dict[tuple[str, str], Estimate]


class Pair(NamedTuple):
    """A model's probes and its reference's, on one corpus."""

    model: ProbeResult
    reference: ProbeResult
    test_mask: Sequence[bool] | None = None  # the test sentences that count; else all


def by_layer(
    counts: dict[int, F1Counts], sentences: str, test_mask: Sequence[bool] | None = None
) -> Floats:
    """[layers, replicates] of F1, with the draws of every other score on `sentences`."""
    parts: NDArray[np.int64] = np.array(
        [(layer.twice_correct, layer.gold_and_predicted) for layer in counts.values()]
    )
    if test_mask is not None:
        parts = parts[:, :, np.array(test_mask)]
    return percent_replicates(parts[:, 0].T, parts[:, 1].T, int(sentences, 16)).T


def against_the_best(result: ProbeResult) -> dict[int, Estimate]:
    """Each layer's test F1 less that of the best on dev, with simultaneous intervals."""
    (run,) = result.runs
    f1 = by_layer(run.counts, result.test_set)
    behind = f1 - f1[list(run.counts).index(run.best_layer)]
    return dict(zip(run.counts, simultaneous(behind), strict=True))


def covers_choice(pairs: Sequence[Pair]) -> bool:
    return all(pair.model.dev_set and pair.reference.dev_set for pair in pairs)


def delta(pairs: Sequence[Pair]) -> Estimate:
    """The mean change at the best layer. Without dev counts, its interval holds the layer fixed."""
    return widest(delta_replicates(pairs))


def delta_replicates(pairs: Sequence[Pair], stream: int = 0) -> list[Floats]:
    ours = at_best([(pair.model, pair.test_mask) for pair in pairs], stream)
    theirs = at_best([(pair.reference, pair.test_mask) for pair in pairs], stream=1)
    return [a - b for a, b in zip(ours, theirs, strict=False)]


def at_best(
    results: Sequence[tuple[ProbeResult, Sequence[bool] | None]], stream: int
) -> list[Floats]:
    """Replicates of the mean F1 at the best layer: held fixed, and if dev is known, chosen again.

    Other choices may all lie to one side of the one made, so an interval must hold both.
    """

    def by_run(choose_again: bool) -> Floats:
        scores = [[_at_best(r, run, mask, choose_again) for run in r.runs] for r, mask in results]
        return np.mean(scores, axis=0)

    fixed = by_run(choose_again=False).mean(0)
    if not all(result.dev_set for result, _ in results):
        return [fixed]
    return [fixed, over_runs(by_run(choose_again=True), stream)]


def mean_layers(depth: int) -> dict[str, range]:
    return {"all": range(1, depth + 1), "top": range(depth * 2 // 3 + 1, depth + 1)}


def shifts(pairs: Sequence[Pair]) -> dict[int | str, Estimate]:
    """The mean change at each layer, and its means `all` and `top`."""
    layers, depth = list(pairs[0].model.layers), pairs[0].model.depth
    model, reference = _curves(pairs)

    def mean_change(chosen: Sequence[int]) -> Estimate:
        if not set(chosen) <= set(layers):
            return Estimate(value=None)
        rows = [layers.index(layer) for layer in chosen]
        ours, theirs = model[:, rows].mean(1), reference[:, rows].mean(1)
        return Estimate.of(over_runs(ours) - over_runs(theirs, stream=1))

    return {
        **{name: mean_change(chosen) for name, chosen in mean_layers(depth).items()},
        **{layer: mean_change([layer]) for layer in layers},
    }


def shift_replicates(pairs: Sequence[Pair], where: str, stream: int) -> Floats | None:
    """Of the mean `all` or `top`. Models whose seeds are independent need different streams."""
    layers, chosen = list(pairs[0].model.layers), mean_layers(pairs[0].model.depth)[where]
    results = [result for pair in pairs for result in (pair.model, pair.reference)]
    if not all(run.counts.keys() >= set(chosen) for result in results for run in result.runs):
        return None
    ours, theirs = (curves[:, [*map(layers.index, chosen)]].mean(1) for curves in _curves(pairs))
    return over_runs(ours, stream + 2) - over_runs(theirs, stream=1)


def spread_of_shifts(pairs: Sequence[Pair]) -> dict[str, Estimate]:
    """The standard deviation of the means `all` and `top` over the model's runs."""
    layers, (model, _) = list(pairs[0].model.layers), _curves(pairs)

    def spread(chosen: Sequence[int]) -> Estimate:
        if not set(chosen) <= set(layers):
            return Estimate(value=None)
        rows = [layers.index(layer) for layer in chosen]
        return Estimate(value=model[:, rows, 0].mean(1).std(ddof=1))

    return {name: spread(chosen) for name, chosen in mean_layers(pairs[0].model.depth).items()}


def _curves(pairs: Sequence[Pair]) -> tuple[Floats, Floats]:
    """The model's F1 and the reference's, as [runs, layers, replicates] of a mean over corpora."""

    def f1(result: ProbeResult, test_mask: Sequence[bool] | None) -> list[Floats]:
        return [by_layer(run.counts, result.test_set, test_mask) for run in result.runs]

    return (
        np.mean([f1(pair.model, pair.test_mask) for pair in pairs], axis=0),
        np.mean([f1(pair.reference, pair.test_mask) for pair in pairs], axis=0),
    )


def _at_best(
    result: ProbeResult, run: ProbeRun, test_mask: Sequence[bool] | None, choose_again: bool
) -> Floats:
    f1 = by_layer(run.counts, result.test_set, test_mask)
    chosen = np.full(f1.shape[1], list(run.counts).index(run.best_layer))
    if choose_again:
        on_dev = {layer: run.dev_counts[layer] for layer in run.counts}
        chosen[1:] = by_layer(on_dev, result.dev_set).argmax(0)[1:]
    return f1[chosen, np.arange(len(chosen))]


def bits_with_ngrams(gaps: GapResult, layer: int | None = None) -> Floats:
    """Replicates of what models are ranked by; unless given, at the layer that is best on dev."""
    return gaps.bits(gaps.full.layers[gaps.best_layer if layer is None else layer].with_ngrams)


def differences(results: Mapping[str, GapResult]) -> Differences:
    """For each pair, in the order given, the first's bits less the second's.

    The results share their test sentences. The intervals hold for all pairs at once. A pair with
    different training samples gets none, since that difference is noise which it would leave out.
    """
    fixed = {name: bits_with_ngrams(result) for name, result in results.items()}
    chosen = {name: _at_layer_chosen_again(result) for name, result in results.items()}
    found = {(a, b): Estimate(value=fixed[a][0] - fixed[b][0]) for a, b in combinations(results, 2)}
    if paired := [(a, b) for a, b in found if results[a].train_set == results[b].train_set]:
        # Other choices may all lie to one side of the one made, which the interval must still hold.
        both = (
            simultaneous(np.array([bits[a] - bits[b] for a, b in paired]))
            for bits in (fixed, chosen)
        )
        for pair, first, second in zip(paired, *both, strict=True):
            bounds = [bound or 0 for e in (first, second) for bound in (e.low, e.high)]
            found[pair] = Estimate(value=first.value, low=min(bounds), high=max(bounds))
    return found


def parts_of_difference(first: GapResult, second: GapResult) -> dict[str, Estimate]:
    """`first` minus `second`: in all, without hidden states, and in what hidden states add.

    The results share their training and test sentences. The intervals cover the choice of layer.
    """
    ours, theirs = (r.bits(r.full.floors["ngrams_and_tokenizer"]) for r in (first, second))
    totals = [bits(first) - bits(second) for bits in (bits_with_ngrams, _at_layer_chosen_again)]
    return {
        "bits_with_ngrams": widest(totals),
        "floor_bits": Estimate.of(ours - theirs),
        "bits_beyond_ngrams": widest([ours - theirs - total for total in totals]),
    }


def widest(ways: Sequence[Floats]) -> Estimate:
    """The first one's value, in an interval that holds those of all these replicates."""
    bounds = np.nanpercentile([replicates[1:] for replicates in ways], [2.5, 97.5], axis=1)
    return Estimate(value=ways[0][0], low=bounds.min(), high=bounds.max())


def _at_layer_chosen_again(result: GapResult) -> Floats:
    """Each draw has the layer that is best on a draw of dev, if the result has that by sentence."""
    layers = result.full.layers
    if not result.dev_set:
        return bits_with_ngrams(result)
    on_dev = np.array([scores.with_ngrams.dev_sums for scores in layers.values()]).T
    chosen = ratio_replicates(on_dev, np.ones_like(on_dev), int(result.dev_set, 16)).argmin(1)
    chosen[0] = list(layers).index(result.best_layer)
    bits = np.array([bits_with_ngrams(result, layer) for layer in layers])
    return bits[chosen, np.arange(len(chosen))]


def rank(name: str, pairs: Differences) -> Estimate:
    """The model's place, and the best and the worst that the pairs' intervals allow."""
    sides = [(1 if a == name else -1, found) for (a, b), found in pairs.items() if name in (a, b)]
    return Estimate(
        value=1 + sum(side * (found.value or 0) > 0 for side, found in sides),
        low=1 + sum(side * found.sign > 0 for side, found in sides),
        high=1 + sum(side * found.sign >= 0 for side, found in sides),
    )


def best_depth(result: GapResult) -> Estimate:
    """The best layer on dev over the depth, from the first to the last that is as good on test."""
    layers = list(result.full.layers)
    behind = [bits_with_ngrams(result, layer) - bits_with_ngrams(result) for layer in layers]
    estimates = zip(layers, simultaneous(np.array(behind)), strict=True)
    as_good = [layer for layer, estimate in estimates if estimate.sign <= 0]
    value, low, high = (n / result.depth for n in (result.best_layer, min(as_good), max(as_good)))
    return Estimate(value=value, low=low, high=high)
