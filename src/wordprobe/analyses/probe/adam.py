"""The recipe `paper`: a few epochs of Adam, for all layers at once."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from wordprobe.analyses.probe.features import Vectors
from wordprobe.analyses.probe.linear import Linear
from wordprobe.analyses.probe.settings import PaperRecipe
from wordprobe.progress import progress_bar
from wordprobe.segmentation.scores import Gold
from wordprobe.segmentation.tags import TAGS


class _Line(NamedTuple):
    vectors: list[Tensor]  # for each layer, [characters, width]
    tags: Tensor


def train_epochs(
    vectors: Vectors, train: Gold, recipe: PaperRecipe, seed: int
) -> Iterator[dict[int, Linear]]:
    """Every layer's probe after each epoch.

    The layers share their start, batches and dropout, so none depends on which others are there.
    """
    layers, width = vectors.info.layers, vectors.info.width
    random = torch.Generator().manual_seed(seed)
    start = (2 * torch.rand(width + 1, len(TAGS), generator=random) - 1) / width**0.5
    weights = [start.clone().requires_grad_() for _ in layers]
    optimiser = torch.optim.Adam(weights, fused=True)
    batches = _batches(vectors, train, recipe.batch_size, seed)
    updates = recipe.updates or recipe.epochs * -(-len(train.sentences) // recipe.batch_size)
    with progress_bar("Probes", updates) as advance:
        for epoch, steps in enumerate(np.array_split(np.arange(updates), recipe.epochs)):
            optimiser.param_groups[0]["lr"] = recipe.learning_rate / (1 + recipe.decay * epoch)
            for batch in islice(batches, len(steps)):
                tags = torch.cat([line.tags for line in batch])
                kept = torch.rand(len(tags), width, generator=random) >= recipe.dropout
                scale = kept / (1 - recipe.dropout)
                optimiser.zero_grad()
                for index, packed in enumerate(weights):  # one layer's batch fits in cache
                    inputs = torch.cat([line.vectors[index] for line in batch]).float().mul_(scale)
                    logits = Linear.unpack(packed).logits(inputs)
                    (cross_entropy(logits, tags, reduction="sum") / recipe.batch_size).backward()
                optimiser.step()
                advance(1)
            fitted = zip(layers, weights, strict=True)
            yield {layer: Linear.unpack(packed.detach().clone()) for layer, packed in fitted}


def _batches(vectors: Vectors, train: Gold, size: int, seed: int) -> Iterator[list[_Line]]:
    """Pass after pass over the training set."""
    random = np.random.default_rng(seed)
    while True:
        lines = _shuffled_lines(vectors, train, random)
        while batch := list(islice(lines, size)):
            yield batch


def _shuffled_lines(vectors: Vectors, train: Gold, random: np.random.Generator) -> Iterator[_Line]:
    """Shards in random order, and lines in random order within each."""
    edges = np.cumsum([0, *vectors.info.shards["train"]])
    tags = torch.from_numpy(train.tags)
    for index in random.permutation(len(edges) - 1):
        shard = vectors.shard("train", index, vectors.info.layers)
        origin = train.starts[edges[index]]
        for line in random.permutation(np.arange(edges[index], edges[index + 1])):
            start, end = train.starts[line], train.starts[line] + train.lengths[line]
            rows = slice(start - origin, end - origin)
            yield _Line([layer[rows] for layer in shard], tags[start:end])
