"""LEACE (Belrose et al. 2023) for the tags, and a control whose edit is as long."""

from dataclasses import dataclass

import torch
from concept_erasure import LeaceEraser
from torch import Tensor

from wordprobe.errors import WordprobeError
from wordprobe.scores.words import TAGS
from wordprobe.storage import Ints


@dataclass(frozen=True)
class Edit:
    """Moves vectors the way that `eraser` does, `scale` times as far."""

    eraser: LeaceEraser
    scale: float = 1

    def __call__(self, vectors: Tensor) -> Tensor:
        exact = vectors.cpu().double()  # not every device has doubles
        return torch.lerp(exact, self.eraser(exact), self.scale).to(vectors)

    def mean_length(self, vectors: Tensor) -> float:
        return float((self(vectors) - vectors).norm(dim=1).mean())


def fit_edits(vectors: Tensor, tags: Ints, control_tags: Ints) -> tuple[Edit, Edit]:
    """The edit that erases `tags` from [characters, width], and that of the control."""

    def fit(labels: Ints) -> LeaceEraser:
        one_hot = torch.nn.functional.one_hot(torch.from_numpy(labels), len(TAGS))
        return LeaceEraser.fit(vectors.double(), one_hot)

    edit, control = Edit(fit(tags)), Edit(fit(control_tags))
    if not (length := control.mean_length(vectors)):
        raise WordprobeError("Erasure's control has nothing to erase. Give more training text.")
    return edit, Edit(control.eraser, edit.mean_length(vectors) / length)
