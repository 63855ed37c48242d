"""Fine-tune a model, whole or through LoRA, on a task, once per seed, and score it on dev."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wordprobe import layout
from wordprobe.corpora.prepared import load_examples
from wordprobe.corpora.records import Example
from wordprobe.errors import WordprobeError, explaining_memory
from wordprobe.jobs import Job
from wordprobe.keys import Training
from wordprobe.models.alignment import Aligner
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.devices import choose_device, exact_float32, repeatable
from wordprobe.models.settings import Compute
from wordprobe.models.soundness import check_task_model
from wordprobe.scores.intervals import Draws, Estimate, over_runs, percent_replicates
from wordprobe.scores.results import Rival, TaskResult, is_learned
from wordprobe.storage import Floats, Stored, digest, link_or_copy, remove, require_space
from wordprobe.tuning.heads import add_lora, lora_targets, outline, save_lora
from wordprobe.tuning.loop import Trainer, total_steps
from wordprobe.tuning.objectives import (
    Classification,
    DevCounts,
    Item,
    Objective,
    QuestionAnswering,
    Tagging,
)
from wordprobe.tuning.pretraining import Pretraining

# A smaller batch would be another experiment, so that is the user's to choose.
TOO_LARGE = (
    "Fine-tuning ran out of memory. In the task's `training`, set `micro_batch_size` "
    "below `batch_size`, set `lora`, or lower `max_tokens`; or set `precision: bfloat16`."
)
COPIES_PER_RUN = 4  # the result, and the weights with AdamW's two moments in the saved state


OBJECTIVES: dict[str, type[Objective]] = {
    "tagging": Tagging,
    "classification": Classification,
    "qa": QuestionAnswering,
    "pretraining": Pretraining,
}


def finetune(job: Job, *, seed: int, repeats: int, kind: str, training: Training) -> TaskResult:
    """Tune the job's parent, once for each seed. The tuned model has the task's name."""
    task = job.origin.model
    job.use(choose_device(job.compute.device, job.parent.loading.precision))
    if training.lora:
        size = sum(path.stat().st_size for path in job.parent.files())
    else:  # trained weights are float32, whatever the files hold
        size = 4 * job.parent.count_weights() * (COPIES_PER_RUN + len(training.probe_steps))
    require_space(job.work, size * repeats)
    train, dev = (
        list(load_examples(job.root / layout.task_examples(task, split)))
        for split in ("train", "dev")
    )
    tuner = FineTuner(kind, job.parent, train, dev, training)
    for index in range(repeats):
        tuner.fit(
            seed + index, layout.run(job.root / layout.model(task), index), job.work, job.compute
        )
    return tuner.result()


class _KeptScore(Stored):
    counts: list[tuple[float, float]]


class FineTuner:
    """Takes each seed through `fit`, and then gives their joint `result`."""

    def __init__(
        self,
        kind: str,
        base: Checkpoint,
        train: Sequence[Example],
        dev: Sequence[Example],
        settings: Training,
    ) -> None:
        self._base, self._dev, self._settings = base, dev, settings
        self.objective = OBJECTIVES[kind](Aligner(base), train, settings)
        self.items = _training_items(self.objective)
        self._notes = {f"train: {note}": n for note, n in self.objective.notes.items() if n}
        self._scores: list[DevCounts] = []
        self._baseline: DevCounts = {}
        self._losses: list[list[float]] = []
        self._last_step = total_steps(settings, len(self.items))
        if max(settings.probe_steps, default=0) > self._last_step:
            raise WordprobeError(
                f"`training.probe_steps` goes past the last step, {self._last_step}. Lower it."
            )
        self._kept_steps = sorted(set(settings.probe_steps) - {self._last_step})
        self._earlier: dict[int, list[Floats]] = defaultdict(list)  # the main score, for each seed

    def fit(
        self,
        seed: int,
        folder: Path,
        work: Path,
        compute: Compute = Compute(),
    ) -> None:
        """Save a tuned checkpoint in `folder`. `work` keeps what a killed run needs to go on."""
        torch.manual_seed(seed)
        along = work / str(seed)
        device = choose_device(compute.device, self._base.loading.precision)
        with explaining_memory(TOO_LARGE), exact_float32(), repeatable(device):
            model, save = self.load(device)
            trainer = Trainer(model, self.objective, compute, self._base.loading.precision)
            check_task_model(self._base, model, self.objective.aligner)
            self._earlier[0].append(_replicates(self._main_counts(trainer)))
            keep = partial(self._keep_step, trainer, save, along)
            self._losses.append(trainer.train(self.items, seed, work / f"{seed}.safetensors", keep))
            self.objective.notes.clear()
            scores, self._baseline = self.objective.evaluate(trainer.predict, self._dev)
        self._scores.append(scores)
        self._notes |= {f"dev: {note}": n for note, n in self.objective.notes.items() if n}
        save(folder)
        for step in self._kept_steps:
            kept = _KeptScore.load(layout.step(along, step).with_suffix(".json"))
            self._earlier[step].append(_replicates(kept.counts))
            # Linked and not moved, since a kill during a later seed must still find it.
            link_or_copy(layout.step(along, step), layout.step(folder, step))

    def _main_counts(self, trainer: Trainer) -> list[tuple[float, float]]:
        scores, _ = self.objective.evaluate(trainer.predict, self._dev)
        return scores[self.objective.metric]

    def _keep_step(
        self, trainer: Trainer, save: Callable[[Path], None], along: Path, step: int
    ) -> None:
        if step in self._kept_steps:
            folder = layout.step(along, step)
            remove(folder)
            save(folder)
            _KeptScore(counts=self._main_counts(trainer)).save(folder.with_suffix(".json"))

    def load(self, device: torch.device | None = None) -> tuple[Any, Callable[[Path], None]]:
        """The model to train, and what saves it in a folder."""
        lora = self._settings.lora
        if lora is None:  # weights that are trained stay float32, or small updates would be lost
            model = self.objective.load_model(self._base, device=device)
            return model, partial(self._base.save_variant, model)

        model = self.objective.load_model(self._base, self._base.loading.precision, device)
        adapted = add_lora(model, lora.rank, lora.alpha, lora.dropout, lora.targets)
        return model, partial(save_lora, adapted, self._base)

    def result(self) -> TaskResult:
        metric = self.objective.metric
        runs = {name: [_replicates(run[name]) for run in self._scores] for name in self._baseline}
        scores = {name: np.mean(seeds, axis=0) for name, seeds in runs.items()}
        baseline = {name: _replicates(ratios) for name, ratios in self._baseline.items()}
        rivals = {"step_0": np.mean(self._earlier[0], axis=0)}
        if constant := self.objective.best_constant(self._dev):
            rivals["best_constant"] = _replicates(constant)
        by_step = {step: self._earlier[step] for step in self._kept_steps}
        to_beat = [baseline[metric], *rivals.values()]
        learned_by_step = {
            step: is_learned(Estimate.of(np.mean(seeds, axis=0) - rival) for rival in to_beat)
            for step, seeds in by_step.items()
        }
        if self._settings.probe_steps:
            by_step[self._last_step] = runs[metric]
        dev_set = digest([astuple(example) for example in self._dev])
        return TaskResult(
            metric=metric,
            baseline=self.objective.baseline,
            scores={name: Estimate.of(draws) for name, draws in scores.items()},
            baseline_scores={name: Estimate.of(draws) for name, draws in baseline.items()},
            gain=Estimate.of(scores[metric] - baseline[metric]),
            by_seed=[np.nan_to_num(run[0]) for run in runs[metric]],
            steps=len(self._losses[0]),
            batch_size=self._settings.batch_size,
            losses=self._losses,
            notes=self._notes,
            tokenization=self.objective.aligner.tokenization(e.text + e.pair for e in self._dev),
            lora_rank=self._settings.lora.rank if self._settings.lora else None,
            rivals={
                name: Rival(score=Estimate.of(draws), gain=Estimate.of(scores[metric] - draws))
                for name, draws in rivals.items()
            },
            over_seeds=_over_seeds(runs[metric]) if len(self._scores) > 1 else None,
            by_step={step: _over_seeds(seeds) for step, seeds in by_step.items()},
            learned_by_step=learned_by_step,
            draws={name: Draws.of(dev_set, draws) for name, draws in scores.items()},
        )


def require_tunable(kind: str, base: Checkpoint, settings: Training) -> None:
    """Refuse a task that the model has no head or no LoRA targets for, without loading it."""
    model = outline(base, OBJECTIVES[kind].auto_class)
    if settings.lora:
        lora_targets(model, settings.lora.targets)


def _training_items(objective: Objective) -> list[Item]:
    """With a budget in steps, as many of the first examples as those steps can take."""
    settings = objective.settings
    wanted = settings.steps * settings.batch_size if settings.steps else None
    items = objective.items(objective.train[:wanted])
    if wanted and len(items) < wanted < len(objective.train):  # some examples give no item
        objective.notes.clear()
        items = objective.items(objective.train)
    if not items:
        raise WordprobeError("The task's training set is too small to fit. Give more text.")
    return items[:wanted]


def _over_seeds(seeds: list[Floats]) -> Estimate:
    return Estimate.of(over_runs(np.array(seeds)).clip(0, 100))  # Student's t knows no bounds


def _replicates(ratios: list[tuple[float, float]]) -> Floats:
    numerators, denominators = np.array(ratios, dtype=float).T
    return percent_replicates(numerators, denominators, seed=0)
