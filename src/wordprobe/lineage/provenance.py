"""What a stage really read and wrote, recorded as it ran, in DVC's own hashes."""

import hashlib
import json
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

from wordprobe.corpora.sources import without_secrets
from wordprobe.lineage.stamps import Stamp
from wordprobe.storage import Stored, digest, file_hash

LIBRARIES = {"wordprobe", "torch", "transformers", "tokenizers", "numpy", "scikit-learn", "pyarrow"}


class Provenance(Stored):
    command: str
    params: dict[str, Any]
    inputs: dict[str, str]
    stamps: dict[str, Stamp]
    outputs: dict[str, str]
    versions: dict[str, str]
    device: str
    seconds: float

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.command, self.params, self.inputs, self.stamps)


def fingerprint(
    command: str, params: dict[str, Any], inputs: dict[str, str], stamps: dict[str, Stamp]
) -> str:
    """A hash of a stage's inputs, parameters and code. Where and when it ran are no part of it."""
    return digest([command, params, inputs, stamps])


def dvc_hash(path: Path) -> str:
    """The MD5 that DVC gives a file, or a folder: the MD5 of the list of its files."""
    if path.is_file():
        return file_hash(path, "md5")
    names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
    listing = [{"md5": file_hash(path / name, "md5"), "relpath": name} for name in names]
    return hashlib.md5(json.dumps(listing).encode()).hexdigest() + ".dir"


def library_versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in sorted(LIBRARIES)}
    return {"python": platform.python_version(), **versions}


def public(value: Any) -> Any:
    """Parameters as they may be recorded: with no secret in any URL."""
    if isinstance(value, dict):
        return {key: public(item) for key, item in value.items()}
    if isinstance(value, list):
        return [public(item) for item in value]
    return without_secrets(value) if isinstance(value, str) else value


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, dict) and key != "revisions"  # whose keys are model names
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def changed_keys(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return sorted(key for key in before.keys() | after.keys() if before.get(key) != after.get(key))
