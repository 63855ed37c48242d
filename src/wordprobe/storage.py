"""Files that carry a format and appear whole or not at all, and folders that are replaced so."""

import csv
import hashlib
import io
import json
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict
from rich.filesize import decimal
from safetensors.numpy import load_file, save_file

from wordprobe.errors import WordprobeError

if TYPE_CHECKING:
    import pandas

Frame: TypeAlias = "pandas.DataFrame"
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
# What file managers leave in any folder that they show. `.dvcignore` has the same patterns.
LITTER = (".DS_Store", "._*", "Thumbs.db", "desktop.ini")
LARGE_FILE_BYTES = 2**26  # which take longer to write than a file's clock takes to tick
FORMAT = 1  # of whatever does not give its own
Row = dict[str, str]
Arrays = dict[str, NDArray[Any]]


def is_litter(path: Path) -> bool:
    return any(map(path.match, LITTER))


def files_in(folder: Path) -> list[str]:
    """The files at any depth, by their paths from `folder`, sorted as DVC sorts them."""
    files = (path for path in folder.rglob("*") if path.is_file() and not is_litter(path))
    return sorted(path.relative_to(folder).as_posix() for path in files)


def lies_in(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def remove(path: Path) -> None:
    """Remove a file, a link or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        for child in path.iterdir():
            remove(child)
        path.rmdir()
        return
    try:
        path.unlink(missing_ok=True)
    except PermissionError:  # Windows removes no read-only file, and DVC makes its outputs so
        path.chmod(path.stat().st_mode | stat.S_IWRITE)
        path.unlink()


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `folder` whole if the block ends well.

    If `folder` is a link, the link stays, and what it points to is replaced.
    """
    folder = folder.resolve()
    new, old = _beside(folder)
    finish_replacing(folder)
    new.mkdir(parents=True)
    try:
        yield new
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        finish_replacing(folder)


def finish_replacing(folder: Path) -> None:
    """Clear up after `replacing`. If it was killed between its two renames, go back."""
    folder = folder.resolve()
    new, old = _beside(folder)
    if old.exists() and new.exists():
        if folder.exists():
            raise WordprobeError(
                f"A run was killed while it replaced {folder}, whose files are in {old}. Keep one "
                "of the two under the first name, and remove the other."
            )
        old.rename(folder)
    remove(new)
    remove(old)


def _beside(folder: Path) -> tuple[Path, Path]:
    return (
        folder.with_name(f".{folder.name}.wordprobe-new"),
        folder.with_name(f".{folder.name}.wordprobe-old"),
    )


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Stored(Record):
    """A record that is kept as a JSON file."""

    format: int = FORMAT

    def save(self, path: Path, indent: int | None = None) -> None:
        with atomic(path) as partial:
            partial.write_bytes(self.as_json(indent).encode())

    def as_json(self, indent: int | None = None) -> str:
        return self.model_dump_json(indent=indent) + "\n"

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise WordprobeError(f"{path} is missing. Check the path, or make it again.")
        return cls.parse(path.read_bytes(), path)

    @classmethod
    def migrated(cls, content: dict[str, Any]) -> dict[str, Any]:
        """What a file holds, in today's format. Most need only their fields' defaults."""
        return content

    @classmethod
    def parse(cls, data: bytes, path: Path) -> Self:
        try:
            content = json.loads(data)
            check_format(content["format"], path, cls.model_fields["format"].default)
            return cls.model_validate(cls.migrated(content))
        except (ValueError, KeyError, TypeError) as error:
            raise WordprobeError(f"{path} is damaged. Restore it, or make it again.") from error


def check_format(version: int, path: Path, newest: int = FORMAT) -> None:
    if version > newest:
        raise WordprobeError(f"{path} has format {version}, which needs a newer wordprobe.")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8, with the line ends as they are given."""
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def link_or_copy(source: Path, target: Path) -> None:
    """Give a file, or a folder's files, a second name. On a disk without links, that is a copy."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        target.mkdir(exist_ok=True)
        for child in source.iterdir():
            link_or_copy(child, target / child.name)
        return
    remove(target)  # if it is a link, writing to it would change the original
    try:
        target.hardlink_to(source.resolve())
    except OSError:
        shutil.copyfile(source, target)


def number_as_text(value: float | None) -> str:
    """Four decimals. More if those are all zero, or end in a 5, which would be rounded again."""
    if value is None:
        return ""
    for decimals in range(4, 10):
        # Adding zero turns -0.0 into 0.0.
        text = f"{round(value, decimals) + 0:.{decimals}f}".rstrip("0").rstrip(".")
        if text != "0" and not text.endswith("5"):
            break
    return text


def frame(rows: Any, **options: Any) -> Frame:
    import pandas  # which is slow to import, and no stage needs

    return pandas.DataFrame(rows, **options)


def as_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def file_hash(path: Path, algorithm: str = "sha256") -> str:
    """That of a large file is remembered until the file is written to."""
    status = path.stat()
    if status.st_size < LARGE_FILE_BYTES:
        return _hash_file.__wrapped__(path, algorithm, ())
    state = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _hash_file(path, algorithm, state)


@lru_cache(maxsize=256)
def _hash_file(path: Path, algorithm: str, _state: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def digest(content: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


def require_space(folder: Path, size: int, remedy: str = "use a larger disk") -> None:
    """Refuse at the start what would fill the disk at the end."""
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    if size > free:
        raise WordprobeError(
            f"This needs {decimal(size)} of disk, and {decimal(free)} is free. "
            f"Make room, or {remedy}."
        )


R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class StepCache:
    """A place for one part, with places for its own parts under it. Without a path it keeps none.

    The path must belong to the very inputs, settings and code, since nothing here checks them.
    """

    path: Path | None = None

    def __truediv__(self, name: object) -> "StepCache":
        return StepCache(self.path / str(name) if self.path else None)

    def load(self) -> Arrays | None:
        file = self._file("safetensors")
        return load_file(file) if file and file.exists() else None

    def save(self, arrays: Arrays) -> None:
        if file := self._file("safetensors"):
            with atomic(file) as partial:
                save_file({name: np.asarray(a, order="C") for name, a in arrays.items()}, partial)

    def arrays(self, compute: Callable[[], Arrays]) -> Arrays:
        """What is kept here, or else what `compute` gives, which is then kept."""
        arrays = self.load()
        if arrays is None:
            arrays = compute()
            self.save(arrays)
        return arrays

    def record(self, kind: type[R], compute: Callable[[], R]) -> R:
        """As `arrays`, for a record."""
        file = self._file("json")
        if file and file.exists():
            return kind.model_validate_json(file.read_bytes())
        record = compute()
        if file:
            write_text(file, record.model_dump_json())
        return record

    def _file(self, extension: str) -> Path | None:
        return self.path.with_name(f"{self.path.name}.{extension}") if self.path else None


class Sealed(Stored):
    seal: str = ""  # the SHA-256 of the file, with this left empty

    def save_sealed(self, path: Path) -> None:
        text = self.model_copy(update={"seal": ""}).as_json(indent=1)
        seal = hashlib.sha256(text.encode()).hexdigest()
        write_text(path, text.replace(_line(""), _line(seal), 1))

    def is_sealed_in(self, path: Path) -> bool:
        """Whether the file that this was loaded from is as it was saved."""
        unsealed = path.read_bytes().replace(_line(self.seal).encode(), _line("").encode(), 1)
        return hashlib.sha256(unsealed).hexdigest() == self.seal


def _line(seal: str) -> str:
    return f'"seal": "{seal}"'
