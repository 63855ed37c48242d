"""What `wordprobe upgrade` would do for the project."""

from collections.abc import Iterator

from wordprobe import layout
from wordprobe.upgrading.anchors import anchor_lines
from wordprobe.upgrading.pipeline import is_outdated


def upgrade_advice() -> Iterator[str]:
    if lines := anchor_lines(layout.PARAMS.read_text("utf-8-sig")):
        yield (
            f"Warning: params.yaml has YAML anchors, aliases or merges, from line {lines[0]} on. "
            "With them `dvc exp run -S` can ignore an override, or change other keys too. "
            "`wordprobe upgrade` writes them out."
        )
    if is_outdated():
        yield (
            "dvc.yaml is from an earlier release. It still runs, without what has been added "
            "since. `wordprobe upgrade` brings it up to date."
        )
