"""Bringing a project that an earlier release made up to date."""

from collections.abc import Callable
from pathlib import Path

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.lineage.publication import is_record
from wordprobe.params import load_params, parse_params, read_yaml
from wordprobe.storage import LITTER, write_text
from wordprobe.upgrading.anchors import expand_anchors
from wordprobe.upgrading.edits import parser
from wordprobe.upgrading.keys import add_new_keys
from wordprobe.upgrading.pipeline import upgraded_pipeline

DVC_IGNORE = Path(".dvcignore")


def upgrade() -> list[Path]:
    """Bring the current project's `dvc.yaml` and `params.yaml` up to date.

    Values and comments stay. Returns the files that were changed.
    """
    if is_record():
        raise WordprobeError(
            "This is a published record, which must stay as it is. Copy its params.yaml into a "
            "new project, and upgrade that."
        )
    load_params()
    read_yaml(layout.PIPELINE)  # a fault in either is reported before anything is changed
    upgrades = {layout.PARAMS: _upgraded_params, layout.PIPELINE: upgraded_pipeline}
    if DVC_IGNORE.exists():
        upgrades[DVC_IGNORE] = _ignoring_litter
    return [path for path, change in upgrades.items() if rewrite(path, change)]


def rewrite(path: Path, change: Callable[[str], str]) -> bool:
    """Change a file's text but not its line ends, and say whether anything changed."""
    before = path.read_text("utf-8-sig")
    after = change(before)
    if after != before:
        write_text(path, after.replace("\n", "\r\n") if b"\r\n" in path.read_bytes() else after)
    return after != before


def _ignoring_litter(text: str) -> str:
    lacking = [pattern for pattern in LITTER if pattern not in text.splitlines()]
    return "\n".join([*text.splitlines(), *lacking, ""]) if lacking else text


def _upgraded_params(text: str) -> str:
    params = load_params()
    upgraded = add_new_keys(expand_anchors(text), params)
    if parse_params(parser().load(upgraded)) != params:
        raise WordprobeError(
            "params.yaml could not be upgraded without changing a value, so it is as it was. "
            "Write out its anchors and merges by hand."
        )
    return upgraded
