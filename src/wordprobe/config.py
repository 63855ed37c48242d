"""`params.yaml` as a whole."""

from collections.abc import Iterator
from typing import Annotated, Self, get_args

from pydantic import (
    Field,
    PositiveInt,
    model_validator,
)

from wordprobe.analyses.attention.settings import Attention
from wordprobe.analyses.controls.settings import Ablation, Control
from wordprobe.analyses.probe.settings import Features, Probe
from wordprobe.analyses.tuning.settings import Training
from wordprobe.corpora.settings import (
    TASK_KINDS,
    Corpus,
    Source,
    TaskData,
)
from wordprobe.encoder.settings import Compute, Model, Precision
from wordprobe.settings import Items, Name, Settings

RESERVED = {"base", "probes", "delta", *get_args(Control)}


class Task(Settings):
    kind: Annotated[str, Field(pattern=f"^({'|'.join(TASK_KINDS)})$")]
    data: TaskData
    training: Training
    stand_in: str | None = None
    paper_row: str | None = None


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
