"""A stage's outputs, held until DVC has recorded them.

Hashing a large output takes minutes. After a kill in that time DVC deletes it and runs the stage
again, which then takes it from here. The files are hard links, so they cost no disk.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from wordprobe import layout
from wordprobe.context import Context
from wordprobe.lineage.cache import dvc_hash
from wordprobe.storage import Stored, digest, link_or_copy, remove, write_text

OUTPUTS = "outputs"
RECEIPT = "finished.json"
PROVENANCE_HASH = "provenance.md5"


class Finished(Stored):
    device: str
    products: str | None = None
    seconds: float
    state: str


def hold(context: Context, outputs: Sequence[Path], seconds: float) -> Finished:
    """Keep `outputs` in place of the work that made them."""
    held = context.unfinished / OUTPUTS
    for path in outputs:
        link_or_copy(path, held / path)
    finished = Finished(
        device=context.device, products=context.products, seconds=seconds, state=_state(context)
    )
    finished.save(context.unfinished / RECEIPT)
    for folder in set(context.unfinished.glob("*/")) - {held}:
        remove(folder)
    return finished


def restore(context: Context, outputs: Sequence[Path]) -> Finished | None:
    """Put back the outputs of an earlier run, if they are held and are as it left them."""
    held, receipt = context.unfinished / OUTPUTS, context.unfinished / RECEIPT
    if receipt.exists() and (finished := Finished.load(receipt)).state == _state(context):
        for path in outputs:
            link_or_copy(held / path, path)
        return finished
    receipt.unlink(missing_ok=True)
    remove(held)
    return None


def await_lock(context: Context, provenance: Path) -> None:
    """Let the outputs go once `dvc.lock` names this provenance."""
    write_text(context.unfinished / PROVENANCE_HASH, dvc_hash(provenance))


def release_recorded(work: Path) -> None:
    locked = layout.LOCK.read_text(encoding="utf-8") if layout.LOCK.exists() else ""
    for file in work.glob(f"*/{PROVENANCE_HASH}"):
        # A parallel experiment may be using the folder, or have just released it.
        with suppress(Timeout, FileNotFoundError), lock_of(file.parent).acquire(timeout=0):
            if file.read_text(encoding="utf-8") in locked:
                remove(file.parent)


def lock_of(unfinished: Path) -> FileLock:
    return FileLock(unfinished.with_suffix(".lock"))


def _state(context: Context) -> str:
    """Changes if a held file is edited through its link, or the stage would run otherwise."""
    held = context.unfinished / OUTPUTS
    files = {
        path.relative_to(held).as_posix(): (path.stat().st_size, path.stat().st_mtime_ns)
        for path in held.rglob("*")
        if path.is_file()
    }
    return digest([files, context.compute.device, context.compute.ray_address, context.versions])
