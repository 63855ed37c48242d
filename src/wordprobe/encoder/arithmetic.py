"""torch's settings that can change a result. They are fixed while we compute, and then put back."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from wordprobe.errors import WordprobeError

# These lower float32 inside a library, where torch cannot overrule them. Each has a harmless value.
OVERRIDES = {
    "NVIDIA_TF32_OVERRIDE": "0",
    "ONEDNN_DEFAULT_FPMATH_MODE": "strict",
    "DNNL_DEFAULT_FPMATH_MODE": "strict",
}
# cuBLAS repeats itself only with this. It is read at the first product.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")

_lock, _undo, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def exact_float32() -> Iterator[None]:
    """No TF32 or bfloat16 in place of float32, whatever the caller or the environment has set."""
    global _holders
    with _lock:  # the settings are the whole process's, so the last thread out puts them back
        if not _holders:
            _undo.enter_context(_fixed_settings())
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
