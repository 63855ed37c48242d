"""Table 3: fit a probe of tags to each layer, choose the best on dev, and score all on test."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from wordprobe import layout
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import SPLITS, Splits
from wordprobe.jobs import Job
from wordprobe.keys import Features, Probe
from wordprobe.measures.tags.adam import train_epochs
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.devices import exact_float32
from wordprobe.models.settings import PLACES
from wordprobe.progress import progress_bar
from wordprobe.scores.intervals import Estimate, ratio_replicates
from wordprobe.scores.linear import Blocks, FitContext, Linear, control_tags, solve
from wordprobe.scores.results import ProbeResult, ProbeRun
from wordprobe.scores.saved import make_card, save_probes
from wordprobe.scores.vectors import (
    Dump,
    DumpInfo,
    LiveVectors,
    Vectors,
    layer_blocks,
    write_dump,
    write_dumps,
)
from wordprobe.scores.words import TAGS, F1Counts, Gold, Ratio, estimates, require_trainable
from wordprobe.storage import Arrays, Floats, Ints, StepCache, remove

T = TypeVar("T")
STEP_DUMPS = "steps"  # each goes once it is probed
Probes = dict[int, Linear]
Ratios = dict[str, Ratio]
CUTS = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.0625, 0.125, 0.25, 0.5, 1.0)
UNIFORM_BITS = math.log2(len(TAGS))
Fit = Callable[[str, Tensor], Linear]  # a probe, by a name of its own and its training tags


def compute(model: None, corpus: Corpus, settings: Probe, context: Job) -> ProbeResult:
    """Probe each of the model's seeds or draws, and each checkpoint on the way to it."""
    splits, seed, features = corpus.splits, context.seed, context.needs["features"]
    prober = Prober(splits, settings, seed)
    dumps = context.dumps or write_dumps(context, features)
    unchecked = settings.model_copy(update={"selectivity": False, "description_length": False})
    by_step: dict[int, list[ProbeRun]] = {step: [] for step in context.steps()}

    def probe_step(checkpoint: Checkpoint, like: DumpInfo, place: FitContext) -> ProbeRun:
        earlier = Prober(splits, unchecked, seed)
        earlier.fit(_fresh_vectors(context, checkpoint, features, like), place)
        return earlier.result().runs[0]

    for index, checkpoint in enumerate(context.runs()):
        vectors: Vectors = Dump(layout.run(dumps, index))
        if not features.store:
            vectors = LiveVectors(
                context.open_model(checkpoint, use_cluster=False), splits, vectors.info
            )
        place = FitContext.of(context) / "probes" / index
        probes, best_layer = prober.fit(vectors, place)
        target = layout.run(
            context.root / layout.probes(context.origin.model, context.origin.corpus), index
        )
        save_probes(
            target, make_card(context, checkpoint, target, vectors.info, best_layer), probes
        )
        for step, runs in by_step.items():
            at_step = replace(checkpoint, folder=layout.step(checkpoint.folder, step))
            fit = partial(probe_step, at_step, vectors.info, place / f"step{step}")
            runs.append((place / f"step{step}").kept.record(ProbeRun, fit))
            remove(
                context.work / STEP_DUMPS / at_step.folder.relative_to(context.checkpoint.folder)
            )
    return prober.result().model_copy(update={"by_step": by_step})


def _fresh_vectors(job: Job, checkpoint: Checkpoint, features: Features, like: DumpInfo) -> Vectors:
    model = job.open_model(checkpoint, use_cluster=features.store)
    if not features.store:
        return LiveVectors(model, job.corpus.splits, like)
    dump = job.work / STEP_DUMPS / checkpoint.folder.relative_to(job.checkpoint.folder)
    write_dump(model, job.corpus.splits, features, dump)
    return Dump(dump)


class _Fit(NamedTuple):
    probe: Linear
    dev_f1: float
    dev_counts: F1Counts
    c: float | None  # if it was chosen


