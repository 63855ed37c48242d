"""Who owns a folder that is given as `--out`. It may hold the user's own files too."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from wordprobe.errors import WordprobeError, explaining_memory
from wordprobe.lineage.ownership import require_lasting
from wordprobe.storage import Record, Stored, file_hash, remove

MANIFEST = ".wordprobe.json"
# The results that the one-off commands store, and that are read back.
SCORES_FILE = "scores.json"
GAPS_FILE = "gaps.json"
ATTENTION_FILE = "attention.json"
CORPUS = "own"  # what `scores.json` calls the user's files


class Owner(Record):
    """The model and the corpus go by hashes of their content, so either may be moved."""

    command: str  # with its readout
    model: str = ""
    corpus: str = ""


class Manifest(Stored):
    """The files that we wrote. One that was edited since is the user's."""

    sha256: dict[str, str]
    owner: Owner | None = None  # not recorded before 0.3

    @classmethod
    def of(cls, out: Path) -> "Manifest":
        return cls.load(out / MANIFEST) if (out / MANIFEST).exists() else cls(sha256={})

    def intact(self, out: Path) -> list[str]:
        """Those of our files that are there, and are as we wrote them."""
        return [
            name
            for name, sha256 in self.sha256.items()
            if Path(name).name == name  # a folder from someone else may name any path
            and (out / name).is_file()
            and not (out / name).is_symlink()
            and file_hash(out / name) == sha256
        ]


@contextmanager
def output_folder(
    out: Path,
    names: Sequence[str],
    owner: Owner,
    overwrite: bool,
    *,
    presumed: Owner | None = None,
    adds: bool = False,
) -> Iterator[Path]:
    """Yield a scratch folder, from which `names` move to `out`, in order, if all goes well.

    Our earlier files then go, unless their owner `adds` to them. `presumed` owns a folder that
    does not say whose it is.
    """
    if out.exists() and not out.is_dir():
        raise WordprobeError(f"{out} is a file. Give --out a folder.")
    require_lasting(out)
    with FileLock(out / ".wordprobe.lock"), explaining_memory():
        manifest = Manifest.of(out)
        before = manifest.owner or presumed
        _refuse_foreign(out, names, manifest)
        if before != owner and not overwrite and any((out / n).exists() for n in manifest.sha256):
            raise WordprobeError(
                f"{out} holds {_unlike(before, owner)}. Choose another --out, or give --overwrite "
                "(in Python, overwrite=True) to replace them."
            )
        scratch = out / ".wordprobe.partial"
        remove(scratch)
        scratch.mkdir()
        try:
            yield scratch
            _refuse_foreign(out, names, manifest)
            for name in reversed(manifest.intact(out)):  # old and new never stand together
                if name in names or not (adds and before == owner):
                    remove(out / name)
            # An edited file stays listed, so that it is never read as a result.
            left = {name: sha for name, sha in manifest.sha256.items() if (out / name).exists()}
            written = {name: file_hash(scratch / name) for name in names}
            Manifest(sha256=left | written, owner=owner).save(out / MANIFEST)
            for name in names:
                (scratch / name).replace(out / name)
        finally:
            remove(scratch)


def require_as_written(out: Path, *names: str) -> None:
    """Refuse to show numbers from files of `out` that were edited since we wrote them."""
    ours = Manifest.of(out).sha256
    for path in (out / name for name in names if name in ours):
        if path.is_file() and file_hash(path) != ours[path.name]:
            raise WordprobeError(
                f"{path} is not as wordprobe wrote it. Restore it, or make it again."
            )


def _unlike(before: Owner | None, owner: Owner) -> str:
    if before is None:
        return "results of an earlier release, which did not record whose they are"
    if before.command != owner.command:
        return f"the results of `wordprobe {before.command}`"
    return f"results for another {'model' if before.model != owner.model else 'corpus'}"


def _refuse_foreign(out: Path, names: Sequence[str], manifest: Manifest) -> None:
    ours = manifest.intact(out)
    for path in (out / name for name in names if name not in ours):
        if path.exists() or path.is_symlink():
            raise WordprobeError(
                f"{path} is not as wordprobe wrote it. Move it, or choose another --out."
            )
