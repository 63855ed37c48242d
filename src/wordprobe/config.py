"""`params.yaml` as typed, validated, frozen objects. The keys are in docs/parameters.md."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar, get_args
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

T = TypeVar("T")
Items = Annotated[tuple[T, ...], Field(strict=False)]
# Names go into stage commands, paths, cell ids and MLflow keys, so they are kept plain.
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$", max_length=40)]
Ranges = Annotated[str, Field(pattern=r"^\d+(-\d+)?(,\s*\d+(-\d+)?)*$")] | PositiveInt
Fraction = Annotated[float, Field(ge=0, lt=1)]

Protocol = Literal["published", "equations"]
Recipe = Literal["converged", "paper"]
Decoding = Literal["boundary", "strict"]
Precision = Literal["float32", "bfloat16"]
Control = Literal["random", "ablate_best", "ablate_random"]
RESERVED = {"base", "probes", "delta", *get_args(Control)}


class TaskKind(NamedTuple):
    reads: Literal["tags", "table", "squad", "words"]
    objective: str  # a class in `tuning/<kind>.py`, by name, because importing it loads torch


TASK_KINDS = {
    "tagging": TaskKind("tags", "Tagging"),
    "classification": TaskKind("table", "Classification"),
    "qa": TaskKind("squad", "QuestionAnswering"),
    "pretraining": TaskKind("words", "Pretraining"),
}


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Columns(Settings):
    """A task table's columns, by name or by number from 1."""

    text: str | PositiveInt | None = None
    pair: str | PositiveInt | None = None
    label: str | PositiveInt | None = None


class Source(Settings):
    path: str | None = None
    url: str | None = None
    package: str | None = None
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None = None
    member: str | None = None
    files: Ranges | None = None
    skip_lines: Ranges | None = None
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
        if not self.is_local and self.sha256 is None:
            raise ValueError("give the `sha256` of a file that is not your own")
        if self.url and "@" in urlsplit(self.url).netloc:
            raise ValueError("DVC would copy the credentials to dvc.lock; put them in ~/.netrc")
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


class Corpus(Settings):
    train: Annotated[Sources, Field(min_length=1)]
    dev: Sources = ()
    test: Sources = ()
    dev_from: Literal["pool", "tail"] = "pool"
    full_width: bool = False
    max_length: PositiveInt | None = None
    characters: Budgets = Budgets()
    stand_in: str | None = None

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
    min_length: PositiveInt = 1
    max_length: PositiveInt | None = None
    deduplicate: bool = False
    dev_examples: PositiveInt | None = None

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.train + self.dev


class Training(Settings):
    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 2e-5
    head_learning_rate: PositiveFloat | None = None
    warmup: Fraction = 0.1
    weight_decay: NonNegativeFloat = 0.01
    max_tokens: Annotated[int, Field(ge=16)] = 128
    masking: Literal["character", "word"] = "character"

    @model_validator(mode="after")
    def _has_one_budget(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either `steps` or `epochs`, and set the other to null")
        return self


class Task(Settings):
    kind: Annotated[str, Field(pattern=f"^({'|'.join(TASK_KINDS)})$")]
    data: TaskData
    training: Training
    stand_in: str | None = None
    paper_row: str | None = None


class Model(Settings):
    name: Annotated[str, Field(min_length=1)]
    revisions: dict[str, str] = {}
    trust_remote_code: bool = False


class Attention(Settings):
    protocol: Protocol = "published"
    characters: PositiveInt | None = None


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


class Ablation(Settings):
    corpus: Name
    heads: PositiveInt = 8
    draws: PositiveInt = 3


class Compute(Settings):
    """Where and how work runs. No fingerprint depends on it."""

    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    batch_tokens: PositiveInt | None = None
    ray_address: str | None = None
    checkpoint_seconds: NonNegativeInt = 300


class Params(Settings):
    seed: Annotated[int, Field(ge=0, lt=2**31)]
    model: Model
    corpora: Annotated[Items[Name], Field(min_length=1)]
    tasks: Items[Name]
    reprobe: Items[Name]
    controls: Items[Control]
    repeats: PositiveInt
    precision: Precision
    attention: Attention
    features: Features
    probe: Probe
    ablation: Ablation
    compute: Compute = Compute()
    corpus: dict[Name, Corpus]
    task: dict[Name, Task]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for problem in (*self._list_problems(), *self._setting_problems()):
            raise ValueError(problem)
        return self

    def _list_problems(self) -> Iterator[str]:
        ranked_on = (self.ablation.corpus,) if self.controls else ()
        for key, names, home, known in (
            ("corpora", self.corpora, "corpus", self.corpus),
            ("tasks", self.tasks, "task", self.task),
            ("reprobe", self.reprobe, "corpora", self.corpora),
            ("ablation.corpus", ranked_on, "corpora", self.corpora),
            ("controls", self.controls, "controls", self.controls),
        ):
            for name in names:
                if name not in known:
                    yield f"{key}: '{name}' is not under `{home}`, which has: {', '.join(known)}"
                if names.count(name) > 1:
                    yield f"{key}: '{name}' is listed twice"
        for home, defined in (("corpus", self.corpus), ("task", self.task)):
            for name in sorted(RESERVED & defined.keys()):
                yield f"{home}.{name}: this name is reserved; choose another"

    def _setting_problems(self) -> Iterator[str]:
        probe = self.probe
        solves = probe.recipe == "converged" or probe.selectivity or probe.description_length
        if solves and not self.features.store:
            yield (
                "features.store: false serves only `probe.recipe: paper` without selectivity "
                "or description length, because a solver needs too many passes"
            )
        for corpus_name, corpus in self.corpus.items():
            for task_name, task in self.task.items():
                if _meet_unshared(corpus.sources, task.data.sources):
                    yield (
                        f"corpus.{corpus_name} and task.{task_name} read the same file; set "
                        "`shared: true` on that source in both, so that they share no sentence"
                    )


def _meet_unshared(first: tuple[Source, ...], second: tuple[Source, ...]) -> bool:
    return any(
        (a.url, a.path, a.member, a.files) == (b.url, b.path, b.member, b.files)
        and not (a.shared and b.shared)
        for a in first
        for b in second
    )
