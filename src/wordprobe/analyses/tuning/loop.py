"""The training loop: AdamW, with warm-up and linear decay.

Everything random in a step follows from the seed and the step's number, so a run that goes on
from a checkpoint ends with the same weights as an unbroken one.
"""

import json
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from safetensors import safe_open
from safetensors.torch import save_file

from wordprobe.analyses.tuning.objective import Item, Objective
from wordprobe.analyses.tuning.settings import Training
from wordprobe.encoder.devices import choose_device
from wordprobe.encoder.settings import Compute, Precision
from wordprobe.errors import WordprobeError
from wordprobe.progress import progress_bar
from wordprobe.storage import atomic

SORTED_BATCHES = 50  # this many batches are sorted by length together, to spare padding
MAX_GRADIENT_NORM = 1.0


class Trainer:
    def __init__(
        self, model: Any, objective: Objective, compute: Compute, precision: Precision
    ) -> None:
        self._objective, self._settings, self._compute = objective, objective.settings, compute
        self._device = choose_device(compute.device, precision)
        self._accelerator = Accelerator(device_placement=False, mixed_precision="no")
        self._autocast = torch.autocast(self._device.type, torch.bfloat16, precision == "bfloat16")
        self.model = model.to(self._device)

    def train(self, items: list[Item], seed: int, state_file: Path) -> list[float]:
        """Train in place, going on from `state_file` if it is there. Returns each step's loss."""
        settings = self._settings
        steps = settings.steps or (settings.epochs or 0) * -(-len(items) // settings.batch_size)
        plain = _optimiser(self.model, settings)
        losses = self._restore(plain, state_file) if state_file.exists() else []
        model, optimiser = self._accelerator.prepare(self.model.train(), plain)
        batches = islice(_batches(items, settings.batch_size, seed), len(losses), steps)
        saved_at = time.monotonic()
        with progress_bar("Fine-tuning", steps - len(losses)) as advance:
            for step, chosen in enumerate(batches, len(losses)):
                random = np.random.default_rng([seed, step])
                torch.manual_seed(random.integers(2**62))
                for group in plain.param_groups:
                    group["lr"] = group["peak_lr"] * schedule(step, steps, settings.warmup)
                loss = self._forward(model, self._objective.prepare(chosen, random)).loss
                self._accelerator.backward(loss)
                self._accelerator.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
                optimiser.step()
                optimiser.zero_grad()
                losses.append(loss.item())
                if not np.isfinite(losses[-1]):
                    raise WordprobeError("The loss diverged. Lower the task's `learning_rate`.")
                if time.monotonic() - saved_at >= self._compute.checkpoint_seconds:
                    self._save(plain, losses, state_file)
                    saved_at = time.monotonic()
                advance(1)
        return losses

    @torch.inference_mode()
    def predict(self, items: list[Item]) -> list[Any]:
        self.model.eval()
        order = np.argsort([len(item["input_ids"]) for item in items], kind="stable").tolist()
        found: dict[int, Any] = {}
        size = self._settings.batch_size
        with progress_bar("Dev set", len(items)) as advance:
            for batch in (order[start : start + size] for start in range(0, len(order), size)):
                output = self._forward(self.model, [items[index] for index in batch])
                found |= zip(batch, self._objective.read(output), strict=True)
                advance(len(batch))
        return [found[index] for index in range(len(items))]

    def _forward(self, model: Any, items: list[Item]) -> Any:
        batch = self._objective.collate(items)
        with self._autocast:
            return model(**{key: value.to(self._device) for key, value in batch.items()})

    def _save(self, optimiser: torch.optim.Optimizer, losses: list[float], path: Path) -> None:
        # accelerate's own checkpoints are pickles.
        tensors = {}
        for name, parameter in self.model.named_parameters():
            for part, tensor in {"weight": parameter, **optimiser.state[parameter]}.items():
                tensors[f"{name}/{part}"] = tensor.detach().contiguous()
        with atomic(path) as partial:
            save_file(tensors, partial, {"losses": json.dumps(losses)})

    @torch.no_grad()
    def _restore(self, optimiser: torch.optim.Optimizer, path: Path) -> list[float]:
        parameters = dict(self.model.named_parameters())
        with safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118 (not a dictionary)
                name, part = key.split("/")
                tensor = file.get_tensor(key).to(self._device, copy=True)
                if part == "weight":
                    parameters[name].copy_(tensor)
                else:
                    optimiser.state[parameters[name]][part] = tensor
            return list(json.loads(file.metadata()["losses"]))


def schedule(step: int, steps: int, warmup: float) -> float:
    """The share of the peak learning rate. No step is wasted at zero."""
    rising = round(warmup * steps)
    return (step + 1) / rising if step < rising else (steps - step) / (steps - rising)


def _optimiser(model: Any, settings: Training) -> torch.optim.Optimizer:
    """Biases and normalisation are not decayed, as in BERT."""
    in_encoder = set(model.base_model.parameters())
    rates = {
        True: settings.learning_rate,
        False: settings.head_learning_rate or settings.learning_rate,
    }
    groups = [
        {
            "params": [
                p for p in model.parameters() if (p in in_encoder, p.ndim > 1) == (own, decays)
            ],
            "peak_lr": rate,
            "weight_decay": settings.weight_decay * decays,
        }
        for own, rate in rates.items()
        for decays in (True, False)
    ]
    return torch.optim.AdamW(groups, fused=True)


def _batches(items: list[Item], size: int, seed: int) -> Iterator[list[Item]]:
    for epoch in count():
        random = np.random.default_rng([seed, epoch, 1])
        order = random.permutation(len(items))
        for start in range(0, len(items), size * SORTED_BATCHES):
            group = [items[index] for index in order[start : start + size * SORTED_BATCHES]]
            group.sort(key=lambda item: len(item["input_ids"]))
            for first in random.permutation(np.arange(0, len(group), size)):
                yield group[first : first + size]
