"""Writing into a folder that may hold the user's own files."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from wordprobe.errors import WordprobeError
from wordprobe.storage import Stored, file_hash

MANIFEST = ".wordprobe.json"
# The results that the one-off commands store, and that are read back.
SCORES_FILE = "scores.json"
GAPS_FILE = "gaps.json"
ATTENTION_FILE = "attention.json"
CORPUS = "own"  # what `scores.json` calls the user's files


class Manifest(Stored):
    """The files that we wrote. One that was edited since is the user's."""

    sha256: dict[str, str]


@contextmanager
def output_folder(out: Path, names: Sequence[str], replaces: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder, from which `names` move to `out`, in order, if all goes well.

    Earlier files of ours that match a pattern of `replaces` then go, unless they were edited.
    """
    if out.exists() and not out.is_dir():
        raise WordprobeError(f"{out} is a file. Give --out a folder.")
    with FileLock(out / ".wordprobe.lock"):
        ours = _written(out)
        _refuse_foreign(out, names, ours)
        scratch = out / ".wordprobe.partial"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
            _refuse_foreign(out, names, ours)
            for name in reversed(names):  # so that old and new files never stand together
                (out / name).unlink(missing_ok=True)
            for path in (path for pattern in replaces for path in out.glob(pattern)):
                if path.is_file() and file_hash(path) == ours.get(path.name):
                    path.unlink()
            ours |= {name: file_hash(scratch / name) for name in names}
            Manifest(sha256=ours).save(out / MANIFEST)
            for name in names:
                (scratch / name).replace(out / name)
        finally:
            shutil.rmtree(scratch)


def require_as_written(out: Path, *names: str) -> None:
    """Refuse to show numbers from files of `out` that were edited since we wrote them."""
    ours = _written(out)
    for path in (out / name for name in names if name in ours):
        if path.is_file() and file_hash(path) != ours[path.name]:
            raise WordprobeError(
                f"{path} is not as wordprobe wrote it. Restore it, or make it again."
            )


def _written(out: Path) -> dict[str, str]:
    return Manifest.load(out / MANIFEST).sha256 if (out / MANIFEST).exists() else {}


def _refuse_foreign(out: Path, names: Sequence[str], ours: dict[str, str]) -> None:
    for path in (out / name for name in names):
        if path.exists() and (not path.is_file() or file_hash(path) != ours.get(path.name)):
            raise WordprobeError(
                f"{path} is not as wordprobe wrote it. Move it, or choose another --out."
            )
