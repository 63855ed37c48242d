"""What does fine-tuning do to what the probe can read? Table 4."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, compress
from statistics import mean, stdev
from typing import TypeVar

import numpy as np

from wordprobe.corpora.tasks import TaskSummary
from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.progress import counted
from wordprobe.report.caveats import (
    MIN_SENTENCES,
    facts_of_test,
    is_doubted,
    seen_by_task,
    with_doubts,
)
from wordprobe.report.exhibits import Finding, Placed, Table, Term, View
from wordprobe.report.shared import best_f1_cell, probes_of, recipe_remark, stage_cell
from wordprobe.report.shift import DELTA, NOISY, SHIFT_TERMS, Change, f1_or_delta, shift
from wordprobe.report.study import (
    NO_CHANGE,
    NOT_LEARNED,
    Budget,
    Cell,
    Difference,
    Sheet,
    Study,
    Working,
    grouped,
    in_column,
    paper_value,
)
from wordprobe.scores.intervals import EMPTY, Estimate, simultaneous
from wordprobe.scores.paired import shift_replicates, shifts
from wordprobe.scores.results import TaskResult
from wordprobe.scores.scores import Unit
from wordprobe.storage import Floats

BOUNDARIES_ALONE = "segmentation"  # the task that is the control for those below
TEACH_BOUNDARIES = ("pos", "chunking")
UNMATCHED = "no verdict: the control was tuned from another model, or with other text or budget"
SEEN_IN_TUNING = "some test sentences are in the task's training set; see the change on unseen ones"
TOO_FEW_UNSEEN = f"under {MIN_SENTENCES} different test sentences are not in its training set"
Key = TypeVar("Key")
MEANS = ("all", "top")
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
METHOD = (
    "The whole model is fine-tuned on a task, and then each layer is probed again on the same "
    "sentences. The shift is the change in word F1 at the same layer."
)
LEAST_SHIFT = 0.25  # in F1; between seeds, the shift over all layers moves by under 0.05
TOO_SMALL = f"under {LEAST_SHIFT} of F1, which is too small to count as a change"
UNLIKE_RATES = "not ranked: the two were tuned at other rates, or from other models"
VERDICTS = {
    1: "words are easier to read after",
    -1: "words are harder to read after",
    0: f"no change of {LEAST_SHIFT} or more is shown after",
}
LABELS = {"all": "mean shift over all layers", "top": "mean shift over the top third"}
LEARNED = (
    "The task must have been learned: its dev score beats the trivial baseline, the best "
    "constant answer and its score at step 0, by the same test. Test sentences that the task "
    "trains on are left out."
)


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study))


def _cells(study: Study) -> Iterator[Cell]:
    for cell in _over_all_test_sentences(study):
        corpora = [origin.corpus for origin in cell.origins if origin.corpus]
        if cell.model in study.params.tasks and was_tuned_on_test(study, cell.model, corpora):
            cell = replace(cell, notes=(*cell.notes, SEEN_IN_TUNING))
        yield cell
    for origin, result in study.results("finetune", TaskResult).items():
        yield from unseen_cells(study, origin.model)
        yield from _task_cells(study, origin, result)
    yield from _joint_cells(study)
    yield from _between_cells(study)


def _over_all_test_sentences(study: Study) -> Iterator[Cell]:
    tuned = [origin.model for origin in study.origins("finetune")]
    for model in dict.fromkeys([BASE, *map(study.params.parent, tuned), *tuned]):
        further = study.params.further_models.get(model)
        if further and further.tuned_from_base:  # and so has its row already
            continue
        for origin in probes_of(study, model):
            cell = best_f1_cell(study, origin, "reprobe", model, origin.corpus)
            paper, row = _paper_f1(study, model, origin.corpus), paper_row(study, model)
            yield replace(cell, paper=paper, paper_row=row, is_headline=True)
    for model in tuned:
        change = Change(study, model)
        for cell in change.delta_cells("reprobe", model):
            paper, row = _paper_delta(study, model), paper_row(study, model)
            yield replace(cell, paper=paper, paper_row=row) if cell.is_headline else cell
        yield from change.shift_cells(model)
        yield from step_cells(study, model)
    yield from beyond_cells(study)


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, TaskResult)
    seeds = f", {len(result.by_seed)} seeds" if len(result.by_seed) > 1 else ""
    text = f"{origin.model} task: {result.steps:,} steps of {result.batch_size} examples{seeds}"
    if result.lora_rank:
        text += f", LoRA of rank {result.lora_rank}"
    return Budget(text, result.steps, "steps of tuning", result.tokenization, f"{origin.model} dev")


def paper_row(study: Study, model: str) -> str:
    """The row of the paper's Table 4 that stands beside a task of another name."""
    row = study.params.task[model].paper_row or "" if model in study.params.task else ""
    return "" if row == model else row


