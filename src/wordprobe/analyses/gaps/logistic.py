"""Binary logistic regression on standardised inputs, with a C for each input.

The objective is scikit-learn's. That library has one C for all inputs, and is far slower on
vectors as correlated as a model's.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from wordprobe.analyses.probe.solver import minimise

CURVATURE = 0.05  # a rough value of p(1 - p) near the optimum; it affects the speed alone
RIDGE = 1e-5  # keeps the preconditioner invertible; it too affects the speed alone


@dataclass(frozen=True)
class Classifier:
    weight: Tensor  # for inputs as they come; any further ones are ignored
    bias: Tensor

    def logits(self, inputs: Tensor) -> Tensor:
        return inputs[:, : len(self.weight)] @ self.weight + self.bias


class Regression:
    """A training set, made ready for several fits. It takes over `inputs`, [rows, columns].

    The products over them run on their device, and the rest on the CPU.
    """

    def __init__(self, inputs: Tensor, targets: Tensor) -> None:
        mean = inputs.mean(0)
        inputs -= mean
        self._mean, scatter = mean.cpu(), (inputs.T @ inputs).cpu().double() / len(inputs)
        deviation = scatter.diagonal().sqrt()
        is_constant = deviation <= 1e-6 * (1 + self._mean.abs())
        self._factor = torch.where(is_constant, 0, 1 / deviation)
        self._correlation = scatter * self._factor * self._factor[:, None]
        self._inputs, self._targets = inputs, targets.double()

    def fit(self, cs: list[float]) -> Classifier:
        """Fit to the first `len(cs)` columns. A C of infinity means no penalty."""
        rows, columns = len(self._inputs), len(cs)
        inputs, factor = self._inputs[:, :columns], self._factor[:columns]
        penalty = 1 / (rows * torch.tensor(cs, dtype=torch.float64))
        # L-BFGS works on whitened coordinates, where it needs far fewer steps.
        hessian = CURVATURE * self._correlation[:columns, :columns] + (penalty + RIDGE).diag()
        lower = torch.linalg.cholesky(hessian)
        point = torch.zeros(columns + 1, dtype=torch.float64)

        def parameters() -> tuple[Tensor, Tensor]:
            weight = torch.linalg.solve_triangular(lower.T, point[:-1, None], upper=True)
            return weight[:, 0], point[-1] / CURVATURE**0.5

        def objective() -> Tensor:
            weight, bias = parameters()
            logits = (inputs @ (weight * factor).float().to(inputs.device)).cpu().double() + bias
            errors = (logits.sigmoid() - self._targets) / rows
            by_weight = (
                errors.float().to(inputs.device) @ inputs
            ).cpu() * factor + penalty * weight
            whitened = torch.linalg.solve_triangular(lower, by_weight[:, None], upper=False)
            point.grad = torch.cat([whitened[:, 0], errors.sum()[None] / CURVATURE**0.5])
            loss = binary_cross_entropy_with_logits(logits, self._targets)
            return loss + (penalty * weight.square()).sum() / 2

        minimise(point, objective)
        standardised, bias = parameters()
        weight = standardised * factor
        return Classifier(weight.float(), (bias - self._mean[:columns].double() @ weight).float())
