"""Words that a model finds with no probe.

Perturbed masking (Li et al. 2022) asks how far masking a neighbour moves a masked character.
Next-token entropy (Goriely and Buttery 2025) cuts where a decoder is unsure.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wordprobe.corpora.copies import count_different
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import Sentence, make_shards, within_budget
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job
from wordprobe.models.alignment import Piece
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.masking import Query, masked, read_queries, require_maskable
from wordprobe.models.model import Model
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.settings import PAPER_WEIGHTS
from wordprobe.models.shards import Shard, resumable
from wordprobe.scores.intervals import DRAWS, Estimate
from wordprobe.scores.ngrams import Bigrams
from wordprobe.scores.words import Gold, Words, open_gaps, replicates
from wordprobe.storage import Floats, file_hash

from . import Induce
from .results import INDUCED_SCORES, MASKING_PASSES, InducedResult, Method, Segmentation, Threshold

PUBLISHED_THRESHOLD = Threshold(value=10, choice="published")
CLAUSE = re.compile(r".+?(?:(?<=[，。；：！？])|\Z)", re.DOTALL)
CANDIDATES = np.linspace(0, 1, 101)  # thresholds to try, as quantiles of the values


def compute(model: Model, corpus: Corpus, settings: Induce, context: Job) -> InducedResult:
    test, dev = (within_budget(s, settings.characters) for s in (corpus.test, corpus.dev))
    texts = (sentence.text for sentence in corpus.raw())
    inducer = Inducer(model, test, dev, Bigrams.apart_from(test + dev, texts))
    try:
        method = method_of(model)
    except CannotMeasureError as error:
        return context.refused(error, inducer.floors_alone())
    threshold = published_threshold(model.checkpoint)
    if settings.threshold is not None:
        threshold = Threshold(value=settings.threshold, choice="given")
    if not threshold and not dev:
        raise WordprobeError(
            "No threshold is known for this model. Give --dev, a segmented file to choose one on, "
            "or give --threshold."
        )
    return inducer.induce(method, threshold, context.work)


def published_threshold(checkpoint: Checkpoint) -> Threshold | None:
    """Distances have no common scale, so it holds for bert-base-chinese alone."""
    hashes = [file_hash(path) for path in checkpoint.weight_files()]
    return PUBLISHED_THRESHOLD if hashes == [PAPER_WEIGHTS] else None


class Cutter:
    """Cuts at punctuation, at a sentence's end, and where a gap's value is past a threshold."""

    def __init__(
        self, sentences: Sequence[Sentence], values: Floats, high_joins: bool = True
    ) -> None:
        """`values` has an entry for the gap after each character. NaN is always cut."""
        self._gold = Gold(sentences)
        self._open = np.concatenate([np.append(open_gaps(s.text), False) for s in sentences])
        self._sign = 1 if high_joins else -1
        self._cohesion = np.where(np.isnan(values), -np.inf, self._sign * values)
        self.unmeasured = int(np.isnan(values[self._open]).sum())

    def joins(self, threshold: float) -> NDArray[np.bool_]:
        return self._open & (self._cohesion >= self._sign * threshold)

    def words(self, threshold: float) -> Words:
        ends = np.flatnonzero(~self.joins(threshold)) + 1
        return Words(np.append(0, ends[:-1]), ends)

    def best_threshold(self) -> Threshold:
        """The one with the highest word F1 on these sentences."""

        def f1(threshold: float) -> float:
            twice_correct, total = self._gold.ratios(self.words(threshold))["f1"]
            return float(twice_correct.sum() / total.sum())

        return Threshold(value=max(self._thresholds(CANDIDATES), key=f1), choice="dev")

    def matched_threshold(self, joins: NDArray[np.bool_]) -> Threshold:
        """The one that joins as many gaps as `joins` does, but for ties. It needs no labels."""
        share_cut = 1 - joins.sum() / max(self._open.sum(), 1)
        return Threshold(value=self._thresholds(np.array([share_cut]))[0], choice="matched")

    def replicates(self, threshold: float) -> dict[str, Floats]:
        return replicates([self._gold.ratios(self.words(threshold))], self._gold.identity)

    def segmentation(self, threshold: Threshold | None) -> Segmentation:
        """Without a threshold, every gap is cut."""
        if threshold is None:
            found = self.replicates(self._sign * np.inf)
        else:
            found = self.replicates(threshold.value) | {"auc": self._area_under_curve()}
        scores = {name: Estimate.of(rows) for name, rows in found.items()}
        return Segmentation(threshold=threshold, scores=scores)

    def _thresholds(self, quantiles: Floats) -> list[float]:
        finite = self._cohesion[self._open & np.isfinite(self._cohesion)]
        return (self._sign * np.quantile(finite if len(finite) else [0], quantiles)).tolist()

    def _area_under_curve(self) -> Floats:
        """Replicates of the chance that an open gap in a word holds better than one between two.

        It is no ratio of sums over sentences, so it has draws of its own.
        """
        gold, count = self._gold, len(self._gold.lengths)
        sentence = np.repeat(np.arange(count), gold.lengths)[self._open]
        is_boundary = np.isin(np.flatnonzero(self._open) + 1, gold.words.ends)
        _, rank = np.unique(self._cohesion[self._open], return_inverse=True)

        def area(times_drawn: Floats) -> float:
            weights = times_drawn[sentence]
            between = np.bincount(rank, weights * is_boundary)
            inside = np.bincount(rank, weights * ~is_boundary)
            pairs = inside.sum() * between.sum()
            return 100 * inside @ (between.cumsum() - between / 2) / pairs if pairs else np.nan

        random, even = np.random.default_rng(int(gold.identity, 16)), np.full(count, 1 / count)
        draws = (random.multinomial(count, even).astype(float) for _ in range(DRAWS))
        return np.array([area(np.ones(count)), *map(area, draws)])


@dataclass(frozen=True)
class Inducer:
    model: Model
    test: Sequence[Sentence]
    dev: Sequence[Sentence]
    bigrams: Bigrams

    def induce(self, method: Method, threshold: Threshold | None, work: Path) -> InducedResult:
        """The scores, and the model's words. Without a `threshold`, one is chosen on dev."""

        def cutter(sentences: Sequence[Sentence], split: str) -> Cutter:
            values = gap_values(self.model, method, sentences, work / split)
            return Cutter(sentences, values, high_joins=method == "masking")

        threshold = threshold or cutter(self.dev, "dev").best_threshold()
        ours = cutter(self.test, "test")
        result, floors = self._with_floors(ours.joins(threshold.value))
        f1 = ours.replicates(threshold.value)["f1"]
        leads = {f"above_{name}": Estimate.of(f1 - floor) for name, floor in floors.items()}
        cut_unseen = {
            "boundaries guessed, in clauses longer than the model's window": ours.unmeasured
        }
        words = ours.words(threshold.value)
        return result.model_copy(
            update={
                "method": method,
                "word_lengths": (words.ends - words.starts).tolist(),
                "segmentations": {method: ours.segmentation(threshold)} | result.segmentations,
                **leads,
                "notes": cut_unseen if ours.unmeasured else {},
            }
        )

    def floors_alone(self) -> InducedResult:
        return self._with_floors(None)[0]

    def _with_floors(
        self, joins: NDArray[np.bool_] | None
    ) -> tuple[InducedResult, dict[str, Floats]]:
        """A result with the floors alone, and replicates of the F1 of those to be beaten.

        Without dev, the bigrams cut as many gaps as the model does, which `joins` these.
        """
        bigrams, aligner = self._floor(self.test), self.model.aligner
        weakness, segmentations, f1 = self.bigrams.why_weak(self.test), {}, {}
        if weakness or not (self.dev or joins is not None):
            blanks = dict.fromkeys(INDUCED_SCORES, Estimate(value=None))
            segmentations["bigrams"] = Segmentation(threshold=None, scores=blanks)
        else:
            threshold = (
                self._floor(self.dev).best_threshold()
                if self.dev or joins is None
                else bigrams.matched_threshold(joins)
            )
            segmentations["bigrams"] = bigrams.segmentation(threshold)
            f1["bigrams"] = bigrams.replicates(threshold.value)["f1"]
        if not aligner.by_character:  # then its tokens are a list of words already
            inside = ~aligner.unit_starts(sentence.text for sentence in self.test)
            found = Cutter(self.test, np.roll(inside, -1).astype(float)).replicates(1)
            scores = {name: Estimate.of(rows) for name, rows in found.items()}
            segmentations["tokenizer"], f1["tokenizer"] = (
                Segmentation(threshold=None, scores=scores),
                found["f1"],
            )
        result = InducedResult(
            different_sentences=count_different(sentence.text for sentence in self.test),
            characters=sum(map(len, self.test)),
            dev_characters=sum(map(len, self.dev)),
            raw_characters=self.bigrams.size,
            tokenization=aligner.tokenization(sentence.text for sentence in self.test),
            floor_caveat=weakness,
            method=None,
            segmentations=segmentations | {"characters": bigrams.segmentation(None)},
            above_bigrams=Estimate(value=None),
        )
        return result, f1

    def _floor(self, sentences: Sequence[Sentence]) -> Cutter:
        values = [np.append(self.bigrams.mutual_information(s.text), np.nan) for s in sentences]
        return Cutter(sentences, np.concatenate(values))


