"""What a stage really read and wrote, recorded as it ran, in DVC's own hashes."""

import platform
from importlib import metadata
from typing import Any

from pydantic import Field

from wordprobe.lineage.code import Code, Hashes
from wordprobe.lineage.settings import flatten
from wordprobe.lineage.stamps import CODE, SETTINGS, is_stamp
from wordprobe.storage import Stored, digest

LIBRARIES = {"wordprobe", "torch", "transformers", "tokenizers", "numpy", "scipy", "pyarrow"}
LEFT_OUT = "{}\n"  # what a stage under `skip` writes in place of each output


class Provenance(Stored):
    format: int = 2
    command: str
    params: dict[str, Any]  # as params.yaml has them, and so dvc.lock
    settings: dict[str, Any] = Field(default_factory=dict)  # with the defaults; none in format 1
    inputs: dict[str, str]
    stamps: dict[str, Hashes]
    outputs: dict[str, str]
    made_by: Code | None = None  # unknown in format 1
    versions: dict[str, str]
    device: str
    products: str | None = None  # the library for matrix products; not recorded before 0.3
    seconds: float

    @property
    def fingerprint(self) -> str:
        settings = self.params if self.format == 1 else self.settings
        return fingerprint(self.command, settings, self.inputs, self.stamps)

    @property
    def modules(self) -> Hashes:
        stamps = (stamp for path, stamp in self.stamps.items() if is_stamp(path, CODE))
        return {module: hashed for stamp in stamps for module, hashed in stamp.items()}

    @property
    def sources(self) -> dict[str, Hashes]:
        """The stamps of the files that came from outside the pipeline."""
        return {
            path: stamp
            for path, stamp in self.stamps.items()
            if not is_stamp(path, CODE) and not is_stamp(path, SETTINGS)
        }

    def shown_settings(self) -> dict[str, Any]:
        """By dotted key: all that was written, and each default that is not simply "none"."""
        resolved = flatten(self.settings)
        return {k: v for k, v in resolved.items() if v not in (None, [])} | flatten(self.params)


def fingerprint(
    command: str, settings: dict[str, Any], inputs: dict[str, str], stamps: dict[str, Hashes]
) -> str:
    """A hash of a stage's inputs, settings and code. Where and when it ran are no part of it."""
    return digest([command, settings, inputs, stamps])


def library_versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in sorted(LIBRARIES)}
    return {"python": platform.python_version(), **versions}
