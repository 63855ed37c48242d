"""The gap probe, cut or no cut between two characters: on every layer, and its learning curve."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from wordprobe import layout
from wordprobe.corpora.copies import originals, seen_in
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import Sentence, Splits, within_budget
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job
from wordprobe.keys import Curve, Gaps
from wordprobe.measures.gaps.fitting import BySplit, GapFitter, NgramFloor, ngram_scores, tally
from wordprobe.measures.gaps.markers import Markers
from wordprobe.models.devices import exact_float32
from wordprobe.models.settings import PLACES
from wordprobe.progress import progress_bar
from wordprobe.scores.gaps import Flags, GoldGaps
from wordprobe.scores.linear import FitContext, Linear
from wordprobe.scores.results import GapResult, GapsOfKind, LayerScores, Sample
from wordprobe.scores.saved import cuts_of, load_probes, make_card, save_predictions, save_probes
from wordprobe.scores.vectors import EXAMPLES, Dump, Vectors, layer_blocks, write_dump, write_dumps
from wordprobe.scores.words import F1Counts
from wordprobe.storage import Floats, Ints, Record, digest

# Two characters are ambiguous if they meet this often, and the rarer choice has this share.
LEAST_MEETINGS, LEAST_PERCENT = 5, 20


def compute(model: None, corpus: Corpus, settings: Gaps, context: Job) -> GapResult:
    features, splits = context.needs["features"], corpus.splits
    # The test sentences stay whole, so that every score on a corpus can be paired.
    splits |= {part: within_budget(splits[part], settings.characters) for part in ("train", "dev")}
    if features.store and (context.dumps or context.shared):
        folder = context.dumps or write_dumps(context, features)
    else:  # a dump of just these sentences, for this job alone
        stored = features.model_copy(update={"store": True})
        opened = context.open_model()
        write_dump(opened, splits, stored, folder := context.work / "gap_features")
    aligner, dump = context.aligner(), Dump(folder)
    starts_unit = {split: aligner.unit_starts(s.text for s in splits[split]) for split in splits}
    cs = settings.c_choices or context.needs["probe.c_choices"] or (context.needs["probe.c"],)
    place = FitContext.of(context) / "gaps"
    prober = GapProber(splits, dump, starts_unit, cs, place, settings.look_ahead)
    result = prober.measure(settings.curve, corpus.raw(), ambiguous_gaps(corpus))
    target = context.root / layout.gap_probes(context.origin.model, context.origin.corpus)
    card = make_card(context, context.checkpoint, target, dump.info, result.best_layer)
    save_probes(target, card.model_copy(update={"readout": "gap"}), prober.probes)
    save_predictions(target, prober.predictions)
    examples, start = [], 0
    for words in dump.info.examples:
        rows = slice(start, start := start + len("".join(words)))
        by_layer = {
            layer: (probe, dump.shard(EXAMPLES, 0, [layer])[0][rows])
            for layer, probe in load_probes(target).items()
        }
        examples.append(cuts_of(aligner, words, by_layer, result.best_layer))
    return result.model_copy(update={"examples": examples})


def ambiguous_gaps(corpus: Corpus) -> tuple[Flags, Flags]:
    """For each test gap, whether it is ambiguous, and whether its two characters are mostly cut."""
    others = _unseen(corpus.raw(), corpus.dev + corpus.test)
    known, pairs = GoldGaps(others or corpus.train), GoldGaps(corpus.test).pairs()

    def occurrences(among: Ints) -> Ints:
        ordered = np.sort(among)
        return ordered.searchsorted(pairs, side="right") - ordered.searchsorted(pairs)

    met = known.pairs()
    cut, joined = occurrences(met[known.cuts]), occurrences(met[~known.cuts])
    is_mixed = 100 * np.minimum(cut, joined) >= LEAST_PERCENT * (cut + joined)
    return is_mixed & (cut + joined >= LEAST_MEETINGS), cut > joined


def _unseen(sentences: Iterable[Sentence], others: Iterable[Sentence]) -> list[Sentence]:
    given = list(sentences)
    is_seen = seen_in((s.text for s in others), [s.text for s in given])
    return [sentence for sentence, seen in zip(given, is_seen, strict=True) if not seen]


def _copied_characters(sentences: Sequence[Sentence]) -> int:
    firsts = set(originals([sentence.text for sentence in sentences]))
    return sum(len(sentence) for place, sentence in enumerate(sentences) if place not in firsts)


def _dev_rank(scores: LayerScores) -> tuple[float, float]:
    """Where n-grams leave nothing to add, rounding must not be what chooses a layer."""
    return round(scores.with_ngrams.dev_bits, 4), scores.alone.dev_bits


class _KeptLayer(Record):
    scores: LayerScores
    probe: list[list[float]]
    test_logits: list[float]


class GapProber:
    """`splits` are those of `vectors`, or their beginnings. Of several `cs`, dev chooses."""

    def __init__(
        self,
        splits: Splits,
        vectors: Vectors,
        starts_unit: Mapping[str, Flags],
        cs: Sequence[float],
        place: FitContext = FitContext(),
        look_ahead: bool = False,
    ) -> None:
        self._splits, self._vectors, self._cs, self._place = splits, vectors, cs, place
        self._starts_unit, self._look_ahead = dict(starts_unit), look_ahead
        self._gaps = {split: GoldGaps(sentences) for split, sentences in splits.items()}
        for split, gaps in self._gaps.items():
            if not len(gaps.cuts):
                raise WordprobeError(
                    f"No {split} sentence has two characters, so there is no boundary to predict. "
                    "Give more text."
                )
        self.probes: dict[int, Linear] = {}  # by layer, once measured
        self.predictions: dict[int, Floats] = {}

    @exact_float32()
    def measure(
        self,
        curve: Curve,
        more_text: Iterable[Sentence] = (),
        ambiguous: tuple[Flags, Flags] | None = None,
    ) -> GapResult:
        """`more_text` carries the curve of n-grams past the training sentences."""
        info, train, test = self._vectors.info, self._gaps["train"], self._gaps["test"]
        if curve.layer is not None and curve.layer not in info.layers:
            raise WordprobeError(
                f"gaps.curve.layer: layer {curve.layer} was not dumped. Choose from {info.layers}."
            )
        is_edge, kinds = self._starts_unit["test"][test.after], dict[str, Flags]()
        if not info.by_character:
            kinds |= {"edges": is_edge, "insides": ~is_edge}
        if ambiguous:
            kinds["ambiguous"] = ambiguous[0]
        fitter = GapFitter(self._gaps, self._starts_unit, 2 + self._look_ahead, self._place, kinds)
        layers = dict(self._layers(fitter, digest([k.tolist() for k in kinds.values()])))
        best_layer = min(layers, key=lambda layer: _dev_rank(layers[layer]))
        curve_layer = best_layer if curve.layer is None else curve.layer
        return GapResult(
            depth=info.depth,
            by_character=info.by_character,
            causal=info.causal,
            look_ahead=self._look_ahead,
            tokenization=info.tokenization,
            cs=tuple(self._cs),
            train_set=train.gold.identity,
            test_set=test.gold.identity,
            dev_set=self._gaps["dev"].gold.identity,
            dev_characters=self._gaps["dev"].characters,
            copied_characters=_copied_characters(self._splits["train"]),
            gaps=(test.gold.lengths - 1).tolist(),
            kinds={
                kind: GapsOfKind(gaps=test.count(chosen), cuts=test.count(chosen & test.cuts))
                for kind, chosen in kinds.items()
            },
            lookup=tally(test, *ambiguous) if ambiguous else None,
            tokens_as_words=F1Counts.of(test.gold.ratios(test.words(is_edge))["f1"]),
            full=Sample(characters=train.characters, floors=fitter.floors(), layers=layers),
            best_layer=best_layer,
            curve_layer=curve_layer,
            curve=self._smaller(curve, curve_layer)
            | self._larger(curve.ngram_sizes, more_text, fitter.markers),
        )

    def _layers(self, fitter: GapFitter, kinds: str) -> Iterator[tuple[int, LayerScores]]:
        def fit(layer: int) -> _KeptLayer:
            scores, probe, logits = fitter.layer(self._layer(layer), self._cs)
            return _KeptLayer(
                scores=scores, probe=probe.pack().tolist(), test_logits=logits.tolist()
            )

        with progress_bar("Boundary probes", len(self._vectors.info.layers)) as advance:
            for layer in self._vectors.info.layers:
                kept = (self._place.kept / kinds / layer).record(_KeptLayer, partial(fit, layer))
                self.probes[layer] = Linear.unpack(torch.tensor(kept.probe))
                self.predictions[layer] = np.array(kept.test_logits)
                yield layer, kept.scores
                advance(1)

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
        self, train: GoldGaps, rows: Ints, layer: int, vectors: BySplit, place: FitContext
    ) -> Sample:
        starts = self._starts_unit | {"train": self._starts_unit["train"][rows]}
        fitter = GapFitter(self._gaps | {"train": train}, starts, 2 + self._look_ahead, place, {})
        scores = fitter.layer({**vectors, "train": vectors["train"][rows]}, self._cs).scores
        return Sample(characters=train.characters, floors=fitter.floors(), layers={layer: scores})

    def _larger(
        self, sizes: Sequence[int], more: Iterable[Sentence], markers: Markers
    ) -> dict[int, list[Sample]]:
        unused = _unseen(more, chain(*self._splits.values())) if sizes else []
        text = within_budget(chain(self._splits["train"], unused), max(sizes, default=0))
        samples = {}
        for size in sorted(set(sizes)):
            if self._gaps["train"].characters < size <= sum(map(len, text)):
                train = GoldGaps(within_budget(text, size))
                kept = self._place.kept / "curve" / size
                floor = NgramFloor(train, self._gaps["dev"], kept, markers)
                scores = ngram_scores(floor, self._gaps, {})
                sample = Sample(characters=train.characters, floors={"ngrams": scores}, layers={})
                samples[size] = [sample]
        return samples

    def _layer(self, layer: int) -> BySplit:
        columns = slice(None if self._vectors.info.by_character else -PLACES)
        return {split: self._read(split, layer)[:, columns] for split in self._gaps}

    def _read(self, split: str, layer: int) -> Tensor:
        wanted, blocks = self._gaps[split].characters, []
        for block in layer_blocks(self._vectors, split, layer):
            blocks.append(block)
            if sum(map(len, blocks)) >= wanted:
                break
        return torch.cat(blocks)[:wanted]
