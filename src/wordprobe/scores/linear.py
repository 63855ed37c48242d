"""A linear probe of tags, and its solver: logistic regression on standardised vectors.

The objective is scikit-learn's: C times the summed cross-entropy, plus half the squared norm of
the weights. Vectors are read in blocks on every pass, so memory does not grow with them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from wordprobe.corpora.records import chance
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job
from wordprobe.models.devices import choose_device, exact_float32, free_bytes
from wordprobe.models.products import linear
from wordprobe.models.settings import Compute
from wordprobe.progress import notice
from wordprobe.scores.words import TAGS, Gold
from wordprobe.storage import Ints, StepCache

CPU = torch.device("cpu")
Blocks = Callable[[], Iterable[Tensor]]
BLOCK_ROWS = 512  # small enough to stay in the CPU's cache between the two products
MAX_ITERATIONS = 1000
GRADIENT_TOLERANCE = 1e-5
# A rough value of p(1 - p) near the optimum. It affects the speed alone.
CURVATURE = 0.05


@dataclass(frozen=True)
class FitContext:
    device: torch.device = CPU
    kept: StepCache = StepCache()
    checkpoint_seconds: int = Compute().checkpoint_seconds

    def __truediv__(self, name: object) -> "FitContext":
        return replace(self, kept=self.kept / name)

    @classmethod
    def of(cls, job: Job) -> "FitContext":
        device = fitting_device(job.compute)
        if job.device == "cpu":  # else it names where the model ran
            job.use(device)
        return cls(device, StepCache(job.work), job.compute.checkpoint_seconds)


def fitting_device(compute: Compute) -> torch.device:
    """A CUDA device if there is one. The solvers need float64, which Apple's MPS lacks."""
    try:
        device = choose_device(compute.device)
    except WordprobeError:  # it may be a cluster's, or the dumps may be from another machine
        notice(f"The probes are fitted on the CPU, as this machine cannot use {compute.device}.")
        return CPU
    return CPU if device.type == "mps" else device


@dataclass(frozen=True)
class Linear:
    """`weight` is [width, tags], for vectors as the model gives them."""

    weight: Tensor
    bias: Tensor

    @classmethod
    def unpack(cls, tensor: Tensor) -> "Linear":
        """From one tensor whose last row is the bias."""
        return cls(tensor[:-1], tensor[-1])

    def pack(self) -> Tensor:
        return torch.cat([self.weight, self.bias[None]])

    def to(self, device: torch.device) -> "Linear":
        return Linear(self.weight.to(device), self.bias.to(device))

    @exact_float32()
    def logits(self, vectors: Tensor) -> Tensor:
        """On the CPU. They are computed where the vectors are."""
        there = self.to(vectors.device)
        return there.bias.addmm(vectors.float(), there.weight).cpu()


@exact_float32()
def solve(blocks: Blocks, tags: Tensor, c: float, device: torch.device = CPU) -> Linear:
    """Fit to the first `len(tags)` rows that `blocks()` yields."""
    size = len(tags)
    blocks = _on_device(blocks, size, device)
    mean, covariance = _moments(blocks, size)
    variance = covariance.diagonal()
    scale = torch.where(variance > (1e-6 * mean) ** 2, variance.sqrt(), 1)  # else it is constant
    penalty = 1 / (c * size)
    # L-BFGS works on whitened coordinates, where it needs far fewer steps. The penalty stays on
    # the standardised weights: on the whitened ones it would cost a point of F1 or more.
    values, axes = torch.linalg.eigh(covariance / scale / scale[:, None])
    basis = axes / (CURVATURE * values.clamp(min=0) + penalty).sqrt()
    point = torch.zeros(len(mean) + 1, len(TAGS), dtype=torch.float64, device=device)
    targets = torch.nn.functional.one_hot(tags, len(TAGS)).T.float().contiguous().to(device)

    def probe() -> Linear:
        weight = basis @ point[:-1] / scale[:, None]
        return Linear(weight.float(), (point[-1] / CURVATURE**0.5 - mean @ weight).float())

    def objective() -> Tensor:
        loss, by_weight, by_bias = _cross_entropy(probe(), blocks, targets)
        standardised = basis @ point[:-1]
        by_weight = (by_weight - mean[:, None] * by_bias) / scale[:, None] + penalty * standardised
        point.grad = torch.cat([basis.T @ by_weight, by_bias[None] / CURVATURE**0.5])
        return loss + penalty * standardised.square().sum() / 2

    minimise(point, objective)
    return probe().to(CPU)


