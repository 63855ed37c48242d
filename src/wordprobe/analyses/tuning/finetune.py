"""Fine-tune the whole encoder on a task, once per seed, and score it on dev."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from wordprobe.analyses.tuning.loop import Trainer
from wordprobe.analyses.tuning.objective import Item, Objective, Scores
from wordprobe.analyses.tuning.results import TaskResult
from wordprobe.analyses.tuning.settings import Training
from wordprobe.arrays import Floats
from wordprobe.corpora.records import Example
from wordprobe.corpora.settings import TASK_KINDS
from wordprobe.encoder.alignment import Aligner
from wordprobe.encoder.checkpoints import Checkpoint
from wordprobe.encoder.devices import is_out_of_memory
from wordprobe.encoder.settings import Compute
from wordprobe.errors import WordprobeError
from wordprobe.intervals import Estimate, percent_replicates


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
        objective = getattr(
            import_module(f"wordprobe.analyses.tuning.{kind}"), TASK_KINDS[kind].objective
        )
        self.objective: Objective = objective(Aligner(base), train, settings)
        self.items = _training_items(self.objective)
        self._notes = {f"train: {note}": n for note, n in self.objective.notes.items() if n}
        self._scores: list[Scores] = []
        self._baseline: Scores = {}
        self._losses: list[list[float]] = []

    def fit(
        self,
        seed: int,
        folder: Path,
        work: Path,
        compute: Compute = Compute(),
    ) -> None:
        """Save a tuned checkpoint in `folder`. `work` keeps what a killed run needs to go on."""
        torch.manual_seed(seed)
        self.objective.notes.clear()
        try:
            model = self.objective.load_model(self._base)
            trainer = Trainer(model, self.objective, compute, self._base.loading.precision)
            self._losses.append(trainer.train(self.items, seed, work / f"{seed}.safetensors"))
            scores, self._baseline = self.objective.evaluate(trainer.predict, self._dev)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            # A smaller batch would be another experiment, so that is the user's to choose.
            raise WordprobeError(
                "Fine-tuning ran out of memory. Lower the task's `training.batch_size` or "
                "`training.max_tokens`, or set `precision: bfloat16`."
            ) from error
        self._scores.append(scores)
        self._notes |= {f"dev: {note}": n for note, n in self.objective.notes.items() if n}
        self._base.save_variant(model.cpu(), folder)

    def result(self) -> TaskResult:
        metric = self.objective.metric
        runs = {name: [_replicates(run[name]) for run in self._scores] for name in self._baseline}
        scores = {name: np.mean(own, axis=0) for name, own in runs.items()}
        baseline = {name: _replicates(ratios) for name, ratios in self._baseline.items()}
        return TaskResult(
            metric=metric,
            baseline=self.objective.baseline,
            scores={name: Estimate.of(own) for name, own in scores.items()},
            baseline_scores={name: Estimate.of(own) for name, own in baseline.items()},
            gain=Estimate.of(scores[metric] - baseline[metric]),
            by_seed=[np.nan_to_num(run[0]) for run in runs[metric]],
            steps=len(self._losses[0]),
            batch_size=self._settings.batch_size,
            losses=self._losses,
            notes=self._notes,
        )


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


def _replicates(ratios: list[tuple[float, float]]) -> Floats:
    numerators, denominators = np.array(ratios, dtype=float).T
    return percent_replicates(numerators, denominators, seed=0)
