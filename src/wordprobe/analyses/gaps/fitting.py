"""The floors and the gap probes for one sample of training sentences."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from wordprobe.analyses.gaps.gold import GoldGaps
from wordprobe.analyses.gaps.logistic import GapInputs, Regression
from wordprobe.analyses.gaps.ngrams import NgramFloor
from wordprobe.analyses.gaps.results import Floor, GapScores, LayerScores
from wordprobe.analyses.probe.workplace import CPU, Workplace
from wordprobe.models.devices import free_bytes
from wordprobe.storage import Floats

# Under the probe's c, vectors that merely repeat the token edge would escape its penalty, and so
# seem to add to it. Without any penalty, an edge that never errs would have no finite weight.
EDGE_C = 100.0
COPIES = 3  # of the vectors, as the solver holds them in float32 too
HELD_OUT = ("dev", "test")

Tries = list[list[float]]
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
        no_vectors = {split: torch.empty(gaps.characters, 0) for split, gaps in self._gaps.items()}
        best = self._fitter(no_vectors, CPU)
        return {
            "ngrams": ngram_scores(self._ngrams, self._gaps),
            "tokenizer": best([[EDGE_C]]),
            "ngrams_and_tokenizer": best([[EDGE_C, math.inf]]),
        }

    def layer(self, vectors: BySplit, cs: Sequence[float]) -> LayerScores:
        """The probes on one layer's vectors, each with the one of `cs` that is best on dev."""
        size = COPIES * sum(part.nbytes for part in vectors.values())
        fits_there = self._device.type != "cpu" and size < free_bytes(self._device) / 2
        best = self._fitter(vectors, self._device if fits_there else CPU)
        width = 2 * vectors["train"].shape[1]
        return LayerScores(
            alone=best([[c] * (width + 1) for c in cs]),
            with_ngrams=best([[c] * width + [EDGE_C, math.inf] for c in cs]),
        )

    def _fitter(self, vectors: BySplit, device: torch.device) -> Callable[[Tries], GapScores]:
        """What fits each of several lists of Cs, and scores the one that is best on dev."""
        inputs = {
            split: GapInputs(
                vectors[split], torch.from_numpy(gaps.after), self._given[split].float()
            ).to(device)
            for split, gaps in self._gaps.items()
        }
        regression = Regression(inputs.pop("train"), torch.from_numpy(self._gaps["train"].cuts))

        def scores(cs: list[float]) -> GapScores:
            classifier = regression.fit(cs)
            logits = {s: classifier.logits(inputs[s]).cpu().double().numpy() for s in HELD_OUT}
            return gap_scores(self._gaps, logits, cs[0])

        return lambda tries: min(map(scores, tries), key=lambda found: found.dev_bits)


def ngram_scores(floor: NgramFloor, gaps: Mapping[str, GoldGaps]) -> GapScores:
    return gap_scores(gaps, {split: floor.logits(gaps[split]) for split in HELD_OUT}, floor.c)


def gap_scores(gaps: Mapping[str, GoldGaps], logits: Mapping[str, Floats], c: float) -> GapScores:
    return GapScores(
        counts=gaps["test"].counts(logits["test"]),
        bits=np.round(gaps["test"].bits(logits["test"]), 4).tolist(),
        dev_bits=gaps["dev"].mean_bits(logits["dev"]),
        c=c,
    )
