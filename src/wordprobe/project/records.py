"""A published run: a record that is checked against its own commit, and not against today's."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from wordprobe import layout, migrations
from wordprobe.errors import WordprobeError
from wordprobe.runs import code
from wordprobe.runs.code import EVERYTHING, Code, Reader, code_hashes, git, read_module, source_hash
from wordprobe.runs.provenance import Lineage
from wordprobe.storage import Sealed, file_hash, files_in

MANIFEST = Path("record.json")


class Publication(Sealed):
    made_by: Code
    sha256: dict[str, str]  # of every other file

    @classmethod
    def of(cls, folder: Path, made_by: Code) -> "Publication":
        hashes = {name: file_hash(folder / name) for name in files_in(folder)}
        return cls(made_by=made_by, sha256=hashes)


def is_record(root: Path = Path()) -> bool:
    return (root / MANIFEST).exists()


def edited_files(folder: Path = Path()) -> Iterator[str]:
    """What is wrong with each file of a record that is not as it was published."""
    manifest = folder / MANIFEST
    try:
        publication = Publication.load(manifest)
    except WordprobeError as error:
        yield str(error)
        return
    if not publication.is_sealed_in(manifest):
        yield f"{MANIFEST} was edited"
        return
    for name, sha256 in publication.sha256.items():
        if not (folder / name).is_file():
            yield f"{name} is missing"
        elif file_hash(folder / name) != sha256:
            yield f"{name} was edited"
    for name in ((layout.METRICS / file).as_posix() for file in files_in(folder / layout.METRICS)):
        if name not in publication.sha256 and not Path(name).name.startswith("."):
            yield f"{name} was added"


def modules_unlike_commit(lineage: Lineage, made_by: Code, root: Path = Path()) -> list[str] | None:
    """The modules that ran which the commit does not hold; None if the history is not at hand."""
    for repository in (code.PACKAGE, root) if made_by.commit else ():
        if git(repository, "cat-file", "-e", f"{made_by.commit}^{{commit}}") is not None:
            return _unlike(lineage, partial(_committed, repository, made_by))
    return None


def modules_unlike_today(lineage: Lineage) -> list[str]:
    return _unlike(lineage, read_module)


def _committed(repository: Path, made_by: Code, module: str) -> str | None:
    return git(repository, "cat-file", "blob", f"{made_by.commit}:{made_by.folder}{module}")


def _unlike(lineage: Lineage, read: Reader) -> list[str]:
    read, unlike = cache(read), set[str]()
    recorded = [(stage.modules, stage.entries, stage.format) for stage in lineage.stages.values()]
    for hashes, entries, format in [*recorded, (lineage.code, lineage.entries, lineage.format)]:
        if entries and EVERYTHING not in entries:
            found = code_hashes(entries, read)
        else:
            found = {
                name: migrations.module_hash(read(name) or "", format, source_hash)
                for name in hashes
            }
        unlike.update(name for name in hashes if found.get(name) != hashes[name])
    return sorted(unlike)
