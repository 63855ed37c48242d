"""Rough costs of stages, from the model's size and this machine's measured arithmetic."""

import time
from collections.abc import Callable
from functools import cached_property
from statistics import mean
from typing import Any, NamedTuple

import torch

from wordprobe.config import Params
from wordprobe.corpora.sources import Library
from wordprobe.corpora.splits import PreparedCorpus, prepare_corpus
from wordprobe.corpora.tasks import prepare_task
from wordprobe.encoder.checkpoints import Checkpoint
from wordprobe.encoder.devices import choose_device
from wordprobe.stages.models import find_checkpoint

START_SECONDS = 15  # DVC, imports and hashing
EFFICIENCY = 0.8  # of the forward pass, against bare matrix products
TRAINING_PASSES = 3.6  # forward, backward and the optimiser, in forward passes
SOLVER_SECONDS = 1.4e-7  # per stored number
ADAM_SECONDS = 3e-9  # per number in a batch
FLOOR_SECONDS = 2e-4  # per training character


class Cost(NamedTuple):
    seconds: float
    bytes: float


class Costs:
    def __init__(self, params: Params, library: Library) -> None:
        self._params, self._library = params, library
        self._corpora: dict[str, PreparedCorpus] = {}

    def of(self, kind: str, *names: str) -> tuple[int, int]:
        """Seconds and bytes. Preparing data costs little more than any stage's start."""
        estimators: dict[str, Callable[..., Cost]] = {
            "snapshot": self._snapshot,
            "control": self._control,
            "attention": self._attention,
            "features": self._features,
            "probe": self._probe,
            "floors": self._floors,
            "finetune": self._finetune,
        }
        estimate = estimators[kind](*names) if kind in estimators else Cost(0, 0)
        return round(START_SECONDS + estimate.seconds), round(estimate.bytes)

    def _snapshot(self) -> Cost:
        return Cost(0, self._model_bytes)

    def _control(self, model: str) -> Cost:
        return Cost(0, self._runs(model) * self._model_bytes)

    def _attention(self, corpus: str) -> Cost:
        available = sum(map(len, self._prepared(corpus).for_attention))
        return Cost(
            self._forward(min(available, self._params.attention.characters or available)), 0
        )

    def _features(self, model: str, corpus: str) -> Cost:
        features = self._params.features
        characters = self._runs(model) * sum(self._sizes(corpus)) * features.store
        size = characters * self._numbers_per_character * getattr(torch, features.dtype).itemsize
        return Cost(self._forward(characters), size)

    def _probe(self, model: str, corpus: str) -> Cost:
        probe, (train, dev, test) = self._params.probe, self._sizes(corpus)
        fits = (probe.recipe == "converged") + 2 * probe.selectivity + probe.description_length
        seconds = fits * train * self._numbers_per_character * SOLVER_SECONDS
        if probe.recipe == "paper":
            lines, paper = len(self._prepared(corpus).splits["train"]), probe.paper
            passes = paper.updates * paper.batch_size / lines if paper.updates else paper.epochs
            seconds += passes * train * self._numbers_per_character * ADAM_SECONDS
            if not self._params.features.store:
                seconds += self._forward(passes * train + paper.epochs * dev + test)
        return Cost(self._runs(model) * seconds, 0)

    def _floors(self, corpus: str) -> Cost:
        return Cost(self._sizes(corpus)[0] * FLOOR_SECONDS, 0)

    def _finetune(self, name: str) -> Cost:
        params, task = self._params, self._params.task[name]
        data = prepare_task(task.kind, task.data, params.seed, self._library)
        training = task.training
        whole = [len(example.text) + len(example.pair) + 3 for example in data.train]
        cut = [min(length, training.max_tokens) for length in whole]
        per_example = mean(cut if task.kind == "classification" else whole)
        trained = (training.epochs or 0) * len(whole) * per_example
        trained += (training.steps or 0) * training.batch_size * mean(cut)
        tokens = TRAINING_PASSES * trained + len(data.dev) * per_example
        return Cost(params.repeats * self._forward(tokens), params.repeats * self._model_bytes)

    def _runs(self, model: str) -> int:
        if model in self._params.tasks:
            return self._params.repeats
        return self._params.ablation.draws if model == "ablate_random" else 1

    def _prepared(self, corpus: str) -> PreparedCorpus:
        if corpus not in self._corpora:
            settings = self._params.corpus[corpus]
            self._corpora[corpus] = prepare_corpus(settings, self._params.seed, self._library)
        return self._corpora[corpus]

    def _sizes(self, corpus: str) -> list[int]:
        return self._prepared(corpus).summary.characters

    def _forward(self, tokens: float) -> float:
        config = self._config
        # A layer has 12 width² weights, and each costs a multiplication and an addition.
        operations = 24 * config.num_hidden_layers * config.hidden_size**2
        return float(tokens * operations / (EFFICIENCY * self._operations_per_second))

    @property
    def _numbers_per_character(self) -> int:
        layers = self._params.features.layers or range(self._config.num_hidden_layers + 1)
        return int(len(set(layers)) * self._config.hidden_size)

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return find_checkpoint(self._params.model, self._library)

    @cached_property
    def _config(self) -> Any:
        return self._checkpoint.config()

    @property
    def _model_bytes(self) -> int:
        return sum(path.stat().st_size for path in self._checkpoint.files())

    @cached_property
    def _operations_per_second(self) -> float:
        precision = self._params.precision
        device = choose_device(self._params.compute.device, precision)
        size = 1536 if device.type == "cpu" else 4096
        square = torch.rand(size, size, device=device, dtype=getattr(torch, precision))
        times = []
        for _ in range(6):
            start = time.perf_counter()
            (square @ square)[0, 0].item()
            times.append(time.perf_counter() - start)
        return 2 * size**3 / min(times)
