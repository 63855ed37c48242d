"""For `plan`: the probes' own code, timed on a model's real vectors for a few sentences."""

from collections.abc import Sequence
from itertools import cycle
from math import ceil

import numpy as np
import torch
from torch import Tensor

from wordprobe.analyses.probe.adam import train_epochs
from wordprobe.analyses.probe.dumps import DumpInfo
from wordprobe.analyses.probe.probes import solve_layers
from wordprobe.analyses.probe.settings import PaperRecipe
from wordprobe.analyses.probe.workplace import Workplace
from wordprobe.corpora.records import within_budget
from wordprobe.scores.words import Gold
from wordprobe.study.stopwatch import seconds_each, seconds_of
from wordprobe.study.workload import Workload

ENCODED = 3000  # characters
MOST_FITTED = 20_000  # characters; beyond that, time grows in proportion
LAYERS_TRIED = 4


class Sample:
    """A training set of `size` characters, made by repeating the few that are encoded."""

    def __init__(self, workload: Workload, corpus: str, size: int, layers: int) -> None:
        sentences = within_budget(workload.corpus(corpus).splits["train"], ENCODED)

        def encode() -> Tensor:
            encoder = workload.encoder
            spread = np.linspace(0, encoder.depth, LAYERS_TRIED + 2).round().astype(int)[1:-1]
            texts = [sentence.text for sentence in sentences]
            return encoder.vectors(texts, encoder.layers(spread.tolist()), torch.float32).half()

        encoded = workload.once(("vectors", corpus), encode).nan_to_num()
        self.gold = Gold(within_budget(cycle(sentences), min(size, MOST_FITTED)))
        self.place = Workplace.of(workload.params.compute)
        self.scale = size / len(self.gold.tags)  # from this sample to the whole
        self._vectors = encoded[:, torch.arange(len(self.gold.tags)) % encoded.shape[1]]
        self.info = DumpInfo(
            layers=list(range(layers)),
            depth=layers,
            width=encoded.shape[2],
            dtype="float16",
            stored=True,
            by_character=True,
            causal=False,
            shards={"train": [len(self.gold.sentences)]},
            unknown=[],
        )

    def shard(self, split: str, index: int, layers: Sequence[int]) -> list[Tensor]:
        return [self._vectors[layer % len(self._vectors)] for layer in layers]


def solver_seconds(workload: Workload, corpus: str, size: int, c: float, fits: float) -> float:
    """For that many `fits`, each of one layer to `size` characters."""
    at_once = min(torch.get_num_threads(), ceil(fits))
    layers = at_once * ceil(LAYERS_TRIED / at_once)
    sample = Sample(workload, corpus, size, layers)

    def trial() -> float:
        return seconds_of(lambda: solve_layers(sample, sample.gold, c, sample.place)) / layers

    return fits * sample.scale * workload.once(("solver", corpus, len(sample.gold.tags), c), trial)


def update_seconds(workload: Workload, corpus: str, recipe: PaperRecipe, layers: int) -> float:
    """For one of Adam's updates."""
    sample = Sample(workload, corpus, ENCODED, layers)

    def train(updates: int) -> int:
        short = recipe.model_copy(update={"updates": updates, "epochs": 1})
        list(train_epochs(sample, sample.gold, short, 0, sample.place))
        return updates

    train(1)  # torch imports much at an optimiser's first step
    return seconds_each(train, 20, recipe.updates or 5000)
