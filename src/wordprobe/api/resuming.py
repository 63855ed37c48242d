"""Where a one-off command keeps its passes, so that it can go on after a kill."""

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
    """A folder in `out` for this very model, code and `inputs`. `module` makes the passes.

    They take a few bytes a character and stay, so that scoring them another way is quick.
    """
    checkpoint = encoder.checkpoint
    files = {name: file_hash(path) for name, path in checkpoint.named_files().items()}
    model = [files, checkpoint.loading.model_dump(), encoder.device.type]
    return out / PASSES / digest([model, module_hashes(module), library_versions(), inputs])
