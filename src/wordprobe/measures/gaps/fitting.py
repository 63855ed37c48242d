"""The floors and the gap probes for one sample of training sentences."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wordprobe.measures.gaps.logistic import Classifier, GapInputs, Regression
from wordprobe.measures.gaps.markers import NO_MARKERS, Markers
from wordprobe.models.devices import free_bytes
from wordprobe.scores.gaps import UNIT_PLACES, Flags, GoldGaps, gap_bits, side_rows, unit_places
from wordprobe.scores.linear import CPU, FitContext, Linear
from wordprobe.scores.ngrams import NGRAM_CS, NgramColumns, fit_each, windows, with_bigrams
from wordprobe.scores.results import Floor, GapScores, LayerScores, Tally
from wordprobe.scores.words import F1Counts
from wordprobe.storage import Floats, Ints, StepCache

REACH = 2
FOLDS = 5
# Under the probe's c, vectors that merely repeat the token edge would escape its penalty, and so
# seem to add to it. Without any penalty, an edge that never errs would have no finite weight.
EDGE_C = 100.0
MIN_INSIDE = 50  # training gaps of each label inside tokens, for a classifier of their own
COPIES = 3  # of the vectors, as the solver holds them in float32 too
HELD_OUT = ("dev", "test")
BySplit = Mapping[str, Tensor]  # a row for each character


class NgramFloor:
    """Logistic regression, with C chosen by bits on dev."""

    def __init__(
        self,
        train: GoldGaps,
        dev: GoldGaps,
        kept: StepCache = StepCache(),
        markers: Markers = NO_MARKERS,
    ) -> None:
        self._train, self._kept, self.markers = train, kept, markers
        self._columns = NgramColumns(ngrams := _ngrams(train, markers))
        self._inputs = self._columns.inputs(ngrams)
        dev_inputs = self._columns.inputs(_ngrams(dev, markers))
        fits = _fit_ngrams(self._inputs, train.cuts, NGRAM_CS, kept / "all")
        self.c = min(fits, key=lambda c: dev.bits(dev_inputs @ fits[c]).mean())
        self._weights = fits[self.c]

    def logits(self, held_out: GoldGaps) -> Floats:
        return self._columns.inputs(_ngrams(held_out, self.markers)) @ self._weights

    @cached_property
    def out_of_fold(self) -> Floats:
        """Logits of the training gaps. Those of a floor that had seen them would look too sure."""
        train = self._train
        # Equal blocks of gaps. Whole sentences would not do, as one line may hold most of the text.
        folds = np.arange(len(train.cuts)) * FOLDS // len(train.cuts)
        logits = np.zeros(len(folds))
        for fold in np.unique(folds):
            held = folds == fold
            fits = _fit_ngrams(self._inputs[~held], train.cuts[~held], [self.c], self._kept / fold)
            logits[held] = self._inputs[held] @ fits[self.c]
        return logits


def marked_floor(train: GoldGaps, dev: GoldGaps, kept: StepCache = StepCache()) -> NgramFloor:
    """The n-gram baseline, which also reads the distance from any marker that the text has."""
    plain = NgramFloor(train, dev, kept / "ngrams")
    markers = Markers.find(train, plain.out_of_fold)
    if markers == NO_MARKERS:
        return plain
    return NgramFloor(train, dev, kept / "ngrams and markers", markers)


def _fit_ngrams(
    inputs: Any, cuts: Any, cs: Sequence[float], kept: StepCache
) -> dict[float, Floats]:
    if cuts.all() or not cuts.any():  # a tiny sample, for which no finite bias is best
        weights = np.zeros(inputs.shape[1])
        weights[-1] = np.log((cuts.sum() + 1) / ((~cuts).sum() + 1))
        return dict.fromkeys(cs, weights)
    fits = fit_each(inputs, cuts[:, None], cs, kept)
    return {c: weights[:, 0] for c, weights in zip(cs, fits, strict=True)}


def _ngrams(gaps: GoldGaps, markers: Markers) -> Ints:
    """For each gap: its distance from each end of its sentence, and the n-grams around it.

    A model's position embeddings tell those distances, and in verse or headlines they give many
    boundaries away.
    """
    from_start = gaps.after - gaps.gold.starts[gaps.sentence]
    to_end = gaps.gold.lengths[gaps.sentence] - from_start
    around = with_bigrams(windows(gaps.gold, REACH)[gaps.after, :-1])
    return np.column_stack([*markers.columns(gaps), from_start, to_end, around])


class _Part(NamedTuple):
    """The gaps that one classifier serves."""

    chosen: dict[str, Flags]  # by split
    given: BySplit  # [gaps, any]: what the tokenizer tells of each, and last the n-grams' logit


class _Fit(NamedTuple):
    c: float  # of the first classifier
    classifiers: list[Classifier]  # of each part
    logits: dict[str, Floats]  # by split


class LayerFit(NamedTuple):
    """The last two are of the probe without n-grams, which needs no more than the model."""

    scores: LayerScores
    probe: Linear  # with a column for token edges, and one for gaps inside units
    test_logits: Floats


class GapFitter:
    """`kinds` are sets of test gaps that are also scored apart."""

    def __init__(
        self,
        gaps: Mapping[str, GoldGaps],
        starts_unit: Mapping[str, Flags],
        sides: int,
        place: FitContext,
        kinds: Mapping[str, Flags],
    ) -> None:
        self._gaps, self._device, self._kinds = gaps, place.device, kinds
        self._sides = {split: side_rows(gaps[split].gold.lengths, sides) for split in gaps}
        self._ngrams = marked_floor(gaps["train"], gaps["dev"], place.kept)
        self.markers = self._ngrams.markers
        logits = {split: self._ngrams.logits(gaps[split]) for split in HELD_OUT}
        logits["train"] = self._ngrams.out_of_fold
        is_edge = {split: starts_unit[split][gaps[split].after] for split in gaps}

        def part(chosen: dict[str, Flags], told: Mapping[str, Any]) -> _Part:
            columns = {s: np.column_stack([told[s], logits[s]])[chosen[s]] for s in gaps}
            return _Part(chosen, {s: torch.tensor(rows).float() for s, rows in columns.items()})

        # Inside a unit both characters have one vector, so only its place tells a gap apart.
        cuts_inside = gaps["train"].cuts[~is_edge["train"]]
        if min(cuts_inside.sum(), (~cuts_inside).sum()) < MIN_INSIDE or not is_edge["train"].any():
            self._parts = [part({s: np.ones_like(edges) for s, edges in is_edge.items()}, is_edge)]
        else:
            places = {s: unit_places(starts_unit[s])[gaps[s].after] for s in gaps}
            inside = {split: ~edges for split, edges in is_edge.items()}
            self._parts = [part(is_edge, is_edge), part(inside, places)]

    def floors(self) -> dict[Floor, GapScores]:
        no_vectors = {split: torch.empty(gaps.characters, 0) for split, gaps in self._gaps.items()}
        tokenizer, both = map(self._scores, self._fit(no_vectors, [EDGE_C], CPU))
        ngrams = ngram_scores(self._ngrams, self._gaps, self._kinds)
        return {"ngrams": ngrams, "tokenizer": tokenizer, "ngrams_and_tokenizer": both}

    def layer(self, vectors: BySplit, cs: Sequence[float]) -> LayerFit:
        """The probes on one layer's vectors, each with the one of `cs` that is best on dev."""
        size = COPIES * sum(part.nbytes for part in vectors.values())
        fits_there = self._device.type != "cpu" and size < free_bytes(self._device) / 2
        alone, with_ngrams = self._fit(vectors, sorted(cs), self._device if fits_there else CPU)
        scores = LayerScores(alone=self._scores(alone), with_ngrams=self._scores(with_ngrams))
        width = self._sides["train"].shape[1] * vectors["train"].shape[1]
        return LayerFit(scores, _as_one(alone.classifiers, width), alone.logits["test"])

    def _scores(self, fit: _Fit) -> GapScores:
        return gap_scores(self._gaps, fit.logits, fit.c, self._kinds)

    def _fit(self, vectors: BySplit, cs: list[float], device: torch.device) -> Iterator[_Fit]:
        """Without the n-grams' logit, and with it."""
        by_part = [list(self._fit_part(part, vectors, cs, device)) for part in self._parts]
        for fits in zip(*by_part, strict=True):
            logits = {split: np.zeros(len(self._gaps[split].cuts)) for split in HELD_OUT}
            for (part, fit), split in product(zip(self._parts, fits, strict=True), HELD_OUT):
                logits[split][part.chosen[split]] = fit.logits[split]
            yield _Fit(fits[0].c, [fit.classifiers[0] for fit in fits], logits)

    def _fit_part(
        self, part: _Part, vectors: BySplit, cs: list[float], device: torch.device
    ) -> Iterator[_Fit]:
        inputs = {
            s: GapInputs.of(vectors[s], sides[part.chosen[s]], part.given[s]).to(device)
            for s, sides in self._sides.items()
        }
        cuts = {split: gaps.cuts[part.chosen[split]] for split, gaps in self._gaps.items()}
        regression = Regression(inputs["train"], torch.from_numpy(cuts["train"]))
        width, told = inputs["train"].vector_columns, part.given["train"].shape[1] - 1

        @cache
        def fit(with_ngrams: bool, c: float) -> _Fit:
            classifier = regression.fit([c] * width + [EDGE_C] * told + [math.inf] * with_ngrams)
            logits = {s: classifier.logits(inputs[s]).cpu().double().numpy() for s in HELD_OUT}
            return _Fit(c, [classifier], logits)

        def dev_loss(with_ngrams: bool, c: float) -> float:
            return float(gap_bits(cuts["dev"], fit(with_ngrams, c).logits["dev"]).sum())

        for with_ngrams in (False, True):
            yield fit(with_ngrams, _lowest(cs, partial(dev_loss, with_ngrams)))


