"""Each statistic's sum of attention weights in each window, taken on the model's device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from wordprobe.analyses.attention.pairs import Pairs
from wordprobe.analyses.attention.patterns import (
    BOUNDARY_PATTERNS,
    OFFSETS,
    PATTERNS,
    matched_name,
    offset_name,
)
from wordprobe.analyses.attention.windows import Windows, starts_of
from wordprobe.storage import Floats, Ints

STATISTICS = [
    *PATTERNS,
    *map(matched_name, BOUNDARY_PATTERNS),
    *(offset_name(unit, offset) for unit in ("word", "character") for offset in OFFSETS),
]


class Bags(NamedTuple):
    """What `embedding_bag` adds up: a bag for each statistic in each window."""

    names: list[str]
    numbers: Ints
    starts: Ints
    shares: Floats

    @classmethod
    def of(cls, statistics: dict[str, Pairs], windows: Windows) -> "Bags":
        parts = statistics.values()
        sizes = [np.bincount(pairs.windows, minlength=windows.count) for pairs in parts]
        shares = [np.ones(len(p.keys)) if p.shares is None else p.shares for p in parts]
        return cls(
            list(statistics),
            np.concatenate([pairs.numbers(windows) for pairs in parts]),
            starts_of(np.concatenate(sizes)),
            np.concatenate(shares, dtype=np.float32),
        )


def window_sums(
    weights: Sequence[Tensor],
    windows: Windows,
    plain: Bags,
    boundary: Bags,
    matching: Floats,
    *,
    renormalise: bool,
    causal: bool,
) -> Tensor:
    """[windows, statistics, heads + 2], from each window's [layers, heads, tokens, tokens].

    After the heads come one that spreads its weight evenly, and the count of the pairs.
    `renormalise` makes a query's weights on ordinary tokens sum to one, for the boundary patterns.
    """
    device = weights[0].device

    def moved(array: Any) -> Tensor:
        return torch.from_numpy(array).to(device)

    def add(numbers: Tensor, starts: Tensor, shares: Tensor | None = None) -> Tensor:
        return embedding_bag(numbers, table, starts, mode="sum", per_sample_weights=shares)

    def add_bags(bags: Bags) -> dict[str, Tensor]:
        sums = add(moved(bags.numbers), moved(bags.starts), moved(bags.shares))
        return dict(zip(bags.names, sums.split(windows.count), strict=True))

    sizes, first_pairs = moved(windows.sizes), moved(windows.first_pairs)
    pair = torch.arange(int((windows.sizes**2).sum()), device=device)
    row_sizes = sizes.repeat_interleave(sizes)  # a row is one query's weights
    row, size = torch.repeat_interleave(row_sizes), row_sizes.repeat_interleave(row_sizes)
    first_in_row = row_sizes.cumsum(0) - row_sizes
    key = pair - first_in_row[row]
    query = row - (sizes.cumsum(0) - sizes).repeat_interleave(sizes**2)
    visible = key <= query if causal else key >= 0
    even = visible / (query + 1 if causal else size)
    heads = torch.cat([window.flatten(0, 1).flatten(1).T for window in weights])
    table = torch.column_stack([heads, even, torch.ones_like(even)])
    del heads
    sums = add_bags(plain)

    before, after = windows.margins
    inner = visible & (key.minimum(query) >= before) & (key.maximum(query) < size - after)
    if renormalise:
        table *= inner[:, None]
        on_characters = add(pair, first_in_row).clamp(min=torch.finfo(table.dtype).tiny)
        on_characters[:, -1] = 1
        table /= on_characters[row]
    sums |= add_bags(boundary)
    own_pairs = np.split(boundary.numbers, boundary.starts[windows.count :: windows.count])
    for name, by_offset, own in zip(boundary.names, matching, own_pairs, strict=True):
        shares = moved(by_offset.astype(np.float32))[key - query] * inner
        sums[matched_name(name)] = add(pair, first_pairs, shares.index_fill_(0, moved(own), 0))
    return torch.stack([sums[name] for name in STATISTICS], 1).cpu()
