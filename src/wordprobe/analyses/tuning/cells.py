"""Table 4, and each task's own scores."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import mean, stdev

from wordprobe.analyses.inputs.doubts import with_doubts
from wordprobe.analyses.probe.cells import best_f1_cell, probes_of
from wordprobe.analyses.probe.changes import Change
from wordprobe.analyses.tuning.changes import (
    SEEN_IN_TUNING,
    beyond_cells,
    step_cells,
    unseen_cells,
    was_tuned_on_test,
)
from wordprobe.analyses.tuning.names import task_name
from wordprobe.analyses.tuning.results import TaskResult
from wordprobe.config import BASE
from wordprobe.scores.intervals import Estimate
from wordprobe.study.budgets import Budget
from wordprobe.study.cells import Cell, Origin, Unit
from wordprobe.study.references import paper_value
from wordprobe.study.study import Study

NOT_LEARNED = "task not learned"


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study))


def _cells(study: Study) -> Iterator[Cell]:
    for cell in _over_all_test_sentences(study):
        corpora = [origin.corpus for origin in cell.origins if origin.corpus]
        if cell.model != BASE and was_tuned_on_test(study, cell.model, corpora):
            cell = replace(cell, notes=(*cell.notes, SEEN_IN_TUNING))
        yield cell
    for origin, result in study.results("finetune", TaskResult).items():
        yield from unseen_cells(study, origin.model)
        yield from _task_cells(study, origin, result)


def _over_all_test_sentences(study: Study) -> Iterator[Cell]:
    tuned = [origin.model for origin in study.origins("finetune")]
    for model in (BASE, *tuned):
        for origin in probes_of(study, model):
            cell = best_f1_cell(study, origin, "reprobe", model, origin.corpus)
            paper, row = _paper_f1(study, model, origin.corpus), _other_row(study, model)
            yield replace(cell, paper=paper, paper_row=row, is_headline=True)
    for model in tuned:
        change = Change(study, model)
        for cell in change.delta_cells("reprobe", model):
            paper, row = _paper_delta(study, model), _other_row(study, model)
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


def caveats(study: Study, model: str) -> Iterator[str]:
    if not study.result(Origin("finetune", model=model), TaskResult).learned:
        yield NOT_LEARNED


def _other_row(study: Study, model: str) -> str:
    """The row of the paper's Table 4 that stands beside a task of another name."""
    row = "" if model == BASE else study.params.task[model].paper_row or ""
    return "" if row == model else row


def _paper_f1(study: Study, model: str, corpus: str) -> float | None:
    return paper_value(study, f"reprobe/{_other_row(study, model) or model}/{corpus}")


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
        return Cell(
            table=table,
            row=origin.model,
            column=column,
            measure=measure,
            model=origin.model,
            estimate=estimate,
            origins=(origin,),
        )

    notes = study.caveats(origin.model)
    for metric, estimate in result.scores.items():
        yield replace(
            cell("task", metric, f"dev/{metric}", estimate), notes=notes, is_headline=True
        )
        trivial = cell("baseline", metric, f"trivial/{metric}", result.baseline_scores[metric])
        yield replace(trivial, row_label=task_name(study.params, origin.model))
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
