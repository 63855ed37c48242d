"""Choosing the device."""

import torch

from wordprobe.encoder.settings import Precision
from wordprobe.errors import WordprobeError


def choose_device(name: str, precision: Precision = "float32") -> torch.device:
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.mps.is_available()), "cpu": 1}
    device = torch.device(next(filter(present.get, present)) if name == "auto" else name)
    if (device.index or 0) >= present[device.type]:
        raise WordprobeError(f"This machine has no device '{name}'. Set the device to auto.")
    if precision == "bfloat16" and device.type == "cpu":
        raise WordprobeError("`precision: bfloat16` needs a GPU. Set it to float32.")
    return device


def describe_device(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def is_out_of_memory(error: RuntimeError) -> bool:
    # MPS raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
