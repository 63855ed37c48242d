"""Stored files that hold their own checksum, because they hold those of all the others."""

import hashlib
from pathlib import Path

from wordprobe.storage import Stored, write_text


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
