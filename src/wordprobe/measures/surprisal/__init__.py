"""Surprisal: the bits that a model spends on each word, and their contrasts between conditions."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from wordprobe.measure import Measure
from wordprobe.settings import Settings

from .results import SurprisalResult
from .view import VIEW

Method = Literal["prefix", "tokens", "masked"]


class Surprisal(Settings):
    method: Method | None = None  # else `prefix` for a decoder, and `masked` for an encoder
    sequences: PositiveInt = 4  # of tokens, that `prefix` keeps at each byte
    least_share: Annotated[float, Field(ge=0, lt=1)] = 0.001  # of the likeliest, to be kept
    context: str | None = None  # a column of text that is read first, and not scored
    item: str | None = None  # with `condition`, the columns that pair the rows
    condition: str | None = None

    @model_validator(mode="after")
    def _is_paired(self) -> Self:
        if (self.item is None) != (self.condition is None):
            raise ValueError("give both `item` and `condition`, or neither")
        return self


MEASURE = Measure(
    name="surprisal",
    compute=f"{__name__}.compute:compute",
    view=VIEW,
    settings=Surprisal,
    result=SurprisalResult,
    reads=("rows",),
    uses="head",
)
