"""What does fine-tuning do to what the probe can read? Table 4, its neighbours, and the verdict."""

from collections.abc import Iterator
from functools import partial

from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.progress import counted
from wordprobe.report.caveats import is_doubted
from wordprobe.report.exhibits import Finding, Picture, Placed, Table, Term, View
from wordprobe.report.figures import (
    Drawing,
    Figure,
    draw_curve,
    legend_beside,
    panels,
    pen_of,
    whole_ticks,
)
from wordprobe.report.quoting import number
from wordprobe.report.shared import recipe_remark
from wordprobe.report.shift import DELTA, NOISY, SHIFT_TERMS, Change, f1_or_delta, shift
from wordprobe.report.study import (
    NO_CHANGE,
    NOT_LEARNED,
    Cell,
    CellIndex,
    Derivation,
    Difference,
    Study,
    grouped,
    in_column,
)
from wordprobe.scores.paired import shift_replicates
from wordprobe.scores.results import TaskResult
from wordprobe.views.tuning_cells import (
    LEAST_SHIFT,
    MEANS,
    SEEN_IN_TUNING,
    TOO_SMALL,
    UNLIKE_RATES,
    UNMATCHED,
    budget,
    make_cells,
    probed_tasks,
    was_tuned_on_test,
)

METRICS = {
    "f1": Term("F1"),
    "accuracy": Term("accuracy"),
    "em": Term("exact match"),
    "masked_accuracy": Term("masked accuracy"),
    "next_sentence_accuracy": Term("next-sentence accuracy"),
}
TASK_SCORE = Term("task's score", "on the task's own dev examples")
MEAN_SHIFTS = {
    key: Term(f"shift, {term.name}", f"word F1 minus the original model's, as {term.meaning}")
    for key, term in SHIFT_TERMS.items()
}
METHOD = (
    "We fine-tune the whole model on a task, and then train the tag probe on each layer again, "
    "with the same sentences. The shift is the change in its word F1 at the same layer. A rise "
    "means that words have become easier to find in the hidden states. It does not show that the "
    "task needs them."
)
VERDICTS = {
    1: "the tag probe's word F1 rises",
    -1: "the tag probe's word F1 falls",
    0: "the tag probe's word F1 shows no clear change",
}
LABELS = {
    "all": "change in word F1, mean over all layers",
    "top": "the same over the top third of the layers",
}
LEARNED = (
    "The task must have been learned: its dev score beats the trivial baseline, the best "
    "constant answer and its score at step 0, by the same test. Test sentences that the task "
    "trains on are left out."
)


def _task_columns(_study: Study, cells: list[Cell]) -> Placed:
    firsts = grouped((cell for cell in cells if cell.table == "task"), lambda cell: cell.model)
    metrics = {model: own[0].column for model, own in firsts.items()}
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
            yield f"Beside {model} stands the paper's closest task, {row}."


def _main_metrics(study: Study, cells: list[Cell]) -> Iterator[str]:
    for origin, result in study.results("finetune", TaskResult).items():
        if any(cell.model == origin.model for cell in cells):
            yield f"The score of {origin.model} is its {METRICS[result.metric].name}."


def _gain(index: CellIndex, cell: Cell) -> Difference | None:
    (origin,) = cell.origins
    result = index.study.result(origin, TaskResult)
    rivals = {f"{name}/gain": f"{name}/score" for name in result.rivals}
    rivals["dev/gain"] = f"trivial/{result.metric}"
    if cell.measure not in rivals:
        return None
    score = index.measured(f"dev/{result.metric}", origin)
    return Difference([score], [index.measured(rivals[cell.measure], origin)])


