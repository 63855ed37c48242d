"""The keys `controls` and `ablation` of params.yaml."""

from typing import Literal

from pydantic import PositiveInt

from wordprobe.settings import Name, Settings

Control = Literal["random", "ablate_best", "ablate_random"]


class Ablation(Settings):
    corpus: Name
    heads: PositiveInt = 8
    draws: PositiveInt = 3
    loss_characters: PositiveInt | None = 8000  # the most of the test sentences
