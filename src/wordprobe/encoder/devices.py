"""Choosing the device."""

import torch

from wordprobe.context import Context
from wordprobe.encoder.products import library
from wordprobe.encoder.refusals import summary
from wordprobe.encoder.settings import Precision
from wordprobe.errors import WordprobeError
from wordprobe.progress import notice

BFLOAT16_INSTRUCTIONS = ("avx512_bf16", "amx_bf16", "bf16")  # the last is Arm's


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
    has_bfloat16 = any(map(torch.cpu.get_capabilities().get, BFLOAT16_INSTRUCTIONS))
    if precision == "bfloat16" and device.type == "cpu" and not has_bfloat16:
        raise WordprobeError(
            "`precision: bfloat16` needs a GPU, or a CPU with instructions for it, which this one "
            "lacks. Set it to float32."
        )
    return device


def describe_device(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def record_device(context: Context, device: torch.device) -> None:
    context.device = describe_device(device)
    context.products = f"{library(device)}, without TF32"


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
