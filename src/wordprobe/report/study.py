"""The results that the parameters call for. Those of a removed stage are never read."""

from dataclasses import dataclass
from typing import TypeVar

from wordprobe import layout
from wordprobe.analyses.attention.results import AttentionResult
from wordprobe.analyses.controls.ablation import RemovedHeads
from wordprobe.analyses.floors.results import FloorResult
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.analyses.tuning.results import TaskResult
from wordprobe.config import Params
from wordprobe.corpora.splits import CorpusSummary
from wordprobe.corpora.tasks import TaskSummary
from wordprobe.encoder.snapshot import Snapshot
from wordprobe.storage import Stored

S = TypeVar("S", bound=Stored)
Origin = tuple[str, ...]  # a stage's kind and arguments, such as ("probe", "pos", "pku")


@dataclass(frozen=True)
class Study:
    params: Params
    is_papers_model: bool
    corpora: dict[str, CorpusSummary]
    attention: dict[str, AttentionResult]
    floors: dict[str, FloorResult]
    probes: dict[str, dict[str, ProbeResult]]  # by model, then by corpus
    task_data: dict[str, TaskSummary]
    tasks: dict[str, TaskResult]
    removed: dict[str, RemovedHeads]

    @classmethod
    def load(cls, params: Params, partial: bool = False) -> "Study":
        """With `partial`, results that are not there are left out instead of missed."""

        def read(kind: type[S], names: tuple[str, ...], *prefix: str) -> dict[str, S]:
            paths = {name: layout.result(*prefix, name) for name in names}
            return {name: kind.load(p) for name, p in paths.items() if not partial or p.exists()}

        probed = {"base": params.corpora} | dict.fromkeys(params.tasks, params.reprobe)
        probed |= dict.fromkeys(params.controls, params.corpora)
        return cls(
            params=params,
            is_papers_model=any(s.is_papers for s in read(Snapshot, ("snapshot",)).values()),
            corpora=read(CorpusSummary, params.corpora, "corpus"),
            attention=read(AttentionResult, params.corpora, "attention"),
            floors=read(FloorResult, params.corpora, "floors"),
            probes={m: read(ProbeResult, names, "probe", m) for m, names in probed.items()},
            task_data=read(TaskSummary, params.tasks, "task"),
            tasks=read(TaskResult, params.tasks, "finetune"),
            removed=read(RemovedHeads, params.controls, "control"),
        )

    def stand_ins(self, origins: tuple[Origin, ...]) -> str:
        corpora, tasks = _subjects(origins, self.params)
        labels = {name: self.params.corpus[name].stand_in for name in corpora}
        labels = {f"{name} task": self.params.task[name].stand_in for name in tasks} | labels
        return "; ".join(f"{name}: {label}" for name, label in labels.items() if label)

    def budget(self, origins: tuple[Origin, ...]) -> str:
        parts = []
        for kind, *names in origins:
            if kind == "attention":
                own = self.attention[names[0]]
                parts.append(f"{names[0]}: {own.characters:,} characters, {own.protocol} protocol")
            if kind in ("probe", "floors"):
                parts.append(f"{names[-1]}: {self.corpora[names[-1]].budget}")
            if kind in ("probe", "finetune") and names[0] in self.tasks:
                task = self.tasks[names[0]]
                seeds = f", {len(task.by_seed)} seeds" if len(task.by_seed) > 1 else ""
                parts.append(f"{names[0]} task: {task.steps:,} steps of {task.batch_size}{seeds}")
        return "; ".join(dict.fromkeys(parts))

    def label(self, origins: tuple[Origin, ...]) -> str:
        """The budgets and stand-ins, to be shown wherever numbers from `origins` are."""
        budget, stand_ins = self.budget(origins), self.stand_ins(origins)
        return (budget and f"Budget: {budget}. ") + (stand_ins and f"Stand-ins: {stand_ins}.")


def _subjects(origins: tuple[Origin, ...], params: Params) -> tuple[list[str], list[str]]:
    corpora = [o[-1] for o in origins if o[0] in ("corpus", "attention", "floors", "probe")]
    tasks = [
        o[1] for o in origins if o[0] in ("task", "finetune", "probe") and o[1] in params.tasks
    ]
    return corpora, tasks
