"""Who owns a folder that is given as `--out`. It may hold the user's own files too."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from wordprobe import layout, migrations
from wordprobe.errors import WordprobeError, explaining_memory
from wordprobe.storage import Record, Stored, file_hash, files_in, lies_in, remove

MANIFEST = ".wordprobe.json"


class Owner(Record):
    """The model and the corpus go by hashes of their content, so either may be moved."""

    command: str  # with its readout
    model: str = ""
    corpus: str = ""


class Manifest(Stored):
    """The files that we wrote. One that was edited since is the user's."""

    sha256: dict[str, str]
    owner: Owner | None = None

    @classmethod
    def of(cls, out: Path) -> "Manifest":
        return cls.load(out / MANIFEST) if (out / MANIFEST).exists() else cls(sha256={})

    def intact(self, out: Path) -> list[str]:
        """Those of our files that are there, and are as we wrote them."""
        return [
            name
            for name, sha256 in self.sha256.items()
            if _may_be_ours(out, name) and file_hash(out / name) == sha256
        ]


def _may_be_ours(out: Path, name: str) -> bool:
    """A folder from someone else may name any path."""
    path = out / name
    is_placed = Path(name).name == name or lies_in(path, out.resolve() / layout.RUN)
    return is_placed and lies_in(path, out) and path.is_file() and not path.is_symlink()


@contextmanager
def output_folder(
    out: Path,
    names: Sequence[str],
    owner: Owner,
    overwrite: bool,
    *,
    is_same_corpus: Callable[[str], bool] = lambda _: False,
    adds: bool = False,
) -> Iterator[Path]:
    """Yield a scratch folder, whose files move to `out` if all goes well.

    `names` are those that are known beforehand. Our earlier files then go, unless their owner
    `adds` to them. `is_same_corpus` judges a corpus's hash that is not `owner`'s.
    """
    if out.exists() and not out.is_dir():
        raise WordprobeError(f"{out} is a file. Give --out a folder.")
    with FileLock(out / ".wordprobe.lock"), explaining_memory():
        manifest = Manifest.of(out)
        _refuse_foreign(out, names, manifest)
        before = manifest.owner or _presumed_owner(out, owner.command, manifest)
        if before and before.corpus != owner.corpus and is_same_corpus(before.corpus):
            before = before.model_copy(update={"corpus": owner.corpus})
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
            _move_in(scratch, out, manifest, owner, keeps_others=adds and before == owner)
        finally:
            remove(scratch)


def _move_in(
    scratch: Path, out: Path, manifest: Manifest, owner: Owner, keeps_others: bool
) -> None:
    # What marks a whole run or whole probes comes last, and goes first.
    marks = (layout.LINEAGE.name, layout.CARD_FILE)
    names = sorted(files_in(scratch), key=lambda name: Path(name).name in marks)
    _refuse_foreign(out, names, manifest)
    for name in reversed(manifest.intact(out)):  # old and new never stand together
        if name in names or not keeps_others:
            remove(out / name)
    for folder in sorted([*(out / layout.RUN).rglob("*/"), out / layout.RUN], reverse=True):
        with suppress(OSError):  # unless it is empty
            folder.rmdir()
    # An edited file stays listed, so that it is never read as a result.
    left = {name: sha for name, sha in manifest.sha256.items() if (out / name).exists()}
    written = {name: file_hash(scratch / name) for name in names}
    Manifest(sha256=left | written, owner=owner).save(out / MANIFEST)
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).replace(out / name)


def edited_exports(out: Path) -> list[str]:
    """The files at the top of `out` that were edited since we wrote them."""
    return [name for name in Manifest.of(out).sha256 if "/" not in name and _is_edited(out, name)]


def require_as_written(out: Path, *names: str) -> None:
    """Refuse to show numbers from files of `out` that were edited since we wrote them."""
    for name in names:
        if _is_edited(out, name):
            raise WordprobeError(
                f"{out / name} is not as wordprobe wrote it. Restore it, or make it again."
            )


def _is_edited(out: Path, name: str) -> bool:
    written = Manifest.of(out).sha256.get(name)
    return bool(written) and (out / name).is_file() and file_hash(out / name) != written


def _presumed_owner(out: Path, command: str, manifest: Manifest) -> Owner | None:
    found = migrations.earlier_owner(out, command, manifest.intact(out), manifest.sha256)
    return Owner(**found) if found else None


def _unlike(before: Owner | None, owner: Owner) -> str:
    if before is None:
        return "results of an earlier release, which did not record whose they are"
    if before.command != owner.command:
        return f"the results of `wordprobe {before.command}`"
    return f"results for another {'model' if before.model != owner.model else 'corpus'}"


def _refuse_foreign(out: Path, names: Sequence[str], manifest: Manifest) -> None:
    ours = manifest.intact(out)
    in_run = (name for name in manifest.sha256 if Path(name).is_relative_to(layout.RUN))
    for path in (out / name for name in (*names, *in_run) if name not in ours):
        if path.exists() or path.is_symlink():
            raise WordprobeError(
                f"{path} is not as wordprobe wrote it. Move it, or choose another --out."
            )
