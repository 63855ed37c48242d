"""What does fine-tuning do to what the probe can read?"""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from wordprobe.analyses.tuning.cells import NOT_LEARNED, budget, caveats, make_cells
from wordprobe.analyses.tuning.changes import SEEN_IN_TUNING, UNMATCHED
from wordprobe.analyses.tuning.findings import make_findings
from wordprobe.analyses.tuning.keys import TuningKeys, problems
from wordprobe.analyses.tuning.names import tuned_name
from wordprobe.analyses.tuning.preflight import check_files, try_tasks
from wordprobe.analyses.tuning.results import TaskResult
from wordprobe.analyses.tuning.tables import TABLES
from wordprobe.config import Params
from wordprobe.corpora.tasks import prepare_task
from wordprobe.progress import counted
from wordprobe.study.analysis import Analysis, ModelMaker, StageKind
from wordprobe.study.cells import Origin
from wordprobe.study.study import Study
from wordprobe.study.workload import Cost, Workload

TRAINING_PASSES = 3.6  # forward, backward and the optimiser, in forward passes


def _cost(workload: Workload, origin: Origin) -> Cost:
    keys = workload.params.part(TuningKeys)
    task = keys.task[origin.model]
    data = prepare_task(task.kind, task.data, workload.params.seed, workload.finder)
    training = task.training
    whole = [len(example.text) + len(example.pair) + 3 for example in data.train]
    cut = [min(length, training.max_tokens) for length in whole]
    per_example = mean(cut if task.kind == "classification" else whole)
    trained = (training.epochs or 0) * len(whole) * per_example
    trained += (training.steps or 0) * training.batch_size * mean(cut)
    checkpoints = 1 + len(training.probe_steps)
    scored = (1 + checkpoints) * len(data.dev) * per_example  # at step 0 too
    seconds = workload.forward_seconds(TRAINING_PASSES * trained + scored)
    return Cost(keys.repeats * seconds, keys.repeats * checkpoints * workload.model_bytes)


def _probe_steps(params: Params, model: str) -> tuple[int, ...]:
    return params.part(TuningKeys).task[model].training.probe_steps


def _unused_keys(params: Params, origin: Origin) -> Iterator[str]:
    if params.task[origin.model].kind != "pretraining":
        yield f"task.{origin.model}.training.masking"


def _losses(result: Path) -> dict[str, list[float]]:
    first, *further = TaskResult.load(result).losses
    return {"loss": first} | {f"loss_run{n}": losses for n, losses in enumerate(further, 2)}


def _notes(study: Study) -> Iterator[str]:
    for origin, result in study.results("finetune", TaskResult).items():
        yield f"{origin.model}, fine-tuning: {result.steps:,} steps{counted(result.notes)}."


TUNING = Analysis(
    keys=TuningKeys,
    problems=problems,
    check_model=check_files,
    try_model=try_tasks,
    stages=(
        StageKind(
            "finetune",
            "wordprobe.analyses.tuning.stage",
            arguments=("model",),
            settings={
                "seed": "seed",
                "repeats": "repeats",
                "kind": "task.{model}.kind",
                "training": "task.{model}.training",
            },
            runs_model=True,
            makes_model=ModelMaker(
                lambda params, _: params.part(TuningKeys).repeats, tuned_name, caveats, _probe_steps
            ),
            cost=_cost,
            budget=budget,
            unused=_unused_keys,
            tolerance=1.0,  # training magnifies rounding
            curves=_losses,
        ),
    ),
    cells=make_cells,
    tables=TABLES,
    marks={NOT_LEARNED: "†", SEEN_IN_TUNING: "§", UNMATCHED: "¶"},
    findings=make_findings,
    notes=_notes,
)
