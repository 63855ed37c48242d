"""Which model, how it is read, and where it runs."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from wordprobe.privacy import public_text
from wordprobe.settings import Settings

Precision = Literal["float32", "bfloat16"]
TokenChoice = Literal["auto", "characters", "own"]
DisplayName = Annotated[
    str, Field(pattern=r"^\S(.*\S)?$", max_length=60), AfterValidator(public_text)
]


class Model(Settings):
    name: Annotated[str, Field(min_length=1)]
    revisions: dict[str, str] = Field(default_factory=dict)
    trust_remote_code: bool = False
    tokens: TokenChoice = "auto"
    start_token: bool = False
    display_name: DisplayName | None = None


class FurtherModel(Settings):
    """A model that is studied beside the base model."""

    name: Annotated[str, Field(min_length=1)]
    revision: str | None = None
    trust_remote_code: bool = False
    tokens: TokenChoice = "auto"
    start_token: bool = True
    precision: Precision | None = None  # else the study's
    display_name: DisplayName | None = None


class Loading(Settings):
    """How any checkpoint is read and run: all that can change a result, besides its files."""

    trust_remote_code: bool = False
    precision: Precision = "float32"
    tokens: TokenChoice = "auto"
    start_token: bool = False  # for a decoder whose tokenizer puts nothing before the text


def pinned(name: str, revision: str | None, revisions: dict[str, str]) -> Model:
    """Where to find a further model. `revisions` hold for it too, unless it has its own."""
    return Model(name=name, revisions=revisions | ({name: revision} if revision else {}))


class Compute(Settings):
    """Where and how work runs. No fingerprint depends on it."""

    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    batch_tokens: PositiveInt | None = None
    ray_address: str | None = None
    checkpoint_seconds: NonNegativeInt = 300