def _paper_f1(study: Study, model: str, corpus: str) -> float | None:
    if study.params.parent(model) != BASE:
        return None
    return paper_value(study, f"reprobe/{paper_row(study, model) or model}/{corpus}")


def _paper_delta(study: Study, model: str) -> float | None:
    """The paper's Δ, recomputed over the corpora that were run."""
    changes = []
    for origin in probes_of(study, model):
        tuned, base = (_paper_f1(study, name, origin.corpus) for name in (model, BASE))
        if tuned is None or base is None:
            return None
        changes.append(tuned - base)
    return mean(changes)


def _task_cells(study: Study, origin: Origin, result: TaskResult) -> Iterator[Cell]:
    def cell(table: str, column: str, measure: str, estimate: Estimate) -> Cell:
        return stage_cell(origin, table, origin.model, column, measure, estimate)

    notes = study.caveats(origin.model)
    for metric, estimate in ({result.metric: EMPTY} | result.scores).items():  # the main one first
        yield replace(
            cell("task", metric, f"dev/{metric}", estimate), notes=notes, is_headline=True
        )
        trivial = cell("baseline", metric, f"trivial/{metric}", result.baseline_scores[metric])
        yield replace(trivial, row_label=study.params.task_name(origin.model))
    yield replace(cell("task", "gain", "dev/gain", result.gain), notes=notes, unit=Unit.CHANGE)
    for name, rival in result.rivals.items():
        yield cell("learned", name, f"{name}/score", rival.score)
        gain = cell("learned", f"gain_over_{name}", f"{name}/gain", rival.gain)
        yield replace(gain, unit=Unit.CHANGE, notes=notes)
    if result.over_seeds:
        score = cell("learned", "over_seeds", "dev/over_seeds", result.over_seeds)
        yield replace(score, covers=f"the dev examples and {len(result.by_seed)} seeds")
    if len(result.by_seed) > 1:
        spread = Estimate(value=stdev(result.by_seed))
        yield replace(cell("spread", "task", "dev/spread", spread), unit=Unit.POINTS)


def was_tuned_on_test(study: Study, model: str, corpora: list[str]) -> bool:
    return any(any(seen_by_task(study, model, corpus)) for corpus in corpora)


def unseen_cells(study: Study, model: str) -> Iterator[Cell]:
    """The change on the test sentences that the task's training set lacks, if it has any."""
    change, pairs, has_enough = Change(study, model), [], True
    if not was_tuned_on_test(study, model, list(change.pairs)):
        return
    for corpus, pair in change.pairs.items():
        kept = [not seen for seen in seen_by_task(study, model, corpus)]
        has_enough &= _are_enough(study, corpus, kept)
        pairs.append(pair._replace(kept=kept))
    if not has_enough:
        for column in ("delta", *MEANS):
            cell = change.cell("unseen", model, column, f"unseen/{column}", EMPTY)
            yield replace(cell, notes=(*cell.notes, TOO_FEW_UNSEEN))
        return
    yield change.delta_cell("unseen", model, "unseen/delta", pairs)
    found = shifts(pairs)
    for column in MEANS:
        yield change.cell("unseen", model, column, f"unseen/{column}", found[column])


def _are_enough(study: Study, corpus: str, kept: list[bool]) -> bool:
    return len(set(compress(facts_of_test(study, corpus).originals, kept))) >= MIN_SENTENCES


def _shift_of(study: Study, model: str, where: str, unseen_by: Sequence[str]) -> Floats | None:
    """Replicates of a mean shift, on the test sentences that none of those tasks trains on."""
    pairs = []
    for corpus, pair in Change(study, model).pairs.items():
        kept = ~np.any([seen_by_task(study, task, corpus) for task in unseen_by], axis=0)
        if not kept.all() and not _are_enough(study, corpus, kept.tolist()):
            return None
        pairs.append(pair._replace(kept=kept.tolist()))
    return shift_replicates(pairs, where, study.params.tasks.index(model))


