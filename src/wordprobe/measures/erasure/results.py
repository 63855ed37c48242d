"""What erasure stores."""

from pydantic import Field

from wordprobe.models.settings import Tokenization
from wordprobe.scores.intervals import EMPTY, Estimate
from wordprobe.storage import Record, Stored


class ErasedLayer(Record):
    """Rises in the loss on masked characters, in bits, and what probes can still read."""

    tags: Estimate = EMPTY
    control: Estimate = EMPTY
    beyond_control: Estimate = EMPTY
    accuracy: dict[int, Estimate] = Field(default_factory=dict)  # at this layer and each later one


class ErasureResult(Stored):
    different_sentences: int  # in test
    characters: dict[str, int]  # by split
    tokenization: Tokenization
    layers: dict[int, ErasedLayer]
    causal: bool = False
    masked: int = 0  # characters; for a decoder, the units that it predicts
    intact: Estimate = EMPTY  # bits for each of those
    intact_accuracy: dict[int, Estimate] = Field(default_factory=dict)
    commonest_tag: Estimate = EMPTY  # the accuracy of always guessing it
    refusal: str | None = None  # why the model has no values
