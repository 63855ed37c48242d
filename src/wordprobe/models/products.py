"""Matrix products by the faster library of this processor.

torch gives float32 products to MKL, which leaves AVX-512 unused on AMD's processors. oneDNN, which
torch also holds, uses it. The choice is a rule and not a timing, so that a machine repeats itself.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

USUAL_ROWS = 1024  # a hint for the layout of a weight; any number of rows works


@cache
def prefers_onednn() -> bool:
    is_amd = torch.cpu.get_capabilities().get("sse4a", False)  # which no Intel processor has
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_amd and has_avx512 and torch.backends.mkldnn.is_available()


def library(device: torch.device) -> str:
    """What computes the products there, for the provenance."""
    return "oneDNN" if device.type == "cpu" and prefers_onednn() else "torch's default"


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`."""
    if _suits_onednn(inputs, weight, bias):
        # Reshaped out here, since no model may change in place a view that was made in there.
        rows = _OneDnnLinear.apply(inputs.flatten(0, -2), weight, bias)  # type: ignore[no-untyped-call]
        return rows.unflatten(0, inputs.shape[:-1])
    return torch.nn.functional.linear(inputs, weight, bias)


class FixedLinear:
    """A linear map that is not trained. oneDNN does the step after it in the same pass."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._weight, self._bias, self._packed = weight.detach(), bias.detach(), None
        is_bfloat16 = weight.is_cpu and weight.dtype == torch.bfloat16 and _has_onednn_bfloat16()
        if is_bfloat16 or _suits_onednn(weight, weight, bias):
            # A second copy of the weight, laid out for oneDNN's kernels.
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self._weight, USUAL_ROWS)

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._can_fuse(inputs):
            return torch.ops.mkldnn._linear_pointwise(
                inputs, self._packed, self._bias, "none", [], ""
            )
        return linear(inputs, self._weight, self._bias)

    def then_gelu(self, inputs: Tensor) -> Tensor:
        if self._can_fuse(inputs):
            return torch.ops.mkldnn._linear_pointwise(
                inputs, self._packed, self._bias, "gelu", [], "none"
            )
        return torch.nn.functional.gelu(self(inputs))

    def then_add(self, inputs: Tensor, residual: Tensor) -> Tensor:
        if self._can_fuse(inputs):
            return torch.ops.mkldnn._linear_pointwise.binary(
                inputs, residual, self._packed, self._bias, "add"
            )
        return self(inputs).add_(residual)

    def _can_fuse(self, inputs: Tensor) -> bool:
        return self._packed is not None and len(inputs) > 0 and not inputs.requires_grad


def _has_onednn_bfloat16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def fast_linear_maps(device: torch.device) -> AbstractContextManager[Any]:
    """Within it, any model's linear maps go through `linear`. The model itself is not changed."""
    return _Rerouting() if device.type == "cpu" and prefers_onednn() else nullcontext()


def _suits_onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
    """torch itself gives bfloat16 to oneDNN."""
    given = (inputs, weight) if bias is None else (inputs, weight, bias)
    return (
        prefers_onednn()
        and all(
            tensor.is_cpu and tensor.dtype == torch.float32 and tensor.numel() for tensor in given
        )
        and (
            inputs.ndim >= 2
            and weight.ndim == 2
            and (bias is None or bias.shape == weight.shape[:1])
        )
        and not torch.is_autocast_enabled("cpu")
    )


def _onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    # It takes a transposed weight as it is, but any other strides send it to a slow loop.
    weight = weight if weight.T.is_contiguous() else weight.contiguous()
    bias = bias if bias is None else bias.contiguous()
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    """torch has no gradient for the call."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs if weight.requires_grad else None, weight)
        return _onednn(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        by_inputs, by_weight, by_bias = context.needs_input_grad
        return (
            _onednn(gradient, weight.T) if by_inputs else None,
            _onednn(gradient.T, inputs.T) if by_weight else None,
            gradient.sum(0) if by_bias else None,
        )


class _Rerouting(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.nn.functional.linear and not kwargs:
            return linear(*args)
        if function is torch.addmm and not kwargs:  # GPT-2's linear maps
            bias, inputs, weight = args
            if _suits_onednn(inputs, weight.T, bias):
                return linear(inputs, weight.T, bias)
        return function(*args, **(kwargs or {}))
