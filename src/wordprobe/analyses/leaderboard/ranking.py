"""Which models are ahead of which, and the ranks that this allows."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from wordprobe.analyses.gaps.results import GapResult
from wordprobe.analyses.leaderboard.contenders import bits_with_ngrams
from wordprobe.scores.intervals import Estimate, simultaneous

Differences = dict[tuple[str, str], Estimate]


def differences(results: Mapping[str, GapResult]) -> Differences:
    """For each pair, in the order given, the first's bits less the second's.

    The results share their test sentences. The intervals hold for all pairs at once. A pair with
    different training samples gets none, since that difference is noise which it would leave out.
    """
    bits = {name: bits_with_ngrams(result) for name, result in results.items()}
    changes = {(a, b): bits[a] - bits[b] for a, b in combinations(results, 2)}
    found = {pair: Estimate(value=change[0]) for pair, change in changes.items()}
    if paired := [(a, b) for a, b in changes if results[a].train_set == results[b].train_set]:
        estimates = simultaneous(np.array([changes[pair] for pair in paired]))
        found |= dict(zip(paired, estimates, strict=True))
    return found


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
