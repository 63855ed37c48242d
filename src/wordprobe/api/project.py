"""Making a project, and switching its preset."""

import shutil
import subprocess
from contextlib import chdir
from pathlib import Path
from typing import Literal

from wordprobe.api.inputs import StrPath
from wordprobe.api.upgrading import rewrite
from wordprobe.errors import WordprobeError
from wordprobe.layout import TEMPLATES
from wordprobe.lineage.lock import start_lock
from wordprobe.lineage.publication import is_record
from wordprobe.progress import notice
from wordprobe.upgrading.pipeline import upgraded_pipeline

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


def init_project(directory: StrPath, *, preset: Preset = "quick") -> Path:
    """Make a git and DVC project that is ready for `dvc repro`."""
    root = Path(directory)
    files = {name: TEMPLATES / source for name, source in PROJECT_FILES.items()}
    files["params.yaml"] = _preset_file(preset)
    for name in (*files, "dvc.lock", ".git"):
        if (root / name).exists():
            raise WordprobeError(f"{root / name} exists already. Choose a new folder.")
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / name)
    with chdir(root):
        start_lock()
    start_repository(root, *files, "dvc.lock")
    return root


def use_preset(preset: Preset) -> None:
    """Replace `params.yaml` in the current project. One that was edited is kept beside it."""
    params, source = Path("params.yaml"), _preset_file(preset)
    if not Path("dvc.yaml").exists() or is_record():
        raise WordprobeError("This is no project's root. Make one with `wordprobe init`.")
    presets = {path.read_bytes() for path in source.parent.iterdir()}
    if params.exists() and params.read_bytes() not in presets:
        backups = (Path(f"params.yaml.{number}.bak") for number in range(1, 10**6))
        backup = params.rename(next(path for path in backups if not path.exists()))
        notice(f"Your edited params.yaml is now {backup}.")
    shutil.copyfile(source, params)
    if rewrite(Path("dvc.yaml"), upgraded_pipeline):
        notice("dvc.yaml was upgraded, since the preset has keys that it did not watch.")
    start_lock()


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


def _preset_file(preset: str) -> Path:
    presets = {path.stem: path for path in (TEMPLATES / "presets").iterdir()}
    if preset not in presets:
        raise WordprobeError(f"'{preset}' is no preset. Choose from {', '.join(sorted(presets))}.")
    return presets[preset]