def _as_one(classifiers: list[Classifier], width: int) -> Linear:
    """For a gap's `width` columns of vectors, followed by its `unit_places`."""
    edge, inside = classifiers[0], classifiers[-1]
    weight = torch.zeros(width + UNIT_PLACES, 2)
    read_inside = width + UNIT_PLACES * (inside is not edge)
    weight[:width, 0], weight[:read_inside, 1] = edge.weight[:width], inside.weight[:read_inside]
    return Linear(weight, torch.stack([edge.bias + edge.weight[width], inside.bias]).cpu())


def _lowest(cs: list[float], loss: Callable[[float], float]) -> float:
    """The loss falls and then rises with c, so a walk downhill from the middle spares most fits."""
    index = (len(cs) - 1) // 2
    for step in (-1, 1):
        while 0 <= index + step < len(cs) and loss(cs[index + step]) < loss(cs[index]):
            index += step
    return cs[index]


def ngram_scores(
    floor: NgramFloor, gaps: Mapping[str, GoldGaps], kinds: Mapping[str, Flags]
) -> GapScores:
    logits = {split: floor.logits(gaps[split]) for split in HELD_OUT}
    return gap_scores(gaps, logits, floor.c, kinds)


def gap_scores(
    gaps: Mapping[str, GoldGaps],
    logits: Mapping[str, Floats],
    c: float,
    kinds: Mapping[str, Flags],
) -> GapScores:
    dev, test = gaps["dev"], gaps["test"]
    dev_bits, bits, said = dev.bits(logits["dev"]), test.bits(logits["test"]), logits["test"] > 0
    return GapScores(
        counts=F1Counts.of(test.gold.ratios(test.words(said))["f1"]),
        bits=test.per_sentence(bits).round(4).tolist(),
        dev_bits=float(dev_bits.mean()),
        dev_sums=dev.per_sentence(dev_bits).round(4).tolist(),
        c=c,
        kinds={kind: tally(test, chosen, said, bits) for kind, chosen in kinds.items()},
    )


def tally(test: GoldGaps, chosen: Flags, said_cut: Flags, bits: Floats | None = None) -> Tally:
    return Tally(
        cuts=test.count(chosen & said_cut),
        right_cuts=test.count(chosen & said_cut & test.cuts),
        bits=[] if bits is None else test.per_sentence(chosen * bits).round(4).tolist(),
    )
