"""Where a one-off command keeps its passes, so that it can go on after a kill."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wordprobe.lineage.code import module_hashes
from wordprobe.lineage.provenance import library_versions
from wordprobe.storage import digest, file_hash

if TYPE_CHECKING:
    from wordprobe.encoder.model import Encoder

PASSES = ".wordprobe.passes"


def passes_folder(out: Path, encoder: "Encoder", module: str, inputs: Sequence[object]) -> Path:
    """A folder in `out` for this very model, code and `inputs`. Other passes there are deleted.

    `module` makes the passes. Call this while `out` is locked.
    """
    checkpoint = encoder.checkpoint
    files = {name: file_hash(path) for name, path in checkpoint.named_files().items()}
    model = [files, checkpoint.loading.model_dump(), encoder.device.type]
    folder = out / PASSES / digest([model, module_hashes(module), library_versions(), inputs])
    for other in set(folder.parent.glob("*")) - {folder}:
        shutil.rmtree(other)
    return folder
