"""Stored formats: each carries a version, and appears whole or not at all."""

import csv
import hashlib
import io
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from pydantic import BaseModel, ConfigDict
from rich.filesize import decimal

from wordprobe.errors import WordprobeError
from wordprobe.folders import remove

FORMAT = 1  # of whatever does not give its own

Row = dict[str, str]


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
    def parse(cls, data: bytes, path: Path) -> Self:
        try:
            content = json.loads(data)
            check_format(content["format"], path, cls.model_fields["format"].default)
            return cls.model_validate(content)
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
    """At most four decimals. Adding zero turns -0.0 into 0.0."""
    return "" if value is None else f"{round(value, 4) + 0:.4f}".rstrip("0").rstrip(".")


def as_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def file_hash(path: Path, algorithm: str = "sha256") -> str:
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
