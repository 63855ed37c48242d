"""The floors and the gap probes for one sample of training sentences."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from wordprobe.analyses.gaps.gold import GoldGaps
from wordprobe.analyses.gaps.logistic import Regression
from wordprobe.analyses.gaps.ngrams import NgramFloor
from wordprobe.analyses.gaps.results import Floor, GapScores, LayerScores
from wordprobe.analyses.probe.workplace import Workplace
from wordprobe.arrays import Floats
from wordprobe.encoder.devices import free_bytes

# Under the probe's c, vectors that merely repeat the token edge would escape its penalty, and so
# seem to add to it. Without any penalty, an edge that never errs would have no finite weight.
EDGE_C = 100.0
HELD_OUT = ("dev", "test")

BySplit = Mapping[str, Tensor]  # a row for each character


class GapFitter:
    """`starts_token` is 1 for a character that is in another token than the one before it."""

    def __init__(
        self, gaps: Mapping[str, GoldGaps], starts_token: BySplit, place: Workplace
    ) -> None:
        self._gaps, self._device = gaps, place.device
        self._ngrams = NgramFloor(gaps["train"], gaps["dev"], place.kept / "ngrams")
        logits = {split: self._ngrams.logits(gaps[split]) for split in HELD_OUT}
        logits["train"] = self._ngrams.out_of_fold
        self._given = {  # [gaps, 2]: the token edge, and the floor's logit
            split: torch.stack([starts_token[split][gaps[split].after], torch.tensor(row)], 1)
            for split, row in logits.items()
        }

    def floors(self) -> dict[Floor, GapScores]:
        inputs = {split: given.float() for split, given in self._given.items()}
        regression = Regression(inputs["train"], torch.from_numpy(self._gaps["train"].cuts))
        return {
            "ngrams": ngram_scores(self._ngrams, self._gaps),
            "tokenizer": self._best(regression, inputs, [[EDGE_C]]),
            "ngrams_and_tokenizer": self._best(regression, inputs, [[EDGE_C, math.inf]]),
        }

    def layer(self, vectors: BySplit, cs: Sequence[float]) -> LayerScores:
        """The probes on one layer's vectors, each with the one of `cs` that is best on dev."""
        inputs = {split: self._inputs(split, vectors[split]) for split in self._gaps}
        train = inputs["train"]
        if self._device.type != "cpu" and train.nbytes < free_bytes(self._device) / 2:
            train = train.to(self._device)
        regression = Regression(train, torch.from_numpy(self._gaps["train"].cuts))
        width = 2 * vectors["train"].shape[1]
        with_ngrams = [[c] * width + [EDGE_C, math.inf] for c in cs]
        return LayerScores(
            alone=self._best(regression, inputs, [[c] * (width + 1) for c in cs]),
            with_ngrams=self._best(regression, inputs, with_ngrams),
        )

    def _inputs(self, split: str, vectors: Tensor) -> Tensor:
        after = self._gaps[split].after
        return torch.cat([vectors[after - 1], vectors[after], self._given[split].float()], 1)

    def _best(self, regression: Regression, inputs: BySplit, tries: list[list[float]]) -> GapScores:
        candidates = []
        for cs in tries:
            classifier = regression.fit(cs)
            logits = {s: classifier.logits(inputs[s]).double().numpy() for s in HELD_OUT}
            candidates.append(gap_scores(self._gaps, logits, cs[0]))
        return min(candidates, key=lambda scores: scores.dev_bits)


def ngram_scores(floor: NgramFloor, gaps: Mapping[str, GoldGaps]) -> GapScores:
    return gap_scores(gaps, {split: floor.logits(gaps[split]) for split in HELD_OUT}, floor.c)


def gap_scores(gaps: Mapping[str, GoldGaps], logits: Mapping[str, Floats], c: float) -> GapScores:
    return GapScores(
        counts=gaps["test"].counts(logits["test"]),
        bits=np.round(gaps["test"].bits(logits["test"]), 4).tolist(),
        dev_bits=gaps["dev"].mean_bits(logits["dev"]),
        c=c,
    )