def _probed_tasks(study: Study) -> list[str]:
    return [o.model for o in study.origins("finetune") if Change(study, o.model).pairs]


def _at_once(found: Mapping[Key, Floats | None]) -> dict[Key, Estimate]:
    known = {key: rows for key, rows in found.items() if rows is not None}
    estimates = simultaneous(np.array(list(known.values()))) if known else []
    return dict.fromkeys(found, EMPTY) | dict(zip(known, estimates, strict=True))


def _of_all_tasks(study: Study, cell: Cell) -> Cell:
    """Its interval depends on every task."""
    origins = (o for task in _probed_tasks(study) for o in Change(study, task).origins)
    return replace(cell, origins=tuple(dict.fromkeys([*cell.origins, *origins])))


def _joint_cells(study: Study) -> Iterator[Cell]:
    """The shifts that decide the verdicts."""
    tasks = _probed_tasks(study)
    for where in MEANS:
        for task, found in _at_once({t: _shift_of(study, t, where, [t]) for t in tasks}).items():
            cell = Change(study, task).cell("joint", task, where, f"joint/{task}/{where}", found)
            if found.sign and abs(found.value or 0) < LEAST_SHIFT:
                cell = replace(cell, notes=(*cell.notes, TOO_SMALL))
            cell = replace(cell, covers=f"{cell.covers}, for all tasks at once", is_headline=True)
            yield _of_all_tasks(study, cell)


def _between_cells(study: Study) -> Iterator[Cell]:
    def difference(pair: tuple[str, str]) -> Floats | None:
        first, second = (_shift_of(study, task, "all", pair) for task in pair)
        return None if first is None or second is None else first - second

    def rates(task: str) -> object:
        keys = study.params.task[task]
        return keys.model, keys.training.model_dump(
            include={"learning_rate", "head_learning_rate", "lora"}
        )

    pairs = combinations(_probed_tasks(study), 2)
    for (first, second), found in _at_once({pair: difference(pair) for pair in pairs}).items():
        cell = Change(study, first).cell(
            "between", first, second, f"between/{first}/{second}", found
        )
        notes = [*study.caveats(second), *cell.notes]
        if rates(first) != rates(second):
            notes = [*(note for note in notes if note != NO_CHANGE), UNLIKE_RATES]
        cell = replace(cell, column_label=study.name(second), notes=tuple(dict.fromkeys(notes)))
        yield _of_all_tasks(study, replace(cell, covers=f"{cell.covers}, for all pairs at once"))


def beyond_cells(study: Study) -> Iterator[Cell]:
    tasks = study.params.tasks  # a further model may have one of these names too
    for model in (name for name in TEACH_BOUNDARIES if {name, BOUNDARIES_ALONE} <= set(tasks)):
        change = Change(study, model, BOUNDARIES_ALONE)
        means = (cell for cell in change.shift_cells(model) if cell.column in MEANS)
        cells = [*change.delta_cells("beyond", model), *means]
        is_matched = cells and _is_matched(study, model, BOUNDARIES_ALONE)
        for cell in cells:
            notes = cell.notes
            if not is_matched:
                notes = (*(note for note in notes if note != NO_CHANGE), UNMATCHED)
            yield replace(cell, table="beyond", notes=notes, is_headline=False)


def step_cells(study: Study, model: str) -> Iterator[Cell]:
    """The shift and the task's score at each of `training.probe_steps`, and at the last step."""
    change, origin = Change(study, model), Origin("finetune", model=model)
    task = study.result(origin, TaskResult)
    for step, score in task.by_step.items():
        pairs = [pair._replace(model=pair.model.at_step(step)) for pair in change.pairs.values()]
        found = shifts(pairs) if pairs else {}
        for column in MEANS if pairs else ():
            cell = change.cell("along", str(step), column, f"along/{step}/{column}", found[column])
            yield replace(cell, part=model, size=step)
        seeds = len(task.by_seed)
        yield replace(
            stage_cell(origin, "along", str(step), "task", f"along/{step}/task", score),
            part=model,
            size=step,
            covers="the dev examples" + (f" and {seeds} seeds" if seeds > 1 else ", for one seed"),
            notes=study.caveats(model),
        )