def minimise(point: Tensor, objective: Callable[[], Tensor]) -> None:
    """Move `point` to the minimum. `objective` gives the loss there, and sets `point.grad`."""
    optimiser = torch.optim.LBFGS(
        [point],
        max_iter=MAX_ITERATIONS,
        tolerance_grad=GRADIENT_TOLERANCE,
        tolerance_change=1e-9,
        history_size=20,
        line_search_fn="strong_wolfe",
    )
    optimiser.step(objective)
    if optimiser.state[point]["n_iter"] >= MAX_ITERATIONS:
        raise WordprobeError("A probe did not converge. Lower `probe.c`.")


def _on_device(blocks: Blocks, size: int, device: torch.device) -> Blocks:
    """The same rows, which stay on a GPU if they take no more than half of its free memory."""
    if device.type == "cpu":
        return blocks
    if size * next(iter(blocks()))[0].nbytes > free_bytes(device) / 2:
        return lambda: (block.to(device) for block in blocks())
    held = [rows.to(device) for rows in _first_rows(blocks, size)]
    return lambda: held


def _first_rows(blocks: Blocks, size: int) -> Iterator[Tensor]:
    for block in blocks():
        yield block[:size]
        size -= len(block)
        if size <= 0:
            return


def _rows(blocks: Blocks, size: int) -> Iterator[tuple[int, Tensor]]:
    """The first `size` rows in float32 pieces, each with the number of its first row."""
    start = 0
    for block in _first_rows(blocks, size):
        for piece in block.split(BLOCK_ROWS) if block.device.type == "cpu" else [block]:
            yield start, piece.float()
            start += len(piece)


def _moments(blocks: Blocks, size: int) -> tuple[Tensor, Tensor]:
    mean = sum(rows.sum(0, dtype=torch.float64) for _, rows in _rows(blocks, size)) / size
    assert isinstance(mean, Tensor)
    scatter = mean.new_zeros(len(mean), len(mean))
    for _, rows in _rows(blocks, size):
        centred = rows - mean.float()
        scatter += linear(centred.T, centred.T)
    return mean, scatter / size


def _cross_entropy(probe: Linear, blocks: Blocks, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean loss, and its gradients by the weight and by the bias. `targets` is [tags, rows].

    Both products are faster with the tags as rows.
    """
    size = targets.shape[1]
    weight, bias = probe.weight.T.contiguous(), probe.bias[:, None]
    log_p = torch.empty_like(targets)
    by_weight = torch.zeros_like(weight, dtype=torch.float64)
    for start, rows in _rows(blocks, size):
        columns = slice(start, start + len(rows))
        log_p[:, columns] = block = bias.addmm(weight, rows.T).log_softmax(0)
        by_weight += linear(block.exp() - targets[:, columns], rows.T)
    loss = -(log_p * targets).sum(dtype=torch.float64)
    by_bias = (log_p.exp() - targets).sum(1, dtype=torch.float64)
    return loss / size, by_weight.T / size, by_bias / size


def control_tags(gold: Gold, train: Gold, seed: int) -> Ints:
    """One random tag per character type, from the real distribution (Hewitt and Liang 2019)."""
    ends = np.bincount(train.tags, minlength=len(TAGS)).cumsum() / len(train.tags)
    text = "".join(sentence.text for sentence in gold.sentences)
    points = {character: chance("control", seed, character) for character in set(text)}
    return ends.searchsorted([points[character] for character in text], side="right")
