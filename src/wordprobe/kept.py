"""The finished parts of a long computation, kept so that it can go on after a kill."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from wordprobe.storage import Record, atomic, write_text

R = TypeVar("R", bound=Record)
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Kept:
    """A place for one part, with places for its own parts under it. Without a path it keeps none.

    The path must belong to the very inputs, settings and code, since nothing here checks them.
    """

    path: Path | None = None

    def __truediv__(self, name: object) -> "Kept":
        return Kept(self.path / str(name) if self.path else None)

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
