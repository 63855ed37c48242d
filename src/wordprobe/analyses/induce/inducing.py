"""Segment with the model alone, and with the floors beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wordprobe.analyses.induce.cutting import Cutter
from wordprobe.analyses.induce.methods import gap_values
from wordprobe.analyses.induce.results import InducedResult, Method, Segmentation, Threshold
from wordprobe.corpora.records import Sentence
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.model import Model
from wordprobe.models.settings import PAPER_WEIGHTS
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.ngrams import MIN_SHARE_SEEN, UNLIKE_TEXT, Bigrams
from wordprobe.scores.words import Words
from wordprobe.storage import file_hash

PUBLISHED_THRESHOLD = Threshold(value=10, choice="published")


def published_threshold(checkpoint: Checkpoint) -> Threshold | None:
    """Distances have no common scale, so it holds for bert-base-chinese alone."""
    hashes = [file_hash(path) for path in checkpoint.weight_files()]
    return PUBLISHED_THRESHOLD if hashes == [PAPER_WEIGHTS] else None


@dataclass(frozen=True)
class Inducer:
    encoder: Model
    test: Sequence[Sentence]
    dev: Sequence[Sentence]
    bigrams: Bigrams

    def induce(
        self, method: Method, threshold: Threshold | None, work: Path
    ) -> tuple[InducedResult, Words]:
        """The scores, and the model's words. Without a `threshold`, one is chosen on dev."""

        def cutter(sentences: Sequence[Sentence], split: str) -> Cutter:
            values = gap_values(self.encoder, method, sentences, work / split)
            return Cutter(sentences, values, high_joins=method == "masking")

        threshold = threshold or cutter(self.dev, "dev").best_threshold()
        model, floor = cutter(self.test, "test"), self._floor(self.test)
        if self.dev:
            floor_threshold = self._floor(self.dev).best_threshold()
        else:
            floor_threshold = floor.matched_threshold(model.joins(threshold.value))
        gain = (
            model.replicates(threshold.value)["f1"] - floor.replicates(floor_threshold.value)["f1"]
        )
        floors = self._floors(floor_threshold)
        cut_unseen = {
            "gaps cut unseen, in clauses longer than the model's window": model.unmeasured
        }
        result = floors.model_copy(
            update={
                "method": method,
                "segmentations": {method: model.segmentation(threshold)} | floors.segmentations,
                "above_bigrams": Estimate.of(gain),
                "notes": cut_unseen if model.unmeasured else {},
            }
        )
        return result, model.words(threshold.value)

    def floors_alone(self, refusal: str) -> InducedResult:
        floors = self._floors(self._floor(self.dev).best_threshold())
        return floors.model_copy(update={"refusal": refusal})

    def _floors(self, threshold: Threshold) -> InducedResult:
        floor = self._floor(self.test)
        segmentations: dict[str, Segmentation] = {
            "bigrams": floor.segmentation(threshold),
            "characters": floor.segmentation(None),
        }
        return InducedResult(
            different_sentences=len({sentence.text for sentence in self.test}),
            characters=sum(map(len, self.test)),
            dev_characters=sum(map(len, self.dev)),
            raw_characters=self.bigrams.size,
            tokenization=self.encoder.aligner.tokenization(s.text for s in self.test),
            floor_caveat=UNLIKE_TEXT if self.bigrams.share_seen(self.test) < MIN_SHARE_SEEN else "",
            method=None,
            segmentations=segmentations,
            above_bigrams=Estimate(value=None),
        )

    def _floor(self, sentences: Sequence[Sentence]) -> Cutter:
        values = [np.append(self.bigrams.mutual_information(s.text), np.nan) for s in sentences]
        return Cutter(sentences, np.concatenate(values))
