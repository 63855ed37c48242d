"""Erasure: whether a model needs what the tag probe reads."""

from typing import Annotated

from pydantic import Field, PositiveInt

from wordprobe.measure import Measure
from wordprobe.settings import Items, Settings

from .results import ErasureResult
from .view import VIEW


class Sizes(Settings):
    """The most characters of each split."""

    train: PositiveInt | None = 20_000  # to fit the erasers to
    dev: PositiveInt | None = 5000  # to fit the probes to
    test: PositiveInt | None = 5000


class Erasure(Settings):
    # Else those at ¼, ½ and ¾.
    layers: Annotated[Items[PositiveInt], Field(min_length=1)] | None = None
    characters: Sizes = Sizes()

    def erased_layers(self, depth: int) -> list[int]:
        """Those given, or else the layers at a quarter, half and three quarters of the depth."""
        return sorted(set(self.layers or (max(1, round(depth * part / 4)) for part in (1, 2, 3))))


def _check(erasure: Erasure, model: str, depth: int) -> str | None:
    if erasure.erased_layers(depth)[-1] > depth:
        return f"layers: the model {model} has {depth} layers. Choose 1 to {depth}."
    return None


MEASURE = Measure(
    name="erasure",
    compute=f"{__name__}.compute:compute",
    view=VIEW,
    settings=Erasure,
    result=ErasureResult,
    needs=("probe.c",),
    uses="head",
    check=_check,
)
