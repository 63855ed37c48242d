"""Which model, how it is read and where it runs, and what results record of that."""

import re
from pathlib import PurePath
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from wordprobe.settings import DisplayName, Settings
from wordprobe.storage import Record, Stored

Precision = Literal["float32", "bfloat16", "float16"]
TokenChoice = Literal["auto", "characters", "own"]
CHECKPOINT = re.compile(r"checkpoint-(\d+)", re.ASCII)  # as Trainer names the folder of a step
WARNING_PERCENT = 10
PLACES = 4  # of a character: alone in its token, or first, inside or last
PAPER_MODEL = "google-bert/bert-base-chinese"
PAPER_REVISION = "8f23c25b06e129b6c986331a13d8d025a92cf0ea"
PAPER_WEIGHTS = "3404a1ffd8da507042e8161013ba2a4fc49858b4e3f8fbf5ce5724f94883aec3"


class ModelKeys(Settings):
    # A model or an adapter, on the hub or in a folder. With null, there are only further models.
    name: Annotated[str, BeforeValidator(lambda name: "" if name is None else name)]
    revisions: dict[str, str] = Field(default_factory=dict)  # by name on the hub
    revision: ClassVar[None] = None  # only a further model has one beside `revisions`
    trust_remote_code: bool = False
    tokens: TokenChoice = "auto"
    start_token: bool = True
    start_with: str | None = None  # that token; else the one that begins a document
    tokenizer: str | None = None  # another model's name or folder, whose tokenizer it takes
    display_name: DisplayName | None = None


class Loading(Settings):
    """How any checkpoint is read and run: all that can change a result, besides its files."""

    trust_remote_code: bool = False
    precision: Precision = "float32"
    tokens: TokenChoice = "auto"
    start_token: bool = True  # for a decoder whose tokenizer puts nothing before the text
    start_with: str | None = None  # the token before the text, in place of the model's usual one
    tokenizer: str | None = None  # where that is found. A copy of the model has it inside.


def model_label(name: str) -> str:
    """What a model is called unless the user says. A checkpoint goes by its training and step."""
    path = PurePath(name)
    if (step := CHECKPOINT.fullmatch(path.name)) and path.parent.name:
        return f"{path.parent.name}, step {int(step[1])}"
    return path.name or name


def pinned(name: str, revision: str | None, revisions: dict[str, str]) -> ModelKeys:
    """Where to find a further model. `revisions` hold for it too, unless it has its own."""
    return ModelKeys(name=name, revisions=revisions | ({name: revision} if revision else {}))


class Compute(Settings):
    """Where and how work runs. No fingerprint depends on it."""

    # Auto, cpu, mps, cuda or cuda:N.
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    batch_tokens: PositiveInt | None = None
    ray_address: str | None = None
    checkpoint_seconds: NonNegativeInt = 300  # between saved states of a training


class Tokenization(Record):
    tokens: Literal["characters", "own"]  # what `auto` came to
    start_token: bool  # whether one was added to those that the tokenizer gives
    start_with: str | None = None  # that token; not recorded up to 0.3
    unknown_percent: float  # of the characters
    ids: str = ""  # a hash of the text's tokens, which differs if the tokenizer's settings do

    def columns(self) -> dict[str, str | float]:
        """What a table of scores says about it, in every row."""
        return {"tokens": self.tokens, "unknown_percent": self.unknown_percent}

    @property
    def choice(self) -> str:
        start = f"the start token {self.start_with}" if self.start_with else "a start token"
        tokens = "one token per character" if self.tokens == "characters" else "its own tokens"
        return tokens + (f" after {start}" if self.start_token else "")

    @property
    def unknown(self) -> str:
        share = f"{self.unknown_percent:.1f}% of characters unknown"
        if self.unknown_percent >= WARNING_PERCENT:
            return f"{share}, so the model's vocabulary cannot read this text well"
        return share

    def describe(self) -> str:
        return f"The model reads {self.choice}; {self.unknown}."


class Snapshot(Stored):
    name: str
    revision: str | None  # none for a folder
    sha256: dict[str, str]  # those of an adapter's base are under `base/`
    base_name: str | None = None  # of an adapter's base
    base_revision: str | None = None
    code_revisions: dict[str, str] = {}  # of other repositories whose code it runs
    tokenizer_name: str | None = None  # if it is another model's; its files are among `sha256`
    tokenizer_revision: str | None = None

    @property
    def revisions(self) -> dict[str, str]:
        """The commit of each repository on the hub that it takes something from, but its own."""
        others = {self.base_name: self.base_revision, self.tokenizer_name: self.tokenizer_revision}
        return {
            name: commit for name, commit in others.items() if name and commit
        } | self.code_revisions

    @property
    def is_papers(self) -> bool:
        """Told by the weights, so that a copy under another name counts too."""
        is_adapted = "adapter_config.json" in self.sha256
        return PAPER_WEIGHTS in self.sha256.values() and not is_adapted
