"""The keys `features` and `probe` of params.yaml."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from wordprobe.segmentation.tags import Decoding
from wordprobe.settings import Fraction, Items, Settings

Recipe = Literal["converged", "paper"]


class Features(Settings):
    layers: Annotated[Items[NonNegativeInt], Field(min_length=1)] | None = None
    dtype: Literal["float16", "float32"] = "float16"
    store: bool = True


class PaperRecipe(Settings):
    learning_rate: PositiveFloat = 2e-5
    decay: NonNegativeFloat = 0.05
    dropout: Fraction = 0.1
    epochs: PositiveInt = 3
    batch_size: PositiveInt = 8
    updates: PositiveInt | None = None


class Probe(Settings):
    recipe: Recipe = "converged"
    decoding: Decoding = "boundary"
    c: PositiveFloat = 0.01
    paper: PaperRecipe = PaperRecipe()
    selectivity: bool = False
    description_length: bool = False
