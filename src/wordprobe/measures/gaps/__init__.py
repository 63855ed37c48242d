"""The gap probe, cut or no cut between two characters: on every layer, and its learning curve."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from wordprobe.corpora.records import Sentence, Splits, identity, within_budget
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job
from wordprobe.keys import Curve, Features, Gaps
from wordprobe.measures.gaps.fitting import (
    HELD_OUT,
    BySplit,
    GapFitter,
    GoldGaps,
    NgramFloor,
    ngram_scores,
)
from wordprobe.models.devices import exact_float32
from wordprobe.models.settings import PLACES
from wordprobe.progress import progress_bar
from wordprobe.scores.linear import Workplace
from wordprobe.scores.results import GapResult, LayerScores, Sample
from wordprobe.scores.vectors import Dump, Vectors, layer_blocks, write_dump
from wordprobe.scores.words import F1Counts
from wordprobe.storage import Ints

FIRST_IN_TOKEN = slice(PLACES // 2, None)  # among the columns for a character's place


def compute(
    job: Job, *, gaps: Gaps, features: Features, c: float, c_choices: tuple[float, ...]
) -> GapResult:
    # The test sentences stay whole, so that every score on a corpus can be paired.
    splits = job.corpus.splits
    splits |= {split: within_budget(splits[split], gaps.characters) for split in ("train", "dev")}
    dump = job.dumps
    if dump is None or not features.store:  # then one of just these sentences, for this job alone
        model, dump = job.open_model(), job.work / "gap_features"
        write_dump(model, splits, features.model_copy(update={"store": True}), dump)
        del model  # the probes need its memory
    prober = GapProber(
        splits, Dump(dump), gaps.c_choices or c_choices or (c,), Workplace.of(job) / "gaps"
    )
    return prober.measure(gaps.curve, job.corpus.raw())


def _dev_rank(scores: LayerScores) -> tuple[float, float]:
    """Where n-grams leave nothing to add, rounding must not be what chooses a layer."""
    return round(scores.with_ngrams.dev_bits, 4), scores.alone.dev_bits


class GapProber:
    """`splits` are those of `vectors`, or their beginnings. Of several `cs`, dev chooses."""

    @exact_float32()
    def __init__(
        self, splits: Splits, vectors: Vectors, cs: Sequence[float], place: Workplace = Workplace()
    ) -> None:
        self._splits, self._vectors, self._cs, self._place = splits, vectors, cs, place
        self._gaps = {split: GoldGaps(sentences) for split, sentences in splits.items()}
        for split, gaps in self._gaps.items():
            if not len(gaps.cuts):
                raise WordprobeError(
                    f"No {split} sentence has two characters, so there is no gap. Give more text."
                )
        self._starts_token = {split: self._read_token_starts(split) for split in splits}

    @exact_float32()
    def measure(self, curve: Curve, more_text: Iterable[Sentence] = ()) -> GapResult:
        """`more_text` carries the curve of n-grams past the training sentences."""
        info, train = self._vectors.info, self._gaps["train"]
        if curve.layer is not None and curve.layer not in info.layers:
            raise WordprobeError(
                f"gaps.curve.layer: layer {curve.layer} was not dumped. Choose from {info.layers}."
            )
        fitter, layers = GapFitter(self._gaps, self._starts_token, self._place), {}

        def fit(layer: int) -> LayerScores:
            return fitter.layer(self._layer(layer), self._cs)

        with progress_bar("Gap probes", len(info.layers)) as advance:
            for layer in info.layers:
                kept = self._place.kept / "layers" / layer
                layers[layer] = kept.record(LayerScores, partial(fit, layer))
                advance(1)
        best_layer = min(layers, key=lambda layer: _dev_rank(layers[layer]))
        curve_layer = best_layer if curve.layer is None else curve.layer
        return GapResult(
            depth=info.depth,
            by_character=info.by_character,
            tokenization=info.tokenization,
            cs=tuple(self._cs),
            train_set=train.gold.identity,
            test_set=self._gaps["test"].gold.identity,
            dev_set=self._gaps["dev"].gold.identity,
            dev_characters=self._gaps["dev"].characters,
            gaps=(self._gaps["test"].gold.lengths - 1).tolist(),
            tokens_as_words=self._tokens_as_words(),
            full=Sample(characters=train.characters, floors=fitter.floors(), layers=layers),
            best_layer=best_layer,
            curve_layer=curve_layer,
            curve=self._smaller(curve, curve_layer) | self._larger(curve.ngram_sizes, more_text),
        )

    def _tokens_as_words(self) -> F1Counts:
        test = self._gaps["test"]
        return test.counts(self._starts_token["test"].double().numpy()[test.after])

    def _smaller(self, curve: Curve, layer: int) -> dict[int, list[Sample]]:
        sizes = sorted({size for size in curve.sizes if size < self._gaps["train"].characters})
        vectors, samples = self._layer(layer), {}
        with progress_bar("Learning curve", len(sizes)) as advance:
            for size in sizes:
                if drawn := list(self._samples(size, curve.samples, layer, vectors)):
                    samples[size] = drawn
                advance(1)
        return samples

    def _samples(self, size: int, count: int, layer: int, vectors: BySplit) -> Iterator[Sample]:
        """They start evenly far apart in the shuffled sentences, so as to share the fewest."""
        sentences, whole = self._splits["train"], self._gaps["train"]
        for first in sorted({len(sentences) * index // count for index in range(count)}):
            train = GoldGaps(within_budget(sentences[first:] + sentences[:first], size))
            if not len(train.cuts) or train.characters == whole.characters:
                continue
            rows = (whole.gold.starts[first] + np.arange(train.characters)) % whole.characters
            place = self._place / "curve" / size / first
            yield place.kept.record(
                Sample, partial(self._sample, train, rows, layer, vectors, place)
            )

    def _sample(
        self, train: GoldGaps, rows: Ints, layer: int, vectors: BySplit, place: Workplace
    ) -> Sample:
        starts = self._starts_token | {"train": self._starts_token["train"][rows]}
        fitter = GapFitter(self._gaps | {"train": train}, starts, place)
        scores = fitter.layer({**vectors, "train": vectors["train"][rows]}, self._cs)
        return Sample(characters=train.characters, floors=fitter.floors(), layers={layer: scores})

    def _larger(self, sizes: Sequence[int], more: Iterable[Sentence]) -> dict[int, list[Sample]]:
        used = {identity(s.text) for split in ("train", *HELD_OUT) for s in self._splits[split]}
        unused = (sentence for sentence in more if identity(sentence.text) not in used)
        text = within_budget(chain(self._splits["train"], unused), max(sizes, default=0))
        samples = {}
        for size in sorted(set(sizes)):
            if self._gaps["train"].characters < size <= sum(map(len, text)):
                train = GoldGaps(within_budget(text, size))
                floor = NgramFloor(train, self._gaps["dev"], self._place.kept / "curve" / size)
                scores = ngram_scores(floor, self._gaps)
                sample = Sample(characters=train.characters, floors={"ngrams": scores}, layers={})
                samples[size] = [sample]
        return samples

    def _layer(self, layer: int) -> BySplit:
        columns = slice(None if self._vectors.info.by_character else -PLACES)
        return {split: self._read(split, layer)[:, columns] for split in self._gaps}

    def _read_token_starts(self, split: str) -> Tensor:
        info = self._vectors.info
        if info.by_character:
            return torch.ones(self._gaps[split].characters)
        return self._read(split, info.layers[0])[:, -PLACES:][:, FIRST_IN_TOKEN].sum(1).float()

    def _read(self, split: str, layer: int) -> Tensor:
        wanted, blocks = self._gaps[split].characters, []
        for block in layer_blocks(self._vectors, split, layer):
            blocks.append(block)
            if sum(map(len, blocks)) >= wanted:
                break
        return torch.cat(blocks)[:wanted]
