"""Which heads to remove: the best boundary heads, or as many others from the same layers."""

from collections import Counter

import numpy as np

from wordprobe.analyses.attention.results import AttentionResult, Head
from wordprobe.errors import WordprobeError
from wordprobe.storage import Stored


class RemovedHeads(Stored):
    runs: list[list[Head]]


def best_heads(result: AttentionResult, count: int) -> list[Head]:
    ranked = result.boundary_heads()
    if len(ranked) < count:
        raise WordprobeError(f"ablation.heads: only {len(ranked)} heads can be ranked. Lower it.")
    return sorted(ranked[:count])


def random_heads(result: AttentionResult, best: list[Head], seed: int) -> list[Head]:
    random = np.random.default_rng(seed)
    width = len(result.heads["curr"][0])
    chosen = []
    for layer, count in Counter(layer for layer, _ in best).items():
        others = [head for head in range(1, width + 1) if (layer, head) not in best]
        if len(others) < count:
            raise WordprobeError(
                f"ablation.heads: layer {layer} has too few other heads to compare with. Lower it."
            )
        chosen += [(layer, int(head)) for head in random.choice(others, count, replace=False)]
    return sorted(chosen)
