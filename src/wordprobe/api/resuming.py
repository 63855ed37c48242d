"""Where a one-off command keeps its passes, so that it can go on after a kill."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from wordprobe.lineage.code import module_hashes
from wordprobe.lineage.provenance import library_versions
from wordprobe.progress import notice
from wordprobe.storage import digest, remove

if TYPE_CHECKING:
    from wordprobe.models.model import Model

PASSES = ".wordprobe.passes"
UNFINISHED = ".wordprobe.unfinished"


def passes_folder(out: Path, encoder: "Model", module: str, inputs: Sequence[object]) -> Path:
    """A folder in `out` for this very model, code and `inputs`. `module` makes the passes.

    They take a few bytes a character and stay, so that scoring them another way is quick.
    """
    return out / PASSES / _key(encoder, module, inputs)


@contextmanager
def unfinished_folder(
    out: Path, encoder: "Model", module: str, inputs: Sequence[object]
) -> Iterator[Path]:
    """As `passes_folder`, for large files: they go when the work is done, or other work starts.

    The caller must have `out` to itself.
    """
    folder = out / UNFINISHED / _key(encoder, module, inputs)
    for other in set(folder.parent.glob("*/")) - {folder}:
        notice("Starting again: the unfinished work here is of other text, settings or code.")
        remove(other)
    yield folder
    remove(folder.parent)


def _key(encoder: "Model", module: str, inputs: Sequence[object]) -> str:
    from wordprobe.models.products import library

    checkpoint = encoder.checkpoint
    model = [
        checkpoint.hashes,
        checkpoint.loading.model_dump(),
        encoder.device.type,
        library(encoder.device),
    ]
    return digest([model, module_hashes(module), library_versions(), inputs])
