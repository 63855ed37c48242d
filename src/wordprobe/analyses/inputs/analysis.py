"""The model's snapshot, and the prepared corpora and tasks."""

from collections.abc import Iterator

from wordprobe.analyses.inputs.cells import make_cells
from wordprobe.analyses.inputs.doubts import DOUBTS
from wordprobe.config import Params
from wordprobe.corpora.splits import CorpusSummary
from wordprobe.corpora.tasks import TaskSummary
from wordprobe.progress import counted
from wordprobe.study.analysis import Analysis, StageKind
from wordprobe.study.cells import Origin
from wordprobe.study.exhibits import Table, Term
from wordprobe.study.study import Study
from wordprobe.study.workload import Cost, Workload


def _corpus_cost(workload: Workload, origin: Origin) -> Cost:
    prepared = workload.corpus(origin.corpus)
    saved = sum(map(len, prepared.for_attention)) + sum(prepared.summary.characters)
    saving = workload.reading_seconds(origin.corpus, saved)
    return Cost(workload.preparing_seconds["corpus", origin.corpus] + saving)


def _task_cost(workload: Workload, origin: Origin) -> Cost:
    workload.task(origin.task)
    return Cost(workload.preparing_seconds["task", origin.task])


def _unused_task_keys(params: Params, origin: Origin) -> Iterator[str]:
    task, data = params.task[origin.task], f"task.{origin.task}.data"
    if task.kind != "tagging":
        yield f"{data}.labels"
    if task.kind != "tagging" or task.data.labels != "entities":
        yield from (f"{data}.entity_tags", f"{data}.join_names")


def _notes(study: Study) -> Iterator[str]:
    for origin, corpus in study.results("corpus", CorpusSummary).items():
        sources = ", ".join(f"{name} as {encoding}" for name, encoding in corpus.encodings.items())
        notes = counted({"skipped: over max_length": corpus.too_long} | corpus.notes)
        yield f"{origin.corpus}: read {sources}{notes}."
    for origin, task in study.results("task", TaskSummary).items():
        sizes = f"{task.train:,} examples to train from and {task.dev:,} for dev"
        yield f"{origin.task}: {sizes}{counted(task.notes)}."


INPUTS = Analysis(
    stages=(
        StageKind(
            "snapshot",
            "wordprobe.analyses.inputs.snapshot_stage",
            settings={"model": "model"},
            cost=lambda workload, _: Cost(bytes=workload.model_bytes),
            unused=lambda *_: ["model.revisions"],  # the one that was taken is among its sources
        ),
        StageKind(
            "corpus",
            "wordprobe.analyses.inputs.corpus_stage",
            arguments=("corpus",),
            settings={"seed": "seed", "settings": "corpus.{corpus}"},
            cost=_corpus_cost,
        ),
        StageKind(
            "task",
            "wordprobe.analyses.inputs.task_stage",
            arguments=("task",),
            settings={"seed": "seed", "kind": "task.{task}.kind", "data": "task.{task}.data"},
            cost=_task_cost,
            unused=_unused_task_keys,
        ),
    ),
    cells=make_cells,
    tables=(
        Table(
            "data",
            "Data",
            "corpus/split",
            "The probe learns from train, its layer is chosen on dev, and it is scored on test.",
            number=2,
        ),
        Table(
            "overlap",
            "Overlap",
            "training set of",
            "Test sentences that also stand in a training set.",
            {"probes": Term("the probes")},
        ),
    ),
    marks=dict.fromkeys(DOUBTS, "‡"),
    notes=_notes,
)
