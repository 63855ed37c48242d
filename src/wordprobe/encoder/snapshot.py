"""What a study records about its model."""

from wordprobe.storage import Stored

PAPER_MODEL = "google-bert/bert-base-chinese"
PAPER_REVISION = "8f23c25b06e129b6c986331a13d8d025a92cf0ea"
PAPER_WEIGHTS = "3404a1ffd8da507042e8161013ba2a4fc49858b4e3f8fbf5ce5724f94883aec3"


class Snapshot(Stored):
    name: str
    revision: str | None  # none for a folder
    sha256: dict[str, str]

    @property
    def is_papers(self) -> bool:
        """Told by the weights, so that a copy under another name counts too."""
        return PAPER_WEIGHTS in self.sha256.values()