def _beyond(index: CellIndex, cell: Cell) -> Derivation:
    return (f1_or_delta if cell.column == "delta" else shift)(index, cell)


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
        "The tag probe's word F1 on each corpus, at each model's best layer on dev. That "
        "compares single layers, so where it disagrees with the mean over all layers, trust the "
        "mean. The task's score is on the task itself, and the trivial score is what a simple "
        "rule gets there without any model.",
        {
            "delta": DELTA._replace(meaning=f"{DELTA.meaning}. {NOISY}"),
            "task's score": TASK_SCORE,
            "trivial score": Term("trivial score", "the same without any model"),
        },
        number=4,
        of_base_alone=("Word F1 at the best layer", "Of the tag probe, at its best layer on dev."),
        remarks=_table_4_remarks,
        borrows=_task_columns,
        derivation=f1_or_delta,
    ),
    Table(
        "joint",
        "Shifts that decide the verdicts",
        "model",
        "The shift, without any test sentences that are in the task's training set.",
        MEAN_SHIFTS,
    ),
    Table(
        "between",
        "Differences between shifts",
        "model",
        "The row's shift over all layers minus the column's, on test sentences that neither task "
        "trains on.",
    ),
    Table(
        "beyond",
        "Beyond boundaries",
        "model",
        "The change in word F1 from the model tuned on segmentation alone.",
        {"delta": Term("change", "between the two models' best layers")}
        | {key: Term(f"shift, {term.name}", term.meaning) for key, term in SHIFT_TERMS.items()},
        derivation=_beyond,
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
        "The model after each of these steps. Unless the learning rate is constant, it decays over "
        "the whole run, and a step is not the end of a shorter one.",
        {"task": TASK_SCORE} | MEAN_SHIFTS,
        remarks=_main_metrics,
    ),
    Table(
        "task",
        "Tasks",
        "model",
        "The scores on each task's own dev examples.",
        METRICS | {"gain": Term("gain", "the main score minus the trivial baseline's")},
        remarks=_task_remarks,
        derivation=_gain,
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
        derivation=_gain,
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


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    shown = [cell for cell in cells if cell.table == "along" and cell.column in MEANS]
    if any(cell.estimate.value is not None for cell in shown):
        notes = " ".join(_notes_along(study, shown, cells))
        drawing = Drawing(partial(_draw_along, study, shown), study.label(shown), notes)
        yield drawing.as_picture(
            "along",
            "Change in word F1 along the fine-tuning",
            "The tag probe's word F1 after so many steps, minus the original model's at the same "
            "layers. Bands are paired 95% intervals, each for one task and step.",
        )


def _notes_along(study: Study, shown: list[Cell], cells: list[Cell]) -> Iterator[str]:
    tasks = {cell.model: study.params.task_name(cell.model) for cell in shown}
    for note in dict.fromkeys(note for cell in shown for note in cell.notes):
        if note == NOT_LEARNED:
            yield "A cross marks a step by which the task was not learned."
        elif note != NO_CHANGE:
            names = dict.fromkeys(tasks[cell.model] for cell in shown if note in cell.notes)
            yield f"{', '.join(names)}: {note}."
    if any(UNLIKE_RATES in c.notes and {c.row, c.column} <= tasks.keys() for c in cells):
        yield "Some of these tasks were not tuned alike, so their curves cannot be ranked."


def _draw_along(study: Study, cells: list[Cell], figure: Figure) -> None:
    for axes, where in zip(panels(figure, 4.2, len(MEANS), right=0.8), MEANS, strict=True):
        axes.axhline(0, color="0.6", lw=0.8)
        for model, curve in grouped(in_column(cells, "along", where), lambda c: c.model).items():
            line, colour = pen_of(study, model)
            draw_curve(axes, curve, study.params.task_name(model), colour, line)
            unlearned = [cell for cell in curve if NOT_LEARNED in cell.notes]
            places = [c.size for c in unlearned], [c.estimate.value for c in unlearned]
            axes.scatter(*places, s=45, marker="x", color=colour, lw=1.2)
        axes.set(title=SHIFT_TERMS[where].name, xlabel="steps of tuning", ylabel="change in F1")
        axes.set_xlim(left=0)
        whole_ticks(axes.xaxis, 6)
    legend_beside(axes)


RULE = (
    "The shift is the change in F1 at the same layer, averaged over all layers; the top third is "
    f"shown beside it. It counts if it is {LEAST_SHIFT} or more, and if its paired interval, which "
    f"holds for all tasks at once at 95%, excludes zero. {LEARNED}"
)


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    joint = {(cell.row, cell.column): cell for cell in cells if cell.table == "joint"}
    tuned, evidence, sentences, exceptions = probed_tasks(study), {}, [], []
    for model in tuned:
        deciding, on_top = (_verdict(study, joint[model, where]) for where in MEANS)
        sentences.append(_sentence(_tuning_name(study, model), deciding, joint[model, "all"]))
        if deciding in VERDICTS.values() and on_top in {VERDICTS[1], VERDICTS[-1]} - {deciding}:
            exceptions.append(f"{on_top} after tuning on {_tuning_name(study, model)}")
        is_seen = was_tuned_on_test(study, model, list(Change(study, model).pairs))
        for where, label in LABELS.items():
            name = f"{study.name(model)}: {label}" + (", on unseen sentences" if is_seen else "")
            evidence[name] = joint[model, where]
    for cell in in_column(
        cells, "shift", "all"
    ):  # of further models, which no stage here has tuned
        if cell.row in study.params.further_models:
            sentences.append(f"No verdict on {cell.row_label}, which was tuned elsewhere.")
            evidence[f"{cell.row_label}: {LABELS['all']}"] = cell
    if not sentences:
        return
    if study.params.repeats == 1 and any(text.startswith("After") for text in sentences):
        sentences.append("This is from one seed.")
    values = {(c.table, c.row, c.column): c.estimate.value or 0 for c in cells}
    exceptions = [f"In the top third of the layers alone, {text}." for text in exceptions]
    if exceptions:
        exceptions.append("The answer rests on the mean over all layers.")
    exceptions += [
        f"For {_tuning_name(study, model)}, the change in Table 4 points the other way. It "
        "compares two single layers and is noisier, so trust the mean over all layers."
        for model in tuned
        if values["reprobe", model, "delta"] * values["joint", model, "all"] < 0
    ]
    yield Finding(
        "What does fine-tuning do to word knowledge?",
        " ".join(sentences),
        RULE,
        evidence,
        caveats=tuple(dict.fromkeys(text for model in tuned for text in _caveats(study, model))),
        detail=" ".join(exceptions),
        method=METHOD,
        picture="shift",
    )


def _sentence(task: str, verdict: str, cell: Cell) -> str:
    if verdict not in VERDICTS.values():
        return f"No verdict on {task}, because {verdict}."
    change = number(cell, " points", with_interval=True)
    if TOO_SMALL in cell.notes:
        verdict = (
            f"the tag probe's word F1 changes by less than the {LEAST_SHIFT} points that count"
        )
    return f"After tuning on {task}, {verdict}: {change}, averaged over all layers."


def _verdict(study: Study, cell: Cell) -> str:
    if NOT_LEARNED in cell.notes:
        return "the model did not learn that task"
    if cell.estimate.value is None:
        pair = next(iter(Change(study, cell.model).pairs.values()))
        if shift_replicates([pair], cell.column, 0) is None:
            return "not all layers were probed"
    if is_doubted(cell) or cell.estimate.value is None:
        return "these test sentences cannot bear one"
    return VERDICTS[0 if TOO_SMALL in cell.notes else cell.estimate.sign]


def _tuning_name(study: Study, model: str) -> str:
    task, parent = study.params.task_name(model), study.params.parent(model)
    return task if parent == BASE else f"{task} in {study.name(parent)}"


def _caveats(study: Study, model: str) -> Iterator[str]:
    result = study.result(Origin("finetune", model=model), TaskResult)
    if len(result.by_seed) == 1:
        yield (
            "another seed can fall outside the interval, so set `repeats` in params.yaml to try "
            "several"
        )
    if result.seeds_disagree:
        scores = ", ".join(f"{score:.1f}" for score in result.by_seed)
        yield (
            f"the seeds of {study.params.task_name(model)} differ on its dev examples "
            f"({scores}), and only their mean is judged"
        )
    task = study.params.task[model]
    if task.kind == "tagging" and task.data.labels != "entities":
        yield f"the labels of {study.params.task_name(model)} teach word boundaries directly"


def _notes(study: Study) -> Iterator[str]:
    for origin, result in study.results("finetune", TaskResult).items():
        yield f"{origin.model}, fine-tuning: {result.steps:,} steps{counted(result.notes)}."


TUNING = View(
    budget=budget,
    cells=make_cells,
    tables=TABLES,
    marks={
        NOT_LEARNED: "†",
        SEEN_IN_TUNING: "§",
        UNMATCHED: "¶",
        UNLIKE_RATES: "¶",
        TOO_SMALL: "~",
    },
    pictures=make_pictures,
    findings=make_findings,
    notes=_notes,
)
