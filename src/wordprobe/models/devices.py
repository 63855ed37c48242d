"""Choosing the device, and fixing those of torch's settings that can change a result."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from wordprobe.environment import default_variables
from wordprobe.errors import WordprobeError
from wordprobe.models.refusals import summary
from wordprobe.models.settings import Precision
from wordprobe.progress import notice

WEIGHTS_SHARE = 0.8
BFLOAT16_INSTRUCTIONS = ("avx512_bf16", "amx_bf16", "bf16")  # the last is Arm's
# These lower float32 inside a library, where torch cannot overrule them. Each has a harmless value.
OVERRIDES = {
    "NVIDIA_TF32_OVERRIDE": "0",
    "ONEDNN_DEFAULT_FPMATH_MODE": "strict",
    "DNNL_DEFAULT_FPMATH_MODE": "strict",
}
# cuBLAS repeats itself only with this. It is read at the first product.
REPEATABLE_CUBLAS = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
_lock, _undo, _holders = threading.Lock(), ExitStack(), 0
# Options of `mallopt`, and the values that glibc itself arrives at in a program with large arrays.
TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4
USUAL = {TRIM_THRESHOLD: 2**26, MMAP_THRESHOLD: 2**25, MMAP_MAX: 2**16}
REUSING = {TRIM_THRESHOLD: 2**31 - 1, MMAP_MAX: 0}
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def choose_device(name: str, precision: Precision = "float32") -> torch.device:
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.mps.is_available()), "cpu": 1}
    device = torch.device(next(filter(present.get, present)) if name == "auto" else name)
    if (device.index or 0) >= present[device.type]:
        raise WordprobeError(f"This machine has no device '{name}'. Set the device to auto.")
    if device.type == "cuda" and (fault := _cuda_fault(device)):
        problem = (
            f"This machine's GPU cannot be used ({fault}). Update its driver, or install a build "
            "of torch that suits it."
        )
        if name != "auto":
            raise WordprobeError(f"{problem} Or set the device to cpu.")
        notice(f"{problem} Running on the CPU.")
        device = torch.device("cpu")
    if precision == "bfloat16" and lacks_bfloat16(device):
        raise WordprobeError(
            "The precision bfloat16 needs a GPU, or a CPU with instructions for it, which this one "
            "lacks. Choose float32."
        )
    return device


def lacks_bfloat16(device: torch.device) -> bool:
    has_instructions = any(map(torch.cpu.get_capabilities().get, BFLOAT16_INSTRUCTIONS))
    return device.type == "cpu" and not has_instructions


def room_for_weights() -> dict[int, int]:
    """The bytes that weights may take on each CUDA device. The rest is for the batches."""
    cards = range(torch.cuda.device_count())
    return {n: int(WEIGHTS_SHARE * free_bytes(torch.device("cuda", n))) for n in cards}


def describe_device(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def free_bytes(device: torch.device) -> int:
    """On a CUDA device, with what torch holds unused."""
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def _cuda_fault(device: torch.device) -> str | None:
    """A GPU is counted even if its driver is too old, or torch has no kernels for it."""
    if not torch.cuda.is_available():
        return "torch cannot start CUDA"
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        return summary(error)
    return None


@contextmanager
def exact_float32() -> Iterator[None]:
    """No TF32 or bfloat16 in place of float32, whatever the caller or the environment has set."""
    global _holders
    with _lock:  # the settings are the whole process's, so the last thread out puts them back
        if not _holders:
            _undo.enter_context(_fixed_settings())
            _undo.enter_context(default_variables(REPEATABLE_CUBLAS))
        _holders += 1
    try:
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _undo.close()


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """On CUDA, the backward pass otherwise adds in the order in which its threads finish."""
    if device.type != "cuda":
        yield
        return
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True)
    try:
        yield
    except RuntimeError as error:
        if "deterministic" not in str(error):
            raise
        raise WordprobeError(
            f"This model cannot be tuned on a GPU so that it repeats ({str(error).split(',')[0]}). "
            "Set `compute.device: cpu`."
        ) from error
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)


@contextmanager
def _fixed_settings() -> Iterator[None]:
    for name, harmless in OVERRIDES.items():
        if (os.environ.get(name) or harmless).lower() != harmless:
            raise WordprobeError(f"{name} would make float32 less exact, unrecorded. Unset it.")
    backends: Any = torch.backends
    operations = (
        backends.cuda.matmul,
        backends.mkldnn.matmul,
        backends.cudnn.conv,
        backends.mkldnn.conv,
    )
    before = [operation.fp32_precision for operation in operations]
    # torch keeps this older setting beside those, and refuses to read it if they disagree.
    try:
        overall = torch.get_float32_matmul_precision()
    except RuntimeError:
        overall = "highest"
    had_cudnn_attention, dtype = backends.cuda.cudnn_sdp_enabled(), torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    torch.set_float32_matmul_precision("highest")
    for operation in operations:
        operation.fp32_precision = "ieee"
    backends.cuda.enable_cudnn_sdp(False)  # which would plan anew for each length of sentence
    try:
        yield
    finally:
        torch.set_default_dtype(dtype)
        backends.cuda.enable_cudnn_sdp(had_cudnn_attention)
        torch.set_float32_matmul_precision(overall)
        for operation, precision in zip(operations, before, strict=True):
            operation.fp32_precision = "none"  # so that it follows its backend's, if it did before
            if operation.fp32_precision != precision:
                operation.fp32_precision = precision


def return_freed_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep what is freed. Else the system clears pages anew for each training step's gradients."""
    _set(REUSING)
    try:
        yield
    finally:
        _set(USUAL)
        return_freed_memory()


def _set(options: dict[int, int]) -> None:
    if _glibc:
        for option, value in options.items():
            _glibc.mallopt(option, value)
