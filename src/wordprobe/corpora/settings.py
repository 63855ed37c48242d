"""Where text comes from, and how much of it is used."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from wordprobe.settings import Fraction, Items, Label, Settings

Ranges = Annotated[str, Field(pattern=r"^\d+(-\d+)?(,\s*\d+(-\d+)?)*$")] | PositiveInt


# Each with the form of file that it reads.
TASK_KINDS = {"tagging": "tags", "classification": "table", "qa": "squad", "pretraining": "words"}


class Columns(Settings):
    """A task table's columns, by name or by number from 1."""

    text: str | PositiveInt | None = None
    pair: str | PositiveInt | None = None
    label: str | PositiveInt | None = None


class Source(Settings):
    path: str | None = None
    url: str | None = None
    # With any name, someone else's params.yaml could send any of your secrets to its URL.
    query_variable: Annotated[str, Field(pattern=r"^WORDPROBE_[A-Z0-9_]+$")] | None = None
    package: str | None = None
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None = None
    member: str | None = None
    files: Ranges | None = None
    skip_lines: Ranges | None = None
    skip_malformed: Fraction = 0.0  # the largest share of the records that may be left out
    format: str | None = None
    encoding: str | None = None
    columns: Columns = Columns()
    label: str | int | None = None
    shared: bool = False
    obtain: str | None = None

    @model_validator(mode="after")
    def _has_one_location(self) -> Self:
        if (self.url is None) == (self.path is None) or (self.url and self.package):
            raise ValueError("give `url`, or `path`, or `package` with `path`")
        if self.url and self.sha256 is None:
            raise ValueError("give the `sha256` of a file that is not your own")
        if self.url and "@" in urlsplit(self.url).netloc:
            raise ValueError("git would keep these credentials; put them in ~/.netrc")
        if self.query_variable and not self.url:
            raise ValueError("`query_variable` needs a `url`")
        return self

    @property
    def is_local(self) -> bool:
        return self.url is None and self.package is None


def _as_sources(value: Any) -> Any:
    listed = [] if value is None else value if isinstance(value, list | tuple) else [value]
    return tuple({"path": item} if isinstance(item, str) else item for item in listed)


Sources = Annotated[tuple[Source, ...], BeforeValidator(_as_sources)]


class Budgets(Settings):
    train: PositiveInt | None = None
    dev: PositiveInt | None = None
    test: PositiveInt | None = None


class CorpusKeys(Settings):
    train: Annotated[Sources, Field(min_length=1)]
    dev: Sources = ()
    test: Sources = ()
    dev_from: Literal["pool", "tail"] = "pool"
    keep_seen: bool = False  # test sentences that the training text holds too
    full_width: bool = False
    max_length: PositiveInt | None = None
    characters: Budgets = Budgets()
    stand_in: Label | None = None

    @model_validator(mode="after")
    def _tail_leaves_pools_alone(self) -> Self:
        if self.dev_from == "tail" and (not self.test or any(s.shared for s in self.train)):
            raise ValueError("`dev_from: tail` needs a `test` source, and no `shared` one")
        return self

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.train + self.dev + self.test


class TaskData(Settings):
    train: Annotated[Sources, Field(min_length=1)]
    dev: Sources = ()
    labels: Literal["pos", "entities", "chunks", "words"] = "pos"
    entity_tags: Items[str] = ("nr", "ns", "nt")
    join_names: bool = True  # a family name and a given name, both `nr`, are one person
    min_length: PositiveInt = 1
    max_length: PositiveInt | None = None
    deduplicate: bool = False
    dev_examples: PositiveInt | None = None

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.train + self.dev
