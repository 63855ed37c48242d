"""The tables of fine-tuning."""

from collections.abc import Iterator

from wordprobe.analyses.probe.tables import DELTA, NOISY, SHIFT_TERMS, recipe_remark
from wordprobe.analyses.probe.workings import f1_or_delta, shift
from wordprobe.analyses.tuning.results import TaskResult
from wordprobe.study.cells import Cell, Origin
from wordprobe.study.exhibits import Placed, Table, Term
from wordprobe.study.study import Study
from wordprobe.study.workings import Difference, Sheet, Working

METRICS = {
    "f1": Term("F1"),
    "accuracy": Term("accuracy"),
    "em": Term("exact match"),
    "masked_accuracy": Term("masked accuracy"),
    "next_sentence_accuracy": Term("next-sentence accuracy"),
}
TASK_SCORE = Term("task's score", "on the task's own dev examples")
MEAN_SHIFTS = {
    key: Term(f"shift, {term.name}", f"word F1 less the original model's, as {term.meaning}")
    for key, term in SHIFT_TERMS.items()
}


def _task_columns(study: Study, cells: list[Cell]) -> Placed:
    results = study.results("finetune", TaskResult)
    metrics = {origin.model: result.metric for origin, result in results.items()}
    headings = {"task": "task's score", "baseline": "trivial score"}  # which no corpus is called
    return {
        (cell.model, headings[cell.table]): cell
        for cell in cells
        if cell.table in headings and cell.column == metrics[cell.model]
    }


def _table_4_remarks(study: Study, cells: list[Cell]) -> Iterator[str]:
    yield from recipe_remark(study, cells)
    for model, row in {c.model: c.paper_row for c in cells if c.paper is not None}.items():
        if row:
            yield f"The paper has no task {model}, so its {row} stands beside that."


def _main_metrics(study: Study, cells: list[Cell]) -> Iterator[str]:
    for model in dict.fromkeys(cell.model for cell in cells):
        metric = study.result(Origin("finetune", model=model), TaskResult).metric
        yield f"The score of {model} is its {METRICS[metric].name}."


def _gain(sheet: Sheet, cell: Cell) -> Difference | None:
    (origin,) = cell.origins
    result = sheet.study.result(origin, TaskResult)
    rivals = {f"{name}/gain": f"{name}/score" for name in result.rivals}
    rivals["dev/gain"] = f"trivial/{result.metric}"
    if cell.measure not in rivals:
        return None
    score = sheet.measured(f"dev/{result.metric}", origin)
    return Difference([score], [sheet.measured(rivals[cell.measure], origin)])


def _beyond(sheet: Sheet, cell: Cell) -> Working:
    return (f1_or_delta if cell.column == "delta" else shift)(sheet, cell)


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
        "On each corpus, at the layer that is best on dev.",
        {
            "delta": DELTA._replace(meaning=f"{DELTA.meaning}. {NOISY}"),
            "task's score": TASK_SCORE,
            "trivial score": Term("trivial score", "the same without any model"),
        },
        number=4,
        remarks=_table_4_remarks,
        borrows=_task_columns,
        working=f1_or_delta,
    ),
    Table(
        "beyond",
        "Beyond boundaries",
        "model",
        "The change in word F1 from the model tuned on segmentation alone.",
        {"delta": Term("change", "between the two models' best layers")}
        | {key: Term(f"shift, {term.name}", term.meaning) for key, term in SHIFT_TERMS.items()},
        working=_beyond,
    ),
    Table(
        "unseen",
        "Change on unseen sentences",
        "model",
        "The change in word F1, without the test sentences that are in the task's training set.",
        {"delta": DELTA} | MEAN_SHIFTS,
    ),
    Table(
        "along",
        "Along the fine-tuning",
        "step",
        "The model after each of these steps. The learning rate decays over the whole run, so a "
        "step is not the end of a shorter one.",
        {"task": TASK_SCORE} | MEAN_SHIFTS,
        remarks=_main_metrics,
    ),
    Table(
        "task",
        "Tasks",
        "model",
        "The scores on each task's own dev examples.",
        METRICS | {"gain": Term("gain", "the main score less the trivial baseline's")},
        remarks=_task_remarks,
        working=_gain,
    ),
    Table(
        "learned",
        "Was the task learned?",
        "model",
        "What the tuned model must beat on the task's dev examples.",
        {
            "step_0": Term("before tuning"),
            "gain_over_step_0": Term("gain over that"),
            "best_constant": Term("best constant", "the one answer that does best on dev"),
            "gain_over_best_constant": Term("gain over the constant"),
            "over_seeds": Term("tuned, over seeds"),
        },
        remarks=_main_metrics,
        working=_gain,
    ),
    Table(
        "baseline",
        "Trivial baselines",
        "task",
        "The score without any model, on the same dev examples.",
        METRICS,
        remarks=_baseline_remarks,
    ),
)
