"""Where probes are fitted, and where the finished ones are kept. Neither changes what they are."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from wordprobe.context import Context
from wordprobe.errors import WordprobeError
from wordprobe.models.devices import choose_device, record_device
from wordprobe.models.settings import Compute
from wordprobe.progress import notice
from wordprobe.storage import Kept

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Workplace:
    device: torch.device = CPU
    kept: Kept = Kept()
    checkpoint_seconds: int = Compute().checkpoint_seconds

    def __truediv__(self, name: object) -> "Workplace":
        return replace(self, kept=self.kept / name)

    @classmethod
    def of(cls, compute: Compute, folder: Path | None = None) -> "Workplace":
        return cls(fitting_device(compute), Kept(folder), compute.checkpoint_seconds)

    @classmethod
    def of_stage(cls, context: Context) -> "Workplace":
        place = cls.of(context.compute)
        if context.device == "cpu":  # else it names where the model ran
            record_device(context, place.device)
        return replace(place, kept=Kept(context.work_folder()))


def fitting_device(compute: Compute) -> torch.device:
    """A CUDA device if there is one. The solvers need float64, which Apple's MPS lacks."""
    try:
        device = choose_device(compute.device)
    except WordprobeError:  # it may be a cluster's, or the dumps may be from another machine
        notice(f"The probes are fitted on the CPU, as this machine cannot use {compute.device}.")
        return CPU
    return CPU if device.type == "mps" else device
