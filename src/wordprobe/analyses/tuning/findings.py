"""What does fine-tuning do to the words that a probe can read?"""

from collections import defaultdict
from collections.abc import Iterator

from wordprobe.analyses.inputs.doubts import is_doubted
from wordprobe.analyses.probe.findings import follows_released_rules
from wordprobe.analyses.tuning.cells import NOT_LEARNED
from wordprobe.analyses.tuning.changes import TOO_FEW_UNSEEN
from wordprobe.analyses.tuning.names import task_name
from wordprobe.analyses.tuning.results import TaskResult
from wordprobe.study.cells import Cell, Origin
from wordprobe.study.exhibits import Finding
from wordprobe.study.study import Study

VERDICTS = {
    1: "Words are easier to read after",
    -1: "Words are harder to read after",
    0: "No detectable change after",
}
METHOD = (
    "The whole model is fine-tuned on a task, and then each layer is probed again on the same "
    "sentences. The shift is the change in word F1 at the same layer."
)
LEARNED = (
    "The task must have been learned: its dev score beats the trivial baseline, the best "
    "constant answer and its score at step 0, by the same test. Test sentences that the task "
    "trains on are left out."
)
RULE = (
    "The shift is the change in F1 at the same layer, averaged over all layers; the top third "
    f"is shown beside it. It counts if its paired 95% interval excludes zero. {LEARNED}"
)
RELEASED_RULE = (
    "The change at the best layer counts if its paired 95% interval excludes zero. This is the "
    f"earlier release's rule: the shift is the surer measure. {LEARNED}"
)
LABELS = {
    "delta": "change in F1",
    "all": "mean shift over all layers",
    "top": "mean shift over the top third",
}


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    is_released = follows_released_rules(study)
    table, columns = ("reprobe", ["delta"]) if is_released else ("shift", ["all", "top"])
    placed = {(cell.table, cell.row, cell.column): cell for cell in cells}
    tuned = [o.model for o in study.origins("finetune") if (table, o.model, columns[0]) in placed]
    groups, evidence, exceptions = defaultdict(list), {}, []
    for model in tuned:
        source = "unseen" if ("unseen", model, columns[0]) in placed else table
        groups[_verdict(placed[source, model, columns[0]])].append(task_name(study.params, model))
        deciding, last = (placed[source, model, column] for column in (columns[0], columns[-1]))
        differs_on_top = last.estimate.sign not in (0, deciding.estimate.sign)
        if differs_on_top and _verdict(deciding) in VERDICTS.values():
            exceptions.append(f"{_verdict(last).lower()} {task_name(study.params, model)}")
        for column in columns:
            where = ", on unseen sentences" if source == "unseen" else ""
            evidence[f"{study.name(model)}: {LABELS[column]}{where}"] = placed[
                source, model, column
            ]
    for cell in cells:  # of further models, which no stage here has tuned
        is_further = cell.row in study.params.further_models
        if is_further and (cell.table, cell.column) == (table, columns[0]):
            groups["No verdict, as tuned elsewhere:"].append(cell.row_label)
            evidence[f"{cell.row_label}: {LABELS[cell.column]}"] = cell
    sentences = (f"{verdict} {', '.join(tasks)}." for verdict, tasks in groups.items())
    yield Finding(
        "What does fine-tuning do to it?",
        " ".join(sentences) or "No fine-tuned model was probed.",
        RELEASED_RULE if is_released else RULE,
        evidence,
        caveats=tuple(dict.fromkeys(text for model in tuned for text in _caveats(study, model))),
        detail=" ".join(f"In the top third of the layers alone, {text}." for text in exceptions),
        method=METHOD,
        picture="shift",
    )


def _verdict(cell: Cell) -> str:
    if NOT_LEARNED in cell.notes:
        return "Not learned, so unknown:"
    if is_doubted(cell) or TOO_FEW_UNSEEN in cell.notes:
        return "No verdict from these test sentences:"
    if cell.estimate.value is None:
        return "No verdict, as not all layers were probed:"
    return VERDICTS[cell.estimate.sign]


def _caveats(study: Study, model: str) -> Iterator[str]:
    result = study.result(Origin("finetune", model=model), TaskResult)
    if len(result.by_seed) == 1:
        yield "this is from one seed (see the key repeats); another can fall outside the interval"
    if result.seeds_disagree:
        scores = ", ".join(f"{score:.1f}" for score in result.by_seed)
        yield (
            f"the seeds of {task_name(study.params, model)} differ on its dev examples "
            f"({scores}), and only their mean is judged"
        )
    if "step_0" not in result.rivals:
        yield "results of an earlier release were held only to the trivial baseline"
    task = study.params.task[model]
    if task.kind == "tagging" and task.data.labels != "entities":
        yield f"the labels of {task_name(study.params, model)} teach word boundaries directly"
