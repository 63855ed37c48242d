"""Which model, how it is read, and where it runs."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from wordprobe.settings import Settings

Precision = Literal["float32", "bfloat16"]
TokenChoice = Literal["auto", "characters", "own"]


class Model(Settings):
    name: Annotated[str, Field(min_length=1)]
    revisions: dict[str, str] = Field(default_factory=dict)
    trust_remote_code: bool = False
    tokens: TokenChoice = "auto"
    start_token: bool = False


class Loading(Settings):
    """How any checkpoint is read and run: all that can change a result, besides its files."""

    trust_remote_code: bool = False
    precision: Precision = "float32"
    tokens: TokenChoice = "auto"
    start_token: bool = False  # for a decoder whose tokenizer puts nothing before the text


# Where params.yaml gives each field of `Loading`.
LOADING_KEYS = {
    "trust_remote_code": "model.trust_remote_code",
    "precision": "precision",
    "tokens": "model.tokens",
    "start_token": "model.start_token",
}


class Compute(Settings):
    """Where and how work runs. No fingerprint depends on it."""

    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    batch_tokens: PositiveInt | None = None
    ray_address: str | None = None
    checkpoint_seconds: NonNegativeInt = 300
