"""The recipe `paper`: a few epochs of Adam, for all layers at once."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wordprobe.keys import PaperRecipe
from wordprobe.progress import progress_bar
from wordprobe.scores.linear import FitContext, Linear
from wordprobe.scores.vectors import Vectors
from wordprobe.scores.words import TAGS, Gold
from wordprobe.storage import Arrays


class _Line(NamedTuple):
    vectors: Tensor  # [layers, characters, width]
    targets: Tensor  # [characters, tags]


def train_epochs(
    vectors: Vectors, train: Gold, recipe: PaperRecipe, seed: int, place: FitContext = FitContext()
) -> Iterator[dict[int, Linear]]:
    """Every layer's probe after each epoch.

    The layers share their start, batches and dropout, so none depends on which others are there.
    """
    layers = vectors.info.layers
    learner = _Learner(len(layers), vectors.info.width, recipe, seed, place.device)
    if state := (place.kept / "state").load():
        learner.restore(state)
    batches = _batches(vectors, train, recipe.batch_size, seed, learner.steps, place.device)
    updates, saved_at = total_updates(recipe, len(train.sentences)), time.monotonic()
    ends = np.cumsum([len(steps) for steps in np.array_split(range(updates), recipe.epochs)])
    with progress_bar("Probes", updates - learner.steps) as advance:
        for epoch, end in enumerate(ends):
            while learner.steps < end:
                learner.step(next(batches), recipe.learning_rate / (1 + recipe.decay * epoch))
                if time.monotonic() - saved_at >= place.checkpoint_seconds:
                    (place.kept / "state").save(learner.state())
                    saved_at = time.monotonic()
                advance(1)
            weights = (place.kept / f"epoch{epoch}").arrays(learner.state)["weights"]
            (place.kept / "state").save(learner.state())
            yield dict(zip(layers, map(Linear.unpack, torch.tensor(weights)), strict=True))


def total_updates(recipe: PaperRecipe, lines: int) -> int:
    return recipe.updates or recipe.epochs * -(-lines // recipe.batch_size)


class _Learner:
    def __init__(
        self, layers: int, width: int, recipe: PaperRecipe, seed: int, device: torch.device
    ) -> None:
        self._recipe = recipe
        self._random = torch.Generator().manual_seed(seed)  # on the CPU, to be alike on any device
        start = (2 * torch.rand(width + 1, len(TAGS), generator=self._random) - 1) / width**0.5
        self._weights = start.repeat(layers, 1, 1).to(device)  # each layer's last row is its bias
        self._optimiser = torch.optim.Adam([self._weights], fused=True)
        self.steps = 0

    def step(self, batch: list[_Line], learning_rate: float) -> None:
        """The loss is the cross-entropy, summed over a line and averaged over the batch."""
        recipe, weights = self._recipe, self._weights
        inputs = torch.cat([line.vectors for line in batch], 1).float()
        kept = torch.rand(inputs.shape[1:], generator=self._random) >= recipe.dropout
        inputs *= kept.to(inputs.device) / (1 - recipe.dropout)
        # Both products are faster with the tags as rows.
        logits = torch.baddbmm(weights[:, -1:].mT, weights[:, :-1].mT, inputs.mT)
        errors = logits.softmax(1) - torch.cat([line.targets for line in batch]).T
        errors /= recipe.batch_size
        weights.grad = torch.cat([errors @ inputs, errors.sum(2, keepdim=True)], 2).mT.contiguous()
        self._optimiser.param_groups[0]["lr"] = learning_rate
        self._optimiser.step()
        self.steps += 1

    def state(self) -> Arrays:
        tensors = {"weights": self._weights, "random": self._random.get_state()}
        tensors |= self._optimiser.state[self._weights]
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        return arrays | {"steps": np.array(self.steps)}

    def restore(self, state: Arrays) -> None:
        tensors = {name: torch.tensor(array) for name, array in state.items()}
        self.steps = int(tensors.pop("steps"))
        self._random.set_state(tensors.pop("random"))
        self._weights.copy_(tensors.pop("weights"))
        for name, tensor in tensors.items():
            self._optimiser.state[self._weights][name] = tensor.to(self._weights.device)


def _batches(
    vectors: Vectors, train: Gold, size: int, seed: int, skipped: int, device: torch.device
) -> Iterator[list[_Line]]:
    """Pass after pass over the training set. No vector is read for the first `skipped` batches."""
    edges = np.cumsum([0, *vectors.info.shards["train"]])
    starts = [*train.starts.tolist(), len(train.tags)]
    tags, held = torch.from_numpy(train.tags), None
    for numbers in islice(_shuffled(edges.tolist(), size, seed), skipped, None):
        batch = []
        for index, line in numbers:
            if index != held:
                held, origin, end = index, starts[edges[index]], starts[edges[index + 1]]
                shard = torch.stack(vectors.shard("train", index, vectors.info.layers)).to(device)
                targets = torch.eye(len(TAGS))[tags[origin:end]].to(device)
            rows = slice(starts[line] - origin, starts[line + 1] - origin)
            batch.append(_Line(shard[:, rows], targets[rows]))
        yield batch


def _shuffled(edges: list[int], size: int, seed: int) -> Iterator[list[tuple[int, int]]]:
    """Batches of (shard, line): shards in random order, and lines in random order within each."""
    random = np.random.default_rng(seed)
    while True:
        lines = (
            (index, line)
            for index in random.permutation(len(edges) - 1).tolist()
            for line in random.permutation(np.arange(edges[index], edges[index + 1])).tolist()
        )
        while batch := list(islice(lines, size)):
            yield batch