class Prober:
    """Takes each checkpoint of one model through `fit`, and then gives their joint `result`."""

    def __init__(self, splits: Splits, settings: Probe, seed: int) -> None:
        self._train, self._dev, self._test = (Gold(splits[split]) for split in SPLITS)
        require_trainable(self._train)
        self._settings, self._seed = settings, seed
        self._runs: list[ProbeRun] = []
        self._on_test: dict[int, list[Ratios]] = defaultdict(list)
        self._code_lengths: dict[int, list[Floats]] = defaultdict(list)
        self._at_best: list[Ratios] = []
        self._tokenizer_floor: F1Counts | None = None
        self._info: DumpInfo

    @exact_float32()
    def fit(self, vectors: Vectors, place: FitContext = FitContext()) -> tuple[Probes, int]:
        """Each layer's probe, and the layer that is best on dev."""
        self._info = vectors.info
        fits = self._fit_layers(vectors, place)
        probes = {layer: fit.probe for layer, fit in fits.items()}
        dev_f1 = {layer: fit.dev_f1 for layer, fit in fits.items()}
        best_layer = max(dev_f1, key=dev_f1.__getitem__)
        counts = {}
        for layer, tags in _predict(vectors, "test", probes, place.kept / "test").items():
            ratios = self._test.ratios(self._test.decode(tags, self._settings.decoding))
            counts[layer] = F1Counts.of(ratios["f1"])
            self._on_test[layer].append(ratios)
            if layer == best_layer:
                self._at_best.append(ratios | self._errors(tags))
        self._run_controls(vectors, place)
        if not vectors.info.by_character and not self._runs:
            self._tokenizer_floor = self._without_vectors(vectors)
        run = ProbeRun(
            best_layer=best_layer,
            dev_f1=dev_f1,
            counts=counts,
            dev_counts={layer: fit.dev_counts for layer, fit in fits.items()},
            chosen_c={layer: fit.c for layer, fit in fits.items() if fit.c},
        )
        self._runs.append(run)
        return probes, best_layer

    def result(self) -> ProbeResult:
        test_set = self._test.identity
        layers = {layer: estimates(runs, test_set) for layer, runs in self._on_test.items()}
        for layer, runs in self._code_lengths.items():
            layers[layer] |= code_estimates(runs, self._train)
        return ProbeResult(
            recipe=self._settings.recipe,
            decoding=self._settings.decoding,
            depth=self._info.depth,
            causal=self._info.causal,
            train_set=self._train.identity,
            dev_set=self._dev.identity,
            test_set=test_set,
            layers=layers,
            best=estimates(self._at_best, test_set),
            tokenizer_floor=self._tokenizer_floor,
            runs=self._runs,
            tokenization=self._info.tokenization,
        )

    def _fit_layers(self, vectors: Vectors, place: FitContext) -> dict[int, _Fit]:
        """Each layer's probe, from the epoch or the c that is best on dev."""
        best: dict[int, _Fit] = {}
        for index, (c, probes) in enumerate(self._candidates(vectors, place)):
            for layer, tags in _predict(vectors, "dev", probes, place.kept / f"dev{index}").items():
                words = self._dev.decode(tags, self._settings.decoding)
                doubled, total = self._dev.ratios(words)["f1"]
                f1 = float(100 * doubled.sum() / total.sum())
                if layer not in best or f1 > best[layer].dev_f1:
                    best[layer] = _Fit(probes[layer], f1, F1Counts.of((doubled, total)), c)
        return best

    def _candidates(
        self, vectors: Vectors, place: FitContext
    ) -> Iterator[tuple[float | None, Probes]]:
        settings = self._settings
        if settings.recipe == "paper":
            for probes in train_epochs(vectors, self._train, settings.paper, self._seed, place):
                yield None, probes
        elif settings.c_choices:
            for c in sorted(set(settings.c_choices)):  # so that a tie goes to the simpler probe
                yield c, solve_layers(vectors, self._train, c, place)
        else:
            yield None, solve_layers(vectors, self._train, settings.c, place)

    def _errors(self, tags: Ints) -> Ratios:
        test = self._test
        vocabulary = {word for sentence in self._train.sentences for word in sentence.words}
        return {
            **test.recalls(test.decode(tags, self._settings.decoding), vocabulary),
            **test.confusion(tags),
            "unknown_rate": (np.array(self._info.unknown), test.lengths),
        }

    def _run_controls(self, vectors: Vectors, place: FitContext) -> None:
        settings, layers = self._settings, vectors.info.layers

        def blocks(split: str, layer: int) -> Blocks:
            return partial(layer_blocks, vectors, split, layer)

        def select(layer: int) -> Ratios:
            fit = partial(_solve_once, vectors, layer, settings.c, place)
            return selectivity(fit, blocks("test", layer), self._train, self._test, self._seed)

        def describe(layer: int) -> Floats:
            fit = partial(_solve_once, vectors, layer, settings.c, place)
            return description_length(fit, blocks("train", layer), self._train)

        if settings.selectivity:
            for layer, ratios in _each_layer(select, layers, "Selectivity", place).items():
                self._on_test[layer][-1] |= ratios
        if settings.description_length:
            for layer, bits in _each_layer(describe, layers, "Description length", place).items():
                self._code_lengths[layer].append(bits)

    def _without_vectors(self, vectors: Vectors) -> F1Counts:
        """What a subword tokenizer gives away: a probe on the place in the token alone."""
        layer = vectors.info.layers[0]
        train, test = (
            torch.cat(
                [b[:, -PLACES:].to("cpu", copy=True) for b in layer_blocks(vectors, split, layer)]
            )
            for split in ("train", "test")
        )
        probe = solve(lambda: [train], torch.from_numpy(self._train.tags), self._settings.c)
        words = self._test.decode(probe.logits(test).argmax(1).numpy(), self._settings.decoding)
        return F1Counts.of(self._test.ratios(words)["f1"])


