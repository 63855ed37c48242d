"""A second device on a machine that has only a CPU.

Its tensors hold CPU data, but say that they are on `DEVICE`. As with CUDA, mixing them with
tensors on the CPU is an error, and so is reading them as NumPy arrays.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
MAY_MIX = (torch.ops.aten.copy_.default,)


class _There(torch.Tensor):
    def __new__(cls, held):
        made = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        made.held = held
        return made

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        with SecondDevice():
            return function(*arguments, **options or {})


class SecondDevice(TorchDispatchMode):
    products = 0  # of matrices, and other sums of rows, that ran on it

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        tensors = [t for t in tree_leaves((arguments, options)) if isinstance(t, torch.Tensor)]
        is_there = any(isinstance(tensor, _There) for tensor in tensors)
        if is_there and function not in MAY_MIX:
            strays = [t for t in tensors if not isinstance(t, _There) and t.ndim]
            assert not strays, f"{function} got tensors on two devices"
        SecondDevice.products += is_there and any(w in str(function) for w in ("mm", "bag"))
        if options.get("device"):
            is_there, options["device"] = options["device"] == DEVICE, torch.device("cpu")
        arguments, options = tree_map_only(_There, lambda t: t.held, (arguments, options))
        result = function(*arguments, **options)
        return tree_map_only(torch.Tensor, _There, result) if is_there else result
