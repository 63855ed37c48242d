"""The training loop: AdamW, with warm-up and then linear decay or a constant rate.

Everything random in a step follows from the seed and the step's number, so a run that goes on
from a checkpoint ends with the same weights as an unbroken one.
"""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from wordprobe.errors import WordprobeError
from wordprobe.keys import Training
from wordprobe.models.devices import choose_device, reusing_memory
from wordprobe.models.products import fast_linear_maps
from wordprobe.models.settings import Compute, Precision
from wordprobe.progress import progress_bar
from wordprobe.storage import atomic
from wordprobe.tuning.heads import head_parameters
from wordprobe.tuning.objectives import Batch, Item, Objective

SORTED_BATCHES = 50  # this many batches are sorted by length together, to spare padding
MAX_GRADIENT_NORM = 1.0


class Trainer:
    def __init__(
        self, model: Any, objective: Objective, compute: Compute, precision: Precision
    ) -> None:
        self._objective, self._settings, self._compute = objective, objective.settings, compute
        self._device = choose_device(compute.device, precision)
        self._part_size = self._settings.micro_batch_size or self._settings.batch_size
        self._autocast = torch.autocast(self._device.type, torch.bfloat16, precision == "bfloat16")
        self.model = model.to(self._device)

    def train(
        self,
        items: list[Item],
        seed: int,
        state_file: Path,
        after_step: Callable[[int], None] | None = None,
    ) -> list[float]:
        """Train in place, going on from `state_file` if it is there. Returns each step's loss."""
        settings = self._settings
        steps = total_steps(settings, len(items))
        optimiser, shares = make_optimiser(self.model, settings), settings.rate_shares(steps)
        losses = self._restore(optimiser, state_file) if state_file.exists() else []
        batches = islice(shuffled_batches(items, settings.batch_size, seed), len(losses), steps)
        saved_at = time.monotonic()
        with progress_bar("Fine-tuning", steps - len(losses)) as advance, reusing_memory():
            for step, chosen in enumerate(batches, len(losses)):
                self.model.train()  # `after_step` may have scored it
                random = np.random.default_rng([seed, step])
                torch.manual_seed(random.integers(2**62))
                for group in optimiser.param_groups:
                    group["lr"] = group["peak_lr"] * shares[step]
                losses.append(self.backward(self._objective.prepare(chosen, random)))
                self.update(optimiser)
                if not np.isfinite(losses[-1]):
                    raise WordprobeError("The loss diverged. Lower the task's `learning_rate`.")
                if after_step:  # before the state is saved, so that a kill cannot skip it
                    after_step(step + 1)
                if time.monotonic() - saved_at >= self._compute.checkpoint_seconds:
                    self._save(optimiser, losses, state_file)
                    saved_at = time.monotonic()
                advance(1)
        if optimiser.state:  # so that a kill during scoring, or a later seed, repeats no step
            optimiser.state.clear()
            self._save(optimiser, losses, state_file)
        return losses

    def update(self, optimiser: Any) -> None:
        """Take a step along the clipped gradient."""
        if self._device.type == "cpu":  # where torch's own clipping takes a twentieth of a step
            flat = (p.grad.ravel() for p in self.model.parameters() if p.grad is not None)
            norm = torch.stack([gradient @ gradient for gradient in flat]).sum().sqrt()
            optimiser.grad_scale = ((norm + 1e-6) / MAX_GRADIENT_NORM).clamp(min=1)  # a divisor
        else:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), MAX_GRADIENT_NORM)
        optimiser.step()
        optimiser.zero_grad()

    @torch.no_grad()
    def predict(self, items: list[Item]) -> list[Any]:
        self.model.eval()
        order = np.argsort([len(item["input_ids"]) for item in items], kind="stable").tolist()
        found: dict[int, Any] = {}
        size = min(self._part_size, self._settings.batch_size)
        with progress_bar("Dev set", len(items)) as advance:
            for batch in (order[start : start + size] for start in range(0, len(order), size)):
                output = self._forward(self._collate([items[index] for index in batch]))
                found |= zip(batch, self._objective.read(output), strict=True)
                advance(len(batch))
        return [found[index] for index in range(len(items))]

    def backward(self, items: list[Item]) -> float:
        """Leave the gradient of the batch's mean loss in the model, and return that loss."""
        batch = self._collate(items)
        if len(items) <= self._part_size:
            loss = self._forward(batch).loss
            loss.backward()
            return loss.item()
        total = 0.0
        for start in range(0, len(items), self._part_size):
            # Cut after padding, because a QA head's softmax runs over the padding too.
            part = {key: rows[start : start + self._part_size] for key, rows in batch.items()}
            loss = self._objective.partial_loss(self._forward(part), part, batch)
            loss.backward()
            total += loss.item()
        return total

    def _collate(self, items: list[Item]) -> Batch:
        return {key: rows.to(self._device) for key, rows in self._objective.collate(items).items()}

    def _forward(self, batch: Batch) -> Any:
        with self._autocast, fast_linear_maps(self._device):
            return self.model(**batch)

    def _save(self, optimiser: torch.optim.Optimizer, losses: list[float], path: Path) -> None:
        tensors = {}
        for name, parameter in self.model.named_parameters():
            if not parameter.requires_grad:
                continue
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


def total_steps(settings: Training, items: int) -> int:
    return settings.steps or (settings.epochs or 0) * -(-items // settings.batch_size)


def make_optimiser(model: Any, settings: Training) -> torch.optim.Optimizer:
    """AdamW on the weights that are not frozen. As in BERT, only matrices are decayed."""
    in_head = head_parameters(model)
    alike = defaultdict(list)
    for parameter in model.parameters():
        if parameter.requires_grad:
            rate = settings.head_rate if parameter in in_head else settings.learning_rate
            decay = settings.weight_decay if parameter.ndim > 1 else 0.0
            alike[rate, decay].append(parameter)
    groups = [
        {"params": parameters, "peak_lr": rate, "weight_decay": decay}
        for (rate, decay), parameters in alike.items()
    ]
    return torch.optim.AdamW(groups, fused=True)


def shuffled_batches(items: list[Item], size: int, seed: int) -> Iterator[list[Item]]:
    for epoch in count():
        random = np.random.default_rng([seed, epoch, 1])
        order = random.permutation(len(items))
        for start in range(0, len(items), size * SORTED_BATCHES):
            group = [items[index] for index in order[start : start + size * SORTED_BATCHES]]
            group.sort(key=lambda item: len(item["input_ids"]))
            for first in random.permutation(np.arange(0, len(group), size)):
                yield group[first : first + size]
