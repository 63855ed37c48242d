"""What a stage is given besides its settings. Its paths are relative to the working directory."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from wordprobe.progress import notice
from wordprobe.storage import digest

if TYPE_CHECKING:
    from wordprobe.models.settings import Compute


@dataclass
class Context:
    home: Path  # the user's project, even from an experiment's copy
    compute: "Compute"
    unfinished: Path  # belongs to these very inputs, settings and code
    versions: dict[str, str]
    device: str = "cpu"  # a stage that runs a model says where
    products: str | None = None  # and how it multiplies matrices
    _work_folder: Path | None = field(default=None, init=False)

    def work_folder(self) -> Path:
        """A folder that survives a kill. Set `device` first.

        Each device and set of library versions has its own, since a provenance names just one.
        """
        if self._work_folder is None:
            folder = self.unfinished / digest(
                [self.device, self.products, self.compute.ray_address, self.versions]
            )
            if not folder.exists() and any(self.unfinished.glob("*/")):
                notice(
                    "Starting again: the unfinished work is from another device or library version."
                )
            folder.mkdir(parents=True, exist_ok=True)
            self._work_folder = folder
        return self._work_folder
