"""The tables of fine-tuning, and its finding."""

from collections import defaultdict
from collections.abc import Iterator

from wordprobe.analyses.probe.tables import recipe_remark
from wordprobe.analyses.tuning.cells import NOT_LEARNED
from wordprobe.analyses.tuning.results import TaskResult
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Finding, Placed, Table
from wordprobe.study.study import Study

VERDICTS = {1: "Raises it", -1: "Lowers it", 0: "No detectable change"}


def _task_columns(study: Study, cells: list[Cell]) -> Placed:
    results = study.results("finetune", TaskResult)
    metrics = {origin.model: result.metric for origin, result in results.items()}
    headings = {"task": "task", "baseline": "trivial"}
    return {
        (cell.model, headings[cell.table]): cell
        for cell in cells
        if cell.table in headings and cell.column == metrics[cell.model]
    }


def _table_4_remarks(study: Study, cells: list[Cell]) -> Iterator[str]:
    yield from recipe_remark(study, cells)
    with_paper = {cell.model for cell in cells if cell.paper is not None}
    for name in study.params.tasks:
        if name in with_paper and (row := study.params.task[name].paper_row):
            yield f"The paper's row for {name} is {row}."


def _baseline_remarks(study: Study, _cells: list[Cell]) -> Iterator[str]:
    for origin, result in study.results("finetune", TaskResult).items():
        yield f"{origin.model}: {result.baseline}."


TABLES = (
    Table(
        "reprobe",
        "Word F1 after fine-tuning",
        "model",
        "At the layer (L) that is best on dev. Delta is the mean change from the base model. "
        "The last columns give the task's own dev score and its trivial baseline.",
        number=4,
        remarks=_table_4_remarks,
        borrows=_task_columns,
    ),
    Table(
        "beyond",
        "Beyond boundaries",
        "model",
        "The change in F1 from the model tuned on segmentation alone.",
    ),
    Table("task", "Tasks", "task", "Dev scores, and the gain over the trivial baseline."),
    Table(
        "baseline",
        "Trivial baselines",
        "task",
        "On the same dev examples.",
        remarks=_baseline_remarks,
    ),
)


def make_findings(_study: Study, cells: list[Cell]) -> Iterator[Finding]:
    deltas = [cell for cell in cells if cell.table == "reprobe" and cell.measure == "delta"]
    groups = defaultdict(list)
    for cell in deltas:
        learned = NOT_LEARNED not in cell.notes
        verdict = VERDICTS[cell.estimate.sign] if learned else "Not learned, so unknown"
        groups[verdict].append(cell.model)
    sentences = (f"{verdict}: {', '.join(tasks)}." for verdict, tasks in groups.items())
    yield Finding(
        "What does fine-tuning do to it?",
        " ".join(sentences) or "No fine-tuned model was probed.",
        "A change counts if its paired 95% interval excludes zero, and if the task was "
        "learned: its dev score beats the trivial baseline by the same test.",
        {f"{cell.model}: change in F1": cell for cell in deltas},
    )
