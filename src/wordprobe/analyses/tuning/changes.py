"""Changes that need more than two probes: on unseen text, beyond a control, and step by step."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

from wordprobe import layout
from wordprobe.analyses.inputs.doubts import MIN_SENTENCES, seen_by_task, texts_of_test
from wordprobe.analyses.probe.changes import Change
from wordprobe.analyses.probe.paired import shifts
from wordprobe.analyses.tuning.keys import TuningKeys
from wordprobe.analyses.tuning.results import TaskResult
from wordprobe.scores.intervals import Estimate
from wordprobe.study.cells import NO_CHANGE, Cell, Origin
from wordprobe.study.study import Study

BOUNDARIES_ALONE = "segmentation"  # the task that is the control for those below
TEACH_BOUNDARIES = ("pos", "chunking")
UNMATCHED = "no verdict: the control was tuned on other sentences or with another budget"
SEEN_IN_TUNING = "some test sentences are in the task's training set; see the change on unseen ones"
TOO_FEW_UNSEEN = f"under {MIN_SENTENCES} different test sentences are not in its training set"
MEANS = ("all", "top")


def was_tuned_on_test(study: Study, model: str, corpora: list[str]) -> bool:
    return any(any(seen_by_task(study, model, corpus)) for corpus in corpora)


def unseen_cells(study: Study, model: str) -> Iterator[Cell]:
    """The change on the test sentences that the task's training set lacks, if it has any."""
    change, pairs, has_enough = Change(study, model), [], True
    if not was_tuned_on_test(study, model, list(change.pairs)):
        return
    for corpus, pair in change.pairs.items():
        kept = [not seen for seen in seen_by_task(study, model, corpus)]
        texts = {
            text for text, keep in zip(texts_of_test(study, corpus), kept, strict=True) if keep
        }
        has_enough &= len(texts) >= MIN_SENTENCES
        pairs.append(pair._replace(kept=kept))
    if not has_enough:
        for column in ("delta", *MEANS):
            cell = change.cell("unseen", model, column, f"unseen/{column}", Estimate(value=None))
            yield replace(cell, notes=(*cell.notes, TOO_FEW_UNSEEN))
        return
    yield change.delta_cell("unseen", model, "unseen/delta", pairs)
    found = shifts(pairs)
    for column in MEANS:
        yield change.cell("unseen", model, column, f"unseen/{column}", found[column])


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
        yield Cell(
            table="along",
            part=model,
            row=str(step),
            column="task",
            measure=f"along/{step}/task",
            model=model,
            size=step,
            estimate=score,
            covers="the dev examples" + (f" and {seeds} seeds" if seeds > 1 else ", for one seed"),
            origins=(origin,),
            notes=study.caveats(model),
        )


def _is_matched(study: Study, model: str, control: str) -> bool:
    from wordprobe.corpora.prepared import load_examples

    def texts(task: str) -> Iterator[str]:
        return (example.text for example in load_examples(layout.task_examples(task, "train")))

    def recipe(task: str) -> object:
        ignored = {"probe_steps", "micro_batch_size"}  # neither is part of the budget
        return study.params.part(TuningKeys).task[task].training.model_dump(exclude=ignored)

    same_texts = all(ours == theirs for ours, theirs in zip_longest(texts(model), texts(control)))
    return same_texts and recipe(model) == recipe(control)