def method_of(model: Model) -> Method:
    """Raises `CannotMeasureError` if the model can have neither."""
    if model.causal:
        model.check_head()
        return "entropy"
    require_maskable(model.aligner)
    return "masking"


def gap_values(model: Model, method: Method, sentences: Sequence[Sentence], folder: Path) -> Floats:
    """For each character, the method's value for the gap after it."""
    one_pass, passes = (distances, MASKING_PASSES) if method == "masking" else (entropies, 1)
    read = resumable(one_pass, model, make_shards(sentences, passes), folder, method.capitalize())
    return read("values").double().numpy()


def distances(model: Model, shard: Shard) -> dict[str, Tensor]:
    """For each character, its distance to the next: high within a word.

    It is NaN where no pass holds both characters, and at punctuation, which needs no pass.
    """
    queries: list[Query] = []
    rows: dict[tuple[int, int | None], int] = {}  # by the character read, and the other one masked
    for start, piece, text in _pieces(model, shard):
        gaps = np.flatnonzero(open_gaps(text)).tolist()
        for character in sorted({*gaps, *(gap + 1 for gap in gaps)}):
            queries.append(masked(model.aligner, piece, [character]))
            rows[start + character, None] = len(rows)
        for gap in gaps:
            queries.append(masked(model.aligner, piece, [gap, gap + 1]))
            rows[start + gap, start + gap + 1] = len(rows)
            rows[start + gap + 1, start + gap] = len(rows)

    found = read_queries(model, queries, lambda batch: {"vectors": batch.last()})

    def moved(character: int, other: int) -> Tensor:
        return torch.dist(*found["vectors"][[rows[character, None], rows[character, other]]])

    values = torch.full([sum(map(len, shard))], torch.nan)
    for left, right in rows:
        if right == left + 1:
            values[left] = (moved(left, right) + moved(right, left)) / 2
    return {"values": values}


def _pieces(model: Model, shard: Shard) -> list[tuple[int, Piece, str]]:
    """Each clause, in parts if it is too long: where it starts in the shard, and its text."""
    found, offset = [], 0
    for sentence in shard:
        for clause in CLAUSE.findall(sentence.text):
            for piece in model.aligner.pieces(model.aligner.tokens(clause)):
                text = clause[piece.start : piece.start + len(piece.of_character)]
                found.append((offset + piece.start, piece, text))
            offset += len(clause)
    return found


def entropies(model: Model, shard: Shard) -> dict[str, Tensor]:
    """For each character, the bits of entropy of the token after it: low within a word.

    It is minus infinity where the next character lies in the same token, which cannot be cut.
    """
    aligner, head = model.aligner, model.head
    pieces = [
        piece for sentence in shard for piece in aligner.pieces(aligner.tokens(sentence.text))
    ]
    queries = [Query(piece.ids, piece.of_character) for piece in pieces]
    found = read_queries(model, queries, lambda batch: {"bits": head.entropy(batch.last())})
    same_token = [np.diff(piece.of_character, append=-1) == 0 for piece in pieces]
    inside = torch.from_numpy(np.concatenate(same_token))
    return {"values": found["bits"].masked_fill(inside, -torch.inf)}
