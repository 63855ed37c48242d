"""The statistics of fine-tuning: the shifts, their intervals, and the tasks' own scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, compress
from statistics import mean, stdev
from typing import TypeVar

import numpy as np

from wordprobe.corpora.tasks import TaskSummary
from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.caveats import MIN_SENTENCES, facts_of_test, seen_by_task, with_doubts
from wordprobe.report.shared import best_f1_cell, probes_of, stage_cell
from wordprobe.report.shift import Change
from wordprobe.report.study import NO_CHANGE, Budget, Cell, Study, paper_value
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
LEAST_SHIFT = 0.25  # in F1; between seeds, the shift over all layers moves by under 0.05
TOO_SMALL = f"under {LEAST_SHIFT} of F1, which is too small to count as a change"
UNLIKE_RATES = (
    "not ranked: the two differ in their rates, steps, batch size, LoRA or original model"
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
        score = cell("task", metric, f"dev/{metric}", estimate)
        yield replace(score, notes=notes, draws=result.draws.get(metric), is_headline=True)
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
        pairs.append(pair._replace(test_mask=kept))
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


def _shift_of(
    study: Study, model: str, where: str, unseen_by: Sequence[str], step: int | None = None
) -> Floats | None:
    """Replicates of a mean shift, on the test sentences that none of those tasks trains on."""
    pairs = []
    for corpus, pair in Change(study, model).pairs.items():
        kept = ~np.any([seen_by_task(study, task, corpus) for task in unseen_by], axis=0)
        if not kept.all() and not _are_enough(study, corpus, kept.tolist()):
            return None
        tuned = pair.model.at_step(step) if step else pair.model
        pairs.append(pair._replace(model=tuned, test_mask=kept.tolist()))
    return shift_replicates(pairs, where, study.params.tasks.index(model))


def probed_tasks(study: Study) -> list[str]:
    return [o.model for o in study.origins("finetune") if Change(study, o.model).pairs]


def _at_once(found: Mapping[Key, Floats | None]) -> dict[Key, Estimate]:
    known = {key: rows for key, rows in found.items() if rows is not None}
    estimates = simultaneous(np.array(list(known.values()))) if known else []
    return dict.fromkeys(found, EMPTY) | dict(zip(known, estimates, strict=True))


def _of_all_tasks(study: Study, cell: Cell) -> Cell:
    """Its interval depends on every task."""
    origins = (o for task in probed_tasks(study) for o in Change(study, task).origins)
    return replace(cell, origins=tuple(dict.fromkeys([*cell.origins, *origins])))


def _joint_cells(study: Study) -> Iterator[Cell]:
    """The shifts that decide the verdicts."""
    tasks = probed_tasks(study)
    for where in MEANS:
        for task, found in _at_once({t: _shift_of(study, t, where, [t]) for t in tasks}).items():
            cell = Change(study, task).cell("joint", task, where, f"joint/{task}/{where}", found)
            if found.sign and abs(found.value or 0) < LEAST_SHIFT:
                cell = replace(cell, notes=(*cell.notes, TOO_SMALL))
            cell = replace(cell, covers=f"{cell.covers}, for all tasks at once", is_headline=True)
            yield _of_all_tasks(study, cell)


def _training_of(study: Study, task: str) -> TaskResult:
    return study.result(Origin("finetune", model=task), TaskResult)


def _equal_step(study: Study, tasks: tuple[str, str]) -> int | None:
    """Return the last step at which both were probed, and were tuned alike all the way to it."""

    def probed_steps(task: str) -> set[int]:
        return {*_training_of(study, task).by_step, _training_of(study, task).steps}

    def tuning_until(task: str, step: int) -> object:
        model, keys = study.params.task[task].model, study.params.task[task].training
        shares = keys.rate_shares(_training_of(study, task).steps)[:step]
        return model, keys.lora, keys.batch_size, keys.learning_rate, keys.head_rate, shares

    first, second = tasks
    shared = probed_steps(first) & probed_steps(second)
    alike = (step for step in shared if tuning_until(first, step) == tuning_until(second, step))
    return max(alike, default=None)


def _between_cells(study: Study) -> Iterator[Cell]:
    steps = {pair: _equal_step(study, pair) for pair in combinations(probed_tasks(study), 2)}

    def difference(pair: tuple[str, str]) -> Floats | None:
        first, second = (_shift_of(study, task, "all", pair, steps[pair]) for task in pair)
        return None if first is None or second is None else first - second

    for (first, second), found in _at_once({pair: difference(pair) for pair in steps}).items():
        step, measure = steps[first, second], f"between/{first}/{second}"
        cell = Change(study, first).cell("between", first, second, measure, found, step)
        notes = [*study.caveats(second, step), *cell.notes]
        if not step:
            notes = [*(note for note in notes if note != NO_CHANGE), UNLIKE_RATES]
        elif any(step < _training_of(study, task).steps for task in (first, second)):
            notes.append(
                f"compared with {study.params.task_name(second)} after {step:,} steps of each"
            )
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
            measure = f"along/{step}/{column}"
            cell = change.cell("along", str(step), column, measure, found[column], step)
            yield replace(cell, part=model, size=step)
        seeds = len(task.by_seed)
        yield replace(
            stage_cell(origin, "along", str(step), "task", f"along/{step}/task", score),
            part=model,
            size=step,
            covers="the dev examples" + (f" and {seeds} seeds" if seeds > 1 else ", for one seed"),
            notes=study.caveats(model, step),
        )


def _is_matched(study: Study, model: str, control: str) -> bool:
    """Return whether two tasks were tuned from one model, on one text, with one budget."""

    def texts(task: str) -> str:
        return study.result(Origin("task", task=task), TaskSummary).texts

    def recipe(task: str) -> object:
        ignored = {"probe_steps", "micro_batch_size"}  # neither is part of the budget
        keys = study.params.task[task]
        return keys.model, keys.training.model_dump(exclude=ignored)

    return texts(model) == texts(control) and recipe(model) == recipe(control)