def solve_layers(vectors: Vectors, train: Gold, c: float, place: FitContext) -> Probes:
    tags = torch.from_numpy(train.tags)

    def fit(layer: int) -> Linear:
        return _solve_once(vectors, layer, c, place, "tags", tags)

    return _each_layer(fit, vectors.info.layers, "Probes", place)


def _solve_once(
    vectors: Vectors, layer: int, c: float, place: FitContext, name: str, tags: Tensor
) -> Linear:
    """`name` tells `tags` from the others that this layer is fit to."""

    def fit() -> Arrays:
        probe = solve(partial(layer_blocks, vectors, "train", layer), tags, c, place.device)
        return {"probe": probe.pack().numpy()}

    return Linear.unpack(torch.tensor((place.kept / name / c / layer).arrays(fit)["probe"]))


def _each_layer(
    work: Callable[[int], T], layers: list[int], description: str, place: FitContext
) -> dict[int, T]:
    """On a CPU, a layer to a core: a solver's products are too small to share between cores."""
    cores, results = torch.get_num_threads(), {}
    at_once = cores if place.device.type == "cpu" else 1
    pool = ThreadPoolExecutor(
        at_once, initializer=torch.set_num_threads, initargs=(cores // at_once,)
    )
    try:
        with progress_bar(description, len(layers)) as advance:
            for layer, result in zip(layers, pool.map(work, layers), strict=True):
                results[layer] = result
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
    return results


def _predict(vectors: Vectors, split: str, probes: Probes, kept: StepCache) -> dict[int, Ints]:
    def predict(index: int) -> Arrays:
        blocks = zip(probes.values(), vectors.shard(split, index, list(probes)), strict=True)
        tags = torch.stack([probe.logits(block).argmax(1) for probe, block in blocks])
        return {"tags": tags.numpy().astype(np.int8)}

    shards = range(len(vectors.info.shards[split]))
    parts = [(kept / index).arrays(partial(predict, index))["tags"] for index in shards]
    return dict(zip(probes, np.hstack(parts, dtype=np.int64), strict=True))


def selectivity(
    fit: Fit, test_blocks: Blocks, train: Gold, test: Gold, seed: int
) -> dict[str, Ratio]:
    def accuracy(name: str, train_tags: Ints, test_tags: Ints) -> Ratio:
        probe = fit(name, torch.from_numpy(train_tags))
        guesses = torch.cat([probe.logits(block).argmax(1) for block in test_blocks()])
        return test.accuracy(guesses.numpy(), test_tags)

    real, total = accuracy("tags", train.tags, test.tags)
    control, _ = accuracy("control", *(control_tags(gold, train, seed) for gold in (train, test)))
    return {"control_accuracy": (control, total), "selectivity": (real - control, total)}


def description_length(fit: Fit, blocks: Blocks, train: Gold) -> Floats:
    """Each sentence's bits in the online code (Voita and Titov 2020).

    Each part of the tags is coded by a probe that was fit to those before it.
    """
    tags = torch.from_numpy(train.tags)
    bits = np.full(len(tags), UNIFORM_BITS)
    for seen, end in pairwise(sorted({math.ceil(cut * len(tags)) for cut in CUTS})):
        # A probe gives no chance at all to a tag that it has not met.
        if len(tags[:seen].unique()) == len(TAGS):
            probe = fit(f"first{seen}", tags[:seen])
            log_p = torch.cat([probe.logits(block).log_softmax(1) for block in blocks()])
            bits[seen:end] = -log_p[range(seen, end), tags[seen:end]].numpy() / math.log(2)
    return np.add.reduceat(bits, train.starts)


def code_estimates(runs: Sequence[Floats], train: Gold) -> dict[str, Estimate]:
    """The length of the code in bits, and how many times shorter it is than the uniform code."""
    bits = np.array(runs).T  # sentence, run
    seed = int(train.identity, 16)
    per_sentence = ratio_replicates(bits, np.ones_like(bits), seed)
    compression = ratio_replicates(UNIFORM_BITS * train.lengths[:, None], bits, seed)
    return {
        "bits": Estimate.of(len(bits) * per_sentence.mean(1)),
        "compression": Estimate.of(compression.mean(1)),
    }
