"""The tables of fine-tuning, and its finding."""

from collections.abc import Iterator

from wordprobe.analyses.probe.tables import recipe_remark
from wordprobe.analyses.tuning.results import TaskResult
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Placed, Table
from wordprobe.study.study import Study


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


def _task_remarks(study: Study, _cells: list[Cell]) -> Iterator[str]:
    for origin, result in study.results("finetune", TaskResult).items():
        if study.params.task[origin.model].kind == "qa":
            yield f"{origin.model}: F1 is over bags of characters, unlike CMRC's official score."
        if cut := result.notes.get("dev: truncated"):
            yield f"{origin.model}: {cut:,} dev inputs were cut to max_tokens."


def _baseline_remarks(study: Study, _cells: list[Cell]) -> Iterator[str]:
    for origin, result in study.results("finetune", TaskResult).items():
        yield f"{origin.model}: {result.baseline}."


TABLES = (
    Table(
        "reprobe",
        "Word F1 after fine-tuning",
        "model",
        "At the layer (L) that is best on dev. Delta is the mean change from the base model. "
        "Where layers nearly tie, a delta of a few tenths is the noise of choosing one: go by the "
        "shift. "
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
    Table(
        "unseen",
        "Change on unseen sentences",
        "model",
        "Delta and the shift, without the test sentences that are in the task's training set.",
    ),
    Table(
        "along",
        "Along the fine-tuning",
        "step",
        "The shift, and the task's dev score. The learning rate decays over the whole run, so a "
        "step is not the end of a shorter one.",
    ),
    Table(
        "task",
        "Tasks",
        "task",
        "Dev scores, and the gain over the trivial baseline.",
        remarks=_task_remarks,
    ),
    Table(
        "learned",
        "Was the task learned?",
        "task",
        "The main dev score before any tuning, and that of the best constant answer on dev.",
    ),
    Table(
        "baseline",
        "Trivial baselines",
        "task",
        "On the same dev examples.",
        remarks=_baseline_remarks,
    ),
)
