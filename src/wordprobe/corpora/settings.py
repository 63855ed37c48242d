"""Where text comes from, and how much of it is used."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from wordprobe.settings import DisplayName, Fraction, Items, Label, Settings

Ranges = Annotated[str, Field(pattern=r"^\d+(-\d+)?(,\s*\d+(-\d+)?)*$")] | PositiveInt


# Each with the form of file that it reads.
TASK_KINDS = {"tagging": "tags", "classification": "table", "qa": "squad", "pretraining": "words"}


class Columns(Settings):
    """A table's columns, by name or by number from 1. A corpus's `label` holds its tags."""

    text: str | PositiveInt | None = None
    pair: str | PositiveInt | None = None
    label: str | PositiveInt | None = None


class Source(Settings):
    path: str | None = None  # a file or a folder; with `package`, a file of that
    url: str | None = None  # downloaded once into data/raw
    # Names the variable with the URL's secret query. Its prefix keeps other secrets out of reach.
    query_variable: Annotated[str, Field(pattern=r"^WORDPROBE_[A-Z0-9_]+$")] | None = None
    package: str | None = None
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None = None  # needed with `url`
    member: str | None = None  # a file inside a zip or tar archive
    files: Ranges | None = None  # of a CTB folder, such as `1-270, 400-931`
    skip_lines: Ranges | None = None  # such as `12-40, 97`
    skip_malformed: Fraction = 0.0  # the largest share of the records that may be left out
    format: str | None = None
    encoding: str | None = None
    columns: Columns = Columns()
    separator: Annotated[str, Field(min_length=1)] | None = None  # between words, as in 猫*看*书
    label: str | int | None = None  # every line is one text with this label
    shared: bool = False  # a corpus and a task both read it
    obtain: str | None = None  # where to get it, shown when it is missing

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


def reading_keys(
    format: str | None, encoding: str | None, column: str | int | None, separator: str | None
) -> dict[str, Any]:
    """The keys of a source for those of a command's flags that were given."""
    keys = {"format": format, "encoding": encoding, "separator": separator}
    columns = {"columns": {"text": name_or_number(column)}} if column is not None else {}
    return {key: value for key, value in keys.items() if value} | columns


def name_or_number(column: str | int) -> str | int:
    """0 is a name, which pandas gives a first column."""
    return int(column) if str(column).isdecimal() and int(column) else str(column)


def _as_sources(value: Any) -> Any:
    listed = [] if value is None else value if isinstance(value, list | tuple) else [value]
    return tuple({"path": item} if isinstance(item, str) else item for item in listed)


Sources = Annotated[tuple[Source, ...], BeforeValidator(_as_sources)]


class Budgets(Settings):
    train: PositiveInt | None = None
    dev: PositiveInt | None = None
    test: PositiveInt | None = None


class CorpusKeys(Settings):
    train: Sources = ()  # without it, `test` serves the measures that fit nothing
    dev: Sources = ()  # else drawn from `train`, as `test` is
    test: Sources = ()
    raw: Sources = ()  # text to count bigrams in, segmented or not; else all the corpus's text
    dev_from: Literal["pool", "tail"] = "pool"  # `tail` is train's last tenth, as in the paper
    keep_seen: bool = False  # score test sentences that are in train too
    regions: bool = False  # its "words" may be phrases or English, as in stimuli for `surprisal`
    full_width: bool = False  # convert ASCII to full-width forms
    max_length: PositiveInt | None = None  # longer lines are left out of the probes
    characters: Budgets = Budgets()
    stand_in: Label | None = None  # what the data really is, if it replaces the paper's
    display_name: DisplayName | None = None  # else its id; for `own`, its file's name

    @model_validator(mode="after")
    def _tail_leaves_pools_alone(self) -> Self:
        if not self.train and not self.test:
            raise ValueError("give `train`, the source of the corpus")
        if self.dev_from == "tail" and (not self.test or any(s.shared for s in self.train)):
            raise ValueError("`dev_from: tail` needs a `test` source, and no `shared` one")
        return self

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.train + self.dev + self.test + self.raw


class TaskData(Settings):
    train: Annotated[Sources, Field(min_length=1)]
    dev: Sources = ()
    labels: Literal["pos", "entities", "chunks", "words"] = "pos"  # for tagging
    entity_tags: Items[str] = ("nr", "ns", "nt")  # the parts of speech that are entities
    join_names: bool = True  # a family name and a given name, both `nr`, are one person
    min_length: PositiveInt = 1  # of the first text; others are skipped
    max_length: PositiveInt | None = None
    deduplicate: bool = False  # drop repeats, and texts with several labels
    dev_examples: PositiveInt | None = None  # the most to score

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.train + self.dev
