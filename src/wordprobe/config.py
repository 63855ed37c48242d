"""The keys of `params.yaml` that belong to no one analysis. All are in docs/parameters.md."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Annotated, TypeVar

from pydantic import Field

from wordprobe.corpora.settings import TASK_KINDS, CorpusKeys, Source, TaskData
from wordprobe.models.settings import Compute, FurtherModel, ModelKeys, Precision, pinned
from wordprobe.settings import Items, Label, Name, Settings

S = TypeVar("S", bound=Settings)
BASE = "base"  # the model that `model.name` gives
# Ids and paths use these where they otherwise have the name of a corpus or a task.
RESERVED = {BASE, "probes", "delta", "random", "ablate_best", "ablate_random"}


class Task(Settings):
    kind: Annotated[str, Field(pattern=f"^({'|'.join(TASK_KINDS)})$")]
    data: TaskData
    stand_in: Label | None = None
    paper_row: str | None = None


class Tracking(Settings):
    """MLflow's experiments are named `<experiment> studies` and `<experiment> stages`."""

    experiment: Annotated[str, Field(pattern=r"^\S(.*\S)?$", max_length=200)] = "wordprobe"


class Params(Settings):
    """A loaded `params.yaml` also has each analysis's keys, which `part` gives their types."""

    seed: Annotated[int, Field(ge=0, lt=2**31)]
    model: ModelKeys
    corpora: Annotated[Items[Name], Field(min_length=1)]
    tasks: Items[Name]
    further_models: Mapping[Name, FurtherModel] = {}
    skip: Items[str] = ()  # kinds of stage that are left out
    precision: Precision
    compute: Compute = Compute()
    tracking: Tracking = Tracking()
    corpus: dict[Name, CorpusKeys]
    task: Mapping[Name, Task]

    def part(self, keys: type[S]) -> S:
        assert isinstance(self, keys), f"no analysis has declared {keys.__name__}"
        return self

    def source_of(self, model: str) -> ModelKeys:
        """Where the files of a further model come from; for any other, those of the base."""
        if further := self.further_models.get(model):
            return pinned(further.name, further.revision, self.model.revisions)
        return self.model

    def display_name(self, model: str) -> str:
        if model == BASE:
            return self.model.display_name or PurePath(self.model.name).name or self.model.name
        further = self.further_models.get(model)
        return further.display_name or model if further else model

    def problems(self) -> Iterator[str]:
        yield from list_problems("corpora", self.corpora, "corpus", self.corpus)
        yield from list_problems("tasks", self.tasks, "task", self.task)
        for home, defined in (("corpus", self.corpus), ("task", self.task)):
            for name in sorted(RESERVED & defined.keys()):
                yield f"{home}.{name}: this name is reserved; choose another"
        for corpus_name, corpus in self.corpus.items():
            for task_name, task in self.task.items():
                if _meet_unshared(corpus.sources, task.data.sources):
                    yield (
                        f"corpus.{corpus_name} and task.{task_name} read the same file; set "
                        "`shared: true` on that source in both, so that they share no sentence"
                    )


def list_problems(
    key: str, names: Sequence[str], home: str, known: Collection[str]
) -> Iterator[str]:
    """What is wrong with the list at `key`, whose names must stand under `home`."""
    for name in names:
        if name not in known:
            yield f"{key}: '{name}' is not under `{home}`, which has: {', '.join(known)}"
        if names.count(name) > 1:
            yield f"{key}: '{name}' is listed twice"


def _meet_unshared(first: tuple[Source, ...], second: tuple[Source, ...]) -> bool:
    return any(
        (a.url, a.path, a.member, a.files) == (b.url, b.path, b.member, b.files)
        and not (a.shared and b.shared)
        for a in first
        for b in second
    )
