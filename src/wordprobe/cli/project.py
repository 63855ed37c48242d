"""Commands that make a project, or run at its root."""

import os
import shutil
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wordprobe
from wordprobe.api.project import Preset
from wordprobe.cli import trust
from wordprobe.cli.show import say, show_table
from wordprobe.errors import WordprobeError
from wordprobe.lineage.code import PACKAGE
from wordprobe.lineage.project import Project, project_home
from wordprobe.lineage.store import Store
from wordprobe.lineage.ui import serve_ui
from wordprobe.params import load_params
from wordprobe.stages.check import check_project
from wordprobe.stages.runner import run_stage


def init(
    directory: Annotated[Path, Argument(help="A new folder.")],
    preset: Annotated[Preset, Option(help="The params.yaml to start from.")] = "quick",
) -> None:
    """Make a git and DVC project."""
    wordprobe.init_project(directory, preset=preset)
    say(f"Made {directory}. Go there, look over params.yaml, and run `dvc repro`.")


def preset(
    name: Annotated[
        Preset,
        Argument(
            help="quick: minutes. open: hours, on free data. paper: the originals. "
            "survey: many models."
        ),
    ],
) -> None:
    """Switch params.yaml to a preset."""
    wordprobe.use_preset(name)
    say(f"params.yaml is now `{name}`. `wordprobe plan` says what `dvc repro` will take.")


def upgrade() -> None:
    """Bring an older project's dvc.yaml and params.yaml up to date."""
    changed = " and ".join(map(str, wordprobe.upgrade()))
    if changed:
        say(f"Upgraded {changed}. `git diff` shows how, and `wordprobe plan` what will rerun.")
    else:
        say("The project is up to date.")


def check() -> None:
    """Validate params.yaml, list the sources that are missing, and say if an upgrade would help."""
    check_project(Project.load())
    say("params.yaml is valid.")


def plan() -> None:
    """Estimate the time and disk that each pending stage needs here."""
    pending = wordprobe.plan()
    if pending.empty:
        return say("Nothing is pending.")
    needed, free = int(pending["bytes"].sum()), shutil.disk_usage(".").free
    rows = [*pending.itertuples(index=False), ("all", "", pending["seconds"].sum(), needed)]
    show_table(
        ["stage", "why", "time", "GB"],
        [(name, why, timedelta(seconds=int(time)), size / 1e9) for name, why, time, size in rows],
    )
    say(f"{free / 1e9:,.1f} GB is free" + (", which is too little." if needed > free else "."))


def ui(
    port: Annotated[int, Option(min=1, max=65535, help="The report's links expect 5000.")] = 5000,
) -> None:
    """Open the studies in MLflow's interface, on loopback."""
    store = Store(project_home(), load_params().tracking.experiment)
    if store.is_server:
        return say(f"The studies are on your server: {store.pages()[0]}")
    serve_ui(store, port, say)


def stage(words: list[str]) -> None:
    """Run one stage of dvc.yaml. DVC calls this."""
    own_source = Path("src/wordprobe").resolve()
    if (own_source / "__init__.py").exists() and own_source != PACKAGE.resolve():
        # An experiment's copy of a checkout must run its own code, not the installed original.
        search_path = os.pathsep.join(
            filter(None, [str(own_source.parent), os.getenv("PYTHONPATH")])
        )
        command = [sys.executable, "-m", "wordprobe", "stage", *words]
        os.execve(sys.executable, command, os.environ | {"PYTHONPATH": search_path})
    for candidate in Project.load().pipeline.values():
        if [candidate.kind, *candidate.arguments] == words:
            return run_stage(candidate, project_home())
    raise WordprobeError(
        f"dvc.yaml has no stage `{' '.join(words)}` for the present params.yaml. If that was "
        "edited during this run, run `dvc repro` again."
    )


COMMANDS: list[Callable[..., None]] = [init, preset, upgrade, check, plan, *trust.COMMANDS, ui]
