"""Pretend GPUs. Tensors keep their data on the CPU, and a mark on their storage names a device.

`.device` then answers with that, so every branch for CUDA or MPS runs, with real values. Mixing
devices raises an error, as it does on real ones. Speed, memory and rounding are the CPU's.
"""

import threading
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
MOVES = ("to", "cpu", "cuda", "type_as")
INDEXING = ("__getitem__", "__setitem__", "index_put", "index_put_")
MAY_MIX = {
    *("copy_", "__set__", "_has_compatible_shallow_copy_type", "backward", "_parse_to"),
    *("view_as", "expand_as", "__repr__", "__format__", "is_set_to"),
}


def tensors_in(values):
    return [t for t in tree_leaves(values) if isinstance(t, Tensor) and not t.is_meta]


def place(tensor):
    return CPU if tensor.is_mkldnn else getattr(tensor.untyped_storage(), "place", CPU)


def put(tensor, device):
    if tensor is not None and device != CPU:
        if device.type == "mps" and tensor.dtype == torch.float64:
            raise TypeError("MPS has no float64")
        tensor.untyped_storage().place = device
    return tensor


class Pretending(TorchFunctionMode):
    def __init__(self, kind, fetched):
        super().__init__()
        self.kind, self.fetched = kind, fetched

    def named(self, device):
        """The device that a name, a number or a device without an index stands for."""
        device = (
            torch.device(self.kind, device) if isinstance(device, int) else torch.device(device)
        )
        return torch.device(self.kind, device.index or 0) if device.type == self.kind else device

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            return self.attribute(function, args[0])
        if name == "device":
            is_number = len(args) == 1 and isinstance(args[0], int)
            return self.named(args[0]) if is_number else function(*args, **kwargs)
        if name == "grad":  # each gradient lies with its tensor
            found = zip(function(*args, **kwargs), tensors_in(args[1]), strict=True)
            return tuple(put(gradient, place(tensor)) for gradient, tensor in found)
        if name in MAY_MIX:
            return function(*args, **kwargs)
        if name in MOVES:
            return self.move(name, *args, **kwargs)
        tensors = tensors_in((args, kwargs))
        device = self.common_place(name, args, tensors)
        if device != CPU and name in ("numpy", "__array__"):
            raise TypeError(f"can't convert {device} device type tensor to numpy")
        if kwargs.get("device") is not None:
            device = self.named(kwargs["device"])
            kwargs["device"] = CPU if device.type == self.kind else device
        if device.type == self.kind and kwargs.get("generator") is not None:
            raise RuntimeError(f"{name}: a CPU generator for a tensor on {device}")
        found = function(*args, **kwargs)
        if device.type == self.kind:
            given = {id(tensor.untyped_storage()) for tensor in tensors}
            for tensor in tensors_in(tuple(found) if isinstance(found, tuple) else found):
                if id(tensor.untyped_storage()) not in given:
                    put(tensor, device)
        return found

    def attribute(self, function, tensor):
        name, found = function.__self__.__name__, function(tensor)
        if tensor.is_meta or (device := place(tensor)) == CPU:
            return found
        if name == "grad":
            return put(found, device)
        return {"device": device, "is_cpu": False, f"is_{self.kind}": True}.get(name, found)

    def common_place(self, name, args, tensors):
        if name in INDEXING:  # indices may stay on the host
            indices = tensors_in(args[1])
            tensors = tensors_in([args[0], args[2:] if indices else []])
            tensors += [index for index in indices if place(index) != CPU]
        places = {place(tensor) for tensor in tensors if tensor.ndim or place(tensor) != CPU}
        if len(places) > 1:
            raise RuntimeError(f"{name}: expected all tensors on one device, but found {places}")
        return places.pop() if places else CPU

    def move(self, name, tensor, *args, copy=False, **kwargs):
        dtype = None
        if name in ("cpu", "cuda"):
            device = self.named(args[0] if args and args[0] is not None else name)
        elif args and isinstance(args[0], Tensor):
            device, dtype = args[0].device if args[0].is_meta else place(args[0]), args[0].dtype
        else:
            args = [self.named(a) if type(a) is int else a for a in args]
            if type(kwargs.get("device")) is int:
                kwargs["device"] = self.named(kwargs["device"])
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        if tensor.is_meta or (device is not None and device.type == "meta"):
            return tensor.to(device="meta", dtype=dtype)
        device = place(tensor) if device is None else self.named(device)
        if device == CPU != place(tensor):
            self.fetched.append(tensor.shape)
        moved = tensor.to(dtype=dtype or tensor.dtype, copy=copy or device != place(tensor))
        return put(moved, device)


@contextmanager
def pretend_gpu(kind="cuda", cards=1, free_bytes=10**10):
    """Yield a list, which gets the shape of each tensor that is copied to the host."""
    answers = {"is_available": True}
    if kind == "cuda":
        answers |= {"device_count": cards, "current_device": 0, "get_device_name": "pretend"}
        answers |= {"get_device_capability": (9, 0), "mem_get_info": (free_bytes, 10**11)}
        answers |= {"memory_reserved": 0, "memory_allocated": 0, "is_bf16_supported": True}
        answers |= {"is_current_stream_capturing": False, "empty_cache": None, "synchronize": None}
        answers["get_device_properties"] = mock.Mock(memory_clock_rate=1e6, memory_bus_width=512)
        answers |= {"_exchange_device": 0, "_maybe_exchange_device": 0}
    run, autocast, fetched = threading.Thread.run, torch.autocast.__init__, []

    def in_thread(thread):
        with Pretending(kind, fetched):
            run(thread)

    def on_the_cpu(self, device_type, *arguments, **options):
        autocast(self, "cpu" if device_type == kind else device_type, *arguments, **options)

    with ExitStack() as stack:
        for name, answer in answers.items():
            says = lambda *_, answer=answer, **__: answer  # noqa: E731
            stack.enter_context(mock.patch.object(getattr(torch, kind), name, says))
        stack.enter_context(mock.patch.object(threading.Thread, "run", in_thread))
        stack.enter_context(mock.patch.object(torch.autocast, "__init__", on_the_cpu))
        stack.enter_context(Pretending(kind, fetched))
        yield fetched
