"""Binary logistic regression on the gaps' standardised inputs, with a C for each input.

The objective is scikit-learn's. That library has one C for all inputs, and is far slower on
vectors as correlated as a model's.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from wordprobe.models.products import linear
from wordprobe.scores.linear import minimise
from wordprobe.storage import Ints

CURVATURE = 0.05  # a rough value of p(1 - p) near the optimum; it affects the speed alone
RIDGE = 1e-5  # keeps the preconditioner invertible; it too affects the speed alone
BLOCK_ROWS = 2048  # that are made float32 at once


@dataclass(frozen=True)
class GapInputs:
    """A gap's columns are the vectors of the characters at its `sides`, and what is `given`.

    Nearly every vector stands beside several gaps, so the table is never written out.
    """

    vectors: Tensor  # [characters, width]
    sides: Tensor  # [gaps, sides]: rows of those
    given: Tensor  # [gaps, any]

    @classmethod
    def of(cls, vectors: Tensor, sides: Ints, given: Tensor) -> "GapInputs":
        """Without the vectors that stand beside none of these gaps."""
        rows = np.unique(sides)
        return cls(vectors[rows], torch.from_numpy(rows.searchsorted(sides)), given)

    @property
    def vector_columns(self) -> int:
        return self.sides.shape[1] * self.vectors.shape[1]

    @property
    def columns(self) -> int:
        return self.vector_columns + self.given.shape[1]

    def to(self, device: torch.device) -> "GapInputs":
        return GapInputs(self.vectors.to(device), self.sides.to(device), self.given.to(device))

    def times(self, weight: Tensor) -> Tensor:
        """[gaps], for a weight of each column."""
        by_side = weight[: self.vector_columns].view(self.sides.shape[1], self.vectors.shape[1])
        products = torch.cat([b.float() @ by_side.T for b in self.vectors.split(BLOCK_ROWS)])
        return products.gather(0, self.sides).sum(1) + self.given @ weight[self.vector_columns :]

    def sums(self, shares: Tensor) -> Tensor:
        """[columns], with a share of each gap. The vectors must be float32."""
        by_character = shares.new_zeros(self.sides.shape[1], len(self.vectors))
        # At most two gaps share a row on one side, so no order of adding can change the sum.
        by_character.scatter_add_(1, self.sides.T, shares.expand(len(by_character), -1))
        return torch.cat([linear(by_character, self.vectors.T).flatten(), shares @ self.given])

    def blocks(self) -> Iterator[Tensor]:
        """The table, some rows at a time."""
        for sides, given in zip(
            self.sides.split(BLOCK_ROWS), self.given.split(BLOCK_ROWS), strict=True
        ):
            yield torch.cat([self.vectors[sides].flatten(1), given], 1)


@dataclass(frozen=True)
class Classifier:
    weight: Tensor  # for inputs as they come
    bias: Tensor

    def logits(self, inputs: GapInputs) -> Tensor:
        return inputs.times(self.weight) + self.bias


class Regression:
    """A training set, made ready for several fits. All of them run on the device of `inputs`."""

    def __init__(self, inputs: GapInputs, targets: Tensor) -> None:
        rows = len(targets)
        # Centred roughly, so that no float32 sum is the small difference of large numbers.
        centre, given_centre = inputs.vectors.mean(0, dtype=torch.float32), inputs.given.mean(0)
        self._centre = torch.cat([centre.repeat(inputs.sides.shape[1]), given_centre]).double()
        inputs = GapInputs(inputs.vectors - centre, inputs.sides, inputs.given - given_centre)
        self._mean = inputs.sums(inputs.given.new_ones(rows)).double() / rows
        scatter = self._mean.new_zeros(inputs.columns, inputs.columns)
        for block in inputs.blocks():
            block -= self._mean.float()
            scatter += linear(block.T, block.T)
        deviation = (scatter.diagonal() / rows).sqrt()
        is_constant = deviation <= 1e-6 * (self._centre + self._mean).abs()  # but for rounding
        self._factor = torch.where(is_constant, 0, 1 / deviation)
        self._correlation = scatter.mul_(self._factor / rows).mul_(self._factor[:, None])
        self._inputs, self._targets = inputs, targets.to(scatter)

    def fit(self, cs: list[float]) -> Classifier:
        """Fit to the first `len(cs)` columns. A C of infinity means no penalty."""
        inputs, rows, columns = self._inputs, len(self._targets), len(cs)
        factor, mean = self._factor[:columns], self._mean[:columns]
        penalty = 1 / (rows * torch.tensor(cs, dtype=torch.float64).to(factor))
        # L-BFGS works on whitened coordinates, where it needs far fewer steps.
        hessian = CURVATURE * self._correlation[:columns, :columns]
        hessian.diagonal().add_(penalty + RIDGE)
        lower = torch.linalg.cholesky(hessian)
        point = factor.new_zeros(columns + 1)

        def parameters() -> tuple[Tensor, Tensor]:
            weight = torch.linalg.solve_triangular(lower.T, point[:-1, None], upper=True)
            return weight[:, 0], point[-1] / CURVATURE**0.5

        def for_all_columns(weight: Tensor) -> Tensor:
            return torch.cat([weight, weight.new_zeros(inputs.columns - columns)]).float()

        def objective() -> Tensor:
            weight, bias = parameters()
            raw = weight * factor
            logits = inputs.times(for_all_columns(raw)).double() + (bias - mean @ raw)
            errors = (logits.sigmoid() - self._targets) / rows
            by_raw = inputs.sums(errors.float())[:columns] - mean * errors.sum()
            by_weight = by_raw * factor + penalty * weight
            whitened = torch.linalg.solve_triangular(lower, by_weight[:, None], upper=False)
            point.grad = torch.cat([whitened[:, 0], errors.sum()[None] / CURVATURE**0.5])
            loss = binary_cross_entropy_with_logits(logits, self._targets)
            return loss + (penalty * weight.square()).sum() / 2

        minimise(point, objective)
        standardised, bias = parameters()
        weight = standardised * factor
        bias = bias - (self._centre[:columns] + mean) @ weight
        return Classifier(for_all_columns(weight), bias.float())