def _is_matched(study: Study, model: str, control: str) -> bool:

    def texts(task: str) -> str:
        return study.result(Origin("task", task=task), TaskSummary).texts

    def recipe(task: str) -> object:
        ignored = {"probe_steps", "micro_batch_size"}  # neither is part of the budget
        keys = study.params.task[task]
        return keys.model, keys.training.model_dump(exclude=ignored)

    return texts(model) == texts(control) and recipe(model) == recipe(control)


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
            yield f"The paper has no task {model}, so its {row} stands beside that."


def _main_metrics(study: Study, cells: list[Cell]) -> Iterator[str]:
    for origin, result in study.results("finetune", TaskResult).items():
        if any(cell.model == origin.model for cell in cells):
            yield f"The score of {origin.model} is its {METRICS[result.metric].name}."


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
        "On each corpus, at the layer that is best on dev. Where its change and the shift differ, "
        "trust the shift, which compares like layers.",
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
        "The row's shift over all layers less the column's, on test sentences that neither task "
        "trains on.",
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


RULE = (
    "The shift is the change in F1 at the same layer, averaged over all layers; the top third is "
    f"shown beside it. It counts if it is {LEAST_SHIFT} or more, and if its paired interval, which "
    f"holds for all tasks at once at 95%, excludes zero. {LEARNED}"
)


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    joint = {(cell.row, cell.column): cell for cell in cells if cell.table == "joint"}
    tuned, groups, evidence, exceptions = _probed_tasks(study), defaultdict(list), {}, []
    for model in tuned:
        deciding, on_top = (_verdict(study, joint[model, where]) for where in MEANS)
        groups[deciding].append(_tuning_name(study, model))
        if deciding in VERDICTS.values() and on_top in {VERDICTS[1], VERDICTS[-1]} - {deciding}:
            exceptions.append(f"{on_top} {_tuning_name(study, model)}")
        is_seen = was_tuned_on_test(study, model, list(Change(study, model).pairs))
        for where, label in LABELS.items():
            name = f"{study.name(model)}: {label}{', on unseen sentences' * is_seen}"
            evidence[name] = joint[model, where]
    for cell in in_column(
        cells, "shift", "all"
    ):  # of further models, which no stage here has tuned
        if cell.row in study.params.further_models:
            groups["no verdict, as tuned elsewhere:"].append(cell.row_label)
            evidence[f"{cell.row_label}: {LABELS['all']}"] = cell
    if not groups:
        return
    sentences, values = [], {(c.table, c.row, c.column): c.estimate.value or 0 for c in cells}
    exceptions = [f"In the top third of the layers alone, {text}." for text in exceptions]
    exceptions += [
        f"For {_tuning_name(study, model)}, the change in Table 4 points the other way. It "
        "compares two single layers, and is noisier: trust the shift."
        for model in tuned
        if values["reprobe", model, "delta"] * values["joint", model, "all"] < 0
    ]
    for verdict, tasks in groups.items():
        opening = (
            "in this run, " if verdict in VERDICTS.values() and study.params.repeats == 1 else ""
        )
        sentences.append(f"{(opening + verdict).capitalize()} {', '.join(tasks)}.")
    yield Finding(
        "What does fine-tuning do to it?",
        " ".join(sentences),
        RULE,
        evidence,
        caveats=tuple(dict.fromkeys(text for model in tuned for text in _caveats(study, model))),
        detail=" ".join(exceptions),
        method=METHOD,
        picture="shift",
    )


def _verdict(study: Study, cell: Cell) -> str:
    if NOT_LEARNED in cell.notes:
        return "not learned, so unknown:"
    if cell.estimate.value is None:
        pair = next(iter(Change(study, cell.model).pairs.values()))
        if shift_replicates([pair], cell.column, 0) is None:
            return "no verdict, as not all layers were probed:"
    if is_doubted(cell) or cell.estimate.value is None:
        return "no verdict from these test sentences:"
    return VERDICTS[0 if TOO_SMALL in cell.notes else cell.estimate.sign]


def _tuning_name(study: Study, model: str) -> str:
    task, parent = study.params.task_name(model), study.params.parent(model)
    return task if parent == BASE else f"{task} in {study.name(parent)}"


def _caveats(study: Study, model: str) -> Iterator[str]:
    result = study.result(Origin("finetune", model=model), TaskResult)
    if len(result.by_seed) == 1:
        yield "this is from one seed (see the key repeats); another can fall outside the interval"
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
    findings=make_findings,
    notes=_notes,
)
