"""The recipe `paper`: a few epochs of Adam, for all layers at once."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from wordprobe.config import PaperRecipe
from wordprobe.probing.features import Vectors
from wordprobe.probing.linear import Linear
from wordprobe.probing.scores import Gold
from wordprobe.probing.tags import TAGS
from wordprobe.progress import progress_bar


def train_epochs(
    vectors: Vectors, train: Gold, recipe: PaperRecipe, seed: int
) -> Iterator[dict[int, Linear]]:
    """Every layer's probe after each epoch.

    The layers share their start, batches and dropout, so none depends on which others are there.
    """
    layers, width = vectors.info.layers, vectors.info.width
    random = torch.Generator().manual_seed(seed)
    start = (2 * torch.rand(width + 1, len(TAGS), generator=random) - 1) / width**0.5
    weights = start.repeat(len(layers), 1, 1).requires_grad_()  # the last row is the bias
    optimiser = torch.optim.Adam([weights])
    batches = _batches(vectors, train, recipe.batch_size, seed)
    updates = recipe.updates or recipe.epochs * -(-len(train.sentences) // recipe.batch_size)
    with progress_bar("Probes", updates) as advance:
        for epoch, steps in enumerate(np.array_split(np.arange(updates), recipe.epochs)):
            optimiser.param_groups[0]["lr"] = recipe.learning_rate / (1 + recipe.decay * epoch)
            for inputs, tags in islice(batches, len(steps)):
                kept = torch.rand(inputs.shape[1:], generator=random) >= recipe.dropout
                inputs = inputs * (kept / (1 - recipe.dropout))
                logits = torch.baddbmm(weights[:, -1:], inputs, weights[:, :-1])
                loss = torch.nn.functional.cross_entropy(
                    logits.flatten(0, 1), tags.repeat(len(layers)), reduction="sum"
                )
                optimiser.zero_grad()
                (loss / recipe.batch_size).backward()
                optimiser.step()
                advance(1)
            fitted = zip(layers, weights.detach().clone(), strict=True)
            yield {layer: Linear(own[:-1], own[-1]) for layer, own in fitted}


def _batches(
    vectors: Vectors, train: Gold, size: int, seed: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """[layers, characters, width] with the tags, for pass after pass over the training set."""
    random = np.random.default_rng(seed)
    while True:
        lines = _shuffled_lines(vectors, train, random)
        while batch := list(islice(lines, size)):
            yield torch.cat([v for v, _ in batch], 1), torch.cat([tags for _, tags in batch])


def _shuffled_lines(
    vectors: Vectors, train: Gold, random: np.random.Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    """Shards in random order, and lines in random order within each. One shard is held."""
    edges = np.cumsum([0, *vectors.info.shards["train"]])
    tags = torch.from_numpy(train.tags)
    for index in random.permutation(len(edges) - 1):
        shard = vectors.shard("train", index, vectors.info.layers)
        origin = train.starts[edges[index]]
        for line in random.permutation(np.arange(edges[index], edges[index + 1])):
            start, end = train.starts[line], train.starts[line] + train.lengths[line]
            rows = slice(start - origin, end - origin)
            yield torch.stack([layer[rows] for layer in shard]), tags[start:end]
