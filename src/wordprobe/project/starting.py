"""Making a project, and switching its preset."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import Literal, get_args

from ruamel.yaml import YAML

from wordprobe import layout
from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.layout import TEMPLATES
from wordprobe.progress import notice
from wordprobe.project.dvc import NOT_RUN, read_lock
from wordprobe.project.pipeline import Project
from wordprobe.project.records import is_record
from wordprobe.project.upgrading import USUAL_PARAMS, upgrade, without_anchors
from wordprobe.storage import write_text

Preset = Literal["quick", "open", "paper", "survey", "survey-japanese", "survey-thai"]
PROJECT_FILES = {
    "dvc.yaml": "pipeline.yaml",
    ".dvc/config": "dvc_config",
    ".dvc/.gitignore": "dvc_gitignore",
    ".dvc/layers.json": "dvc_plot.json",
    ".dvcignore": "dvcignore",
    ".gitattributes": "gitattributes",
    ".gitignore": "gitignore",
}


def init_project(directory: str | Path, *, preset: Preset = "quick") -> Path:
    """Make a git and DVC project that is ready for `dvc repro`."""
    root = Path(directory)
    files = {name: TEMPLATES / source for name, source in PROJECT_FILES.items()}
    params = preset_text(preset)
    for name in (*files, "params.yaml", "dvc.lock", ".git"):
        if (root / name).exists():
            raise WordprobeError(f"{root / name} exists already. Choose a new folder.")
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / name)
    write_text(root / layout.PARAMS, params)
    start_lock(root)
    start_repository(root, *files, "params.yaml", "dvc.lock")
    return root


def use_preset(preset: Preset) -> None:
    """Replace `params.yaml` in the current project. One that was edited is kept beside it."""
    params, text = layout.PARAMS, preset_text(preset)
    if not Path("dvc.yaml").exists() or is_record():
        raise WordprobeError("This is no project's root. Make one with `wordprobe init`.")
    presets = (preset_text(name).encode() for name in get_args(Preset))
    if params.exists() and params.read_bytes() not in presets:
        backups = (Path(f"params.yaml.{number}.bak") for number in range(1, 10**6))
        backup = params.rename(next(path for path in backups if not path.exists()))
        notice(f"Your edited params.yaml is now {backup}.")
    write_text(params, text)
    if layout.PIPELINE in upgrade():
        notice("dvc.yaml was upgraded, since the preset needs today's stages.")
    start_lock(Path())


def start_repository(root: Path, *paths: str) -> None:
    """DVC needs a commit. Whoever has told git no name makes it as wordprobe."""

    def git(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True)

    has_name = git("var", "GIT_COMMITTER_IDENT").returncode == 0
    identity = (
        [] if has_name else ["-c", "user.name=wordprobe", "-c", "user.email=wordprobe@localhost"]
    )
    for arguments in (
        ["init"],
        ["add", *(paths or ["."])],
        [*identity, "commit", "-m", "Start the study"],
    ):
        if (done := git(*arguments)).returncode:
            raise WordprobeError(f"git failed in {root}: {done.stderr.strip()}")


def preset_text(preset: str) -> str:
    """A preset's file holds what differs from `quick`, and may use anchors. This is all of it."""
    if preset not in get_args(Preset):
        raise WordprobeError(f"'{preset}' is no preset. Choose from {', '.join(get_args(Preset))}.")
    text = (TEMPLATES / "presets" / f"{preset}.yaml").read_text("utf-8")
    own, usual = _blocks(text), _blocks(USUAL_PARAMS.read_text("utf-8"))
    # A survey's own keys come first, so that a user can replace them in one piece.
    blocks = (own if preset.startswith("survey") else {}) | usual | own
    heading = text[: text.index("\n\n") + 1]
    return without_anchors(heading + "".join(blocks.values()))


def _blocks(text: str) -> dict[str, str]:
    """Each top-level key's text: with the comments above it, and all that is indented below."""
    return {
        m[1]: m[0] for m in re.finditer(r"(?m)(?:^\n)?(?:^#.*\n)*^(\w+):.*\n(?:\n* .*\n)*", text)
    }


def start_lock(root: Path) -> None:
    """Enter every stage as not run yet, unless some stage has run.

    `dvc exp run` first checks out all outputs, and warns of each one that the lock lacks. Of one
    that is merely not in the cache, it says nothing.
    """
    if read_lock(root):
        return
    entries = {
        name: {
            "cmd": NOT_RUN,
            "outs": [{"path": path, "hash": "md5", "md5": "f" * 32} for path in stage.outs],
        }
        for name, stage in Project.load(SourceFinder(root, root)).pipeline.items()
        if stage.kind not in ("report", "track")
    }
    YAML().dump({"schema": "2.0", "stages": entries}, root / layout.LOCK)
