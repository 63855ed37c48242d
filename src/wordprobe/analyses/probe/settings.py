"""The keys `features` and `probe` of params.yaml."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from wordprobe.scores.words import Decoding
from wordprobe.settings import Fraction, Items, Settings

if TYPE_CHECKING:
    from wordprobe.analyses.probe.dumps import DumpInfo

Recipe = Literal["converged", "paper"]


class Features(Settings):
    layers: Annotated[Items[NonNegativeInt], Field(min_length=1)] | None = None
    dtype: Literal["float16", "float32"] = "float16"
    store: bool = True

    @classmethod
    def of(cls, dump: "DumpInfo") -> "Features":
        """The settings that store the vectors which `dump` describes."""
        return cls.model_validate({"layers": dump.layers, "dtype": dump.dtype})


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
    c_choices: Items[PositiveFloat] = ()  # if any, each layer takes the best on dev, in place of c
    paper: PaperRecipe = PaperRecipe()
    selectivity: bool = False
    description_length: bool = False
