"""What does fine-tuning do to what the probe can read?"""

from collections.abc import Iterator
from pathlib import Path

from wordprobe.analyses.tuning.cells import NOT_LEARNED, budget, caveats, make_cells
from wordprobe.analyses.tuning.changes import SEEN_IN_TUNING, UNMATCHED
from wordprobe.analyses.tuning.findings import make_findings
from wordprobe.analyses.tuning.keys import TuningKeys, problems
from wordprobe.analyses.tuning.names import tuned_name
from wordprobe.analyses.tuning.preflight import check_files, try_tasks
from wordprobe.analyses.tuning.results import TaskResult
from wordprobe.analyses.tuning.tables import TABLES
from wordprobe.config import Params
from wordprobe.progress import counted
from wordprobe.study.analysis import Analysis, ModelMaker, StageKind
from wordprobe.study.cells import Origin
from wordprobe.study.study import Study
from wordprobe.study.workload import Cost, Workload


def _cost(workload: Workload, origin: Origin) -> Cost:
    from wordprobe.analyses.tuning.costs import cost

    return cost(workload, origin.model)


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
            magnifies=10,
            curves=_losses,
        ),
    ),
    cells=make_cells,
    tables=TABLES,
    marks={NOT_LEARNED: "†", SEEN_IN_TUNING: "§", UNMATCHED: "¶"},
    findings=make_findings,
    notes=_notes,
)
