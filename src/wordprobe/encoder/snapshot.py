"""What a study records about its model."""

from wordprobe.storage import Stored

PAPER_MODEL = "google-bert/bert-base-chinese"
PAPER_REVISION = "8f23c25b06e129b6c986331a13d8d025a92cf0ea"
PAPER_WEIGHTS = "3404a1ffd8da507042e8161013ba2a4fc49858b4e3f8fbf5ce5724f94883aec3"


class Snapshot(Stored):
    name: str
    revision: str | None  # none for a folder
    sha256: dict[str, str]  # those of an adapter's base are under `base/`
    base_name: str | None = None  # of an adapter's base
    base_revision: str | None = None

    @property
    def is_papers(self) -> bool:
        """Told by the weights, so that a copy under another name counts too."""
        is_adapted = "adapter_config.json" in self.sha256
        return PAPER_WEIGHTS in self.sha256.values() and not is_adapted
