"""Commands that make a project, or run at its root."""

import os
import shutil
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import wordprobe
from wordprobe.api.project import Preset
from wordprobe.cli.options import Json
from wordprobe.cli.show import say, show_lineage, show_table, show_values
from wordprobe.corpora.sources import Library, without_secrets
from wordprobe.errors import WordprobeError
from wordprobe.lineage.pipeline import load_pipeline
from wordprobe.lineage.stamps import PACKAGE
from wordprobe.lineage.store import Store
from wordprobe.lineage.ui import serve_ui
from wordprobe.params import load_params
from wordprobe.stages.check import require_sources
from wordprobe.stages.runner import project_home, run_stage

CELLS_NAMED = 3


def init(
    directory: Annotated[Path, Argument(help="A new folder.")],
    preset: Annotated[Preset, Option(help="The params.yaml to start from.")] = "quick",
) -> None:
    """Make a git and DVC project."""
    wordprobe.init_project(directory, preset=preset)
    say(f"Made {directory}. Go there, look over params.yaml, and run `dvc repro`.")


def preset(
    name: Annotated[
        Preset, Argument(help="quick: minutes. open: hours, on free data. paper: the originals.")
    ],
) -> None:
    """Switch params.yaml to a preset."""
    wordprobe.use_preset(name)
    say(f"params.yaml is now `{name}`. `wordprobe plan` says what `dvc repro` will take.")


def check() -> None:
    """Validate params.yaml, and list the sources that are missing."""
    require_sources(load_params(), Library(project_home()))
    load_pipeline()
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


def lineage(
    cell: Annotated[str, Argument(help="Such as probe/pku/7.")], json: Json = False
) -> None:
    """Show everything that a cell came from."""
    trace = wordprobe.trace_cell(cell)
    if json:
        show_values(trace, as_json=True)
    else:
        show_lineage(trace)


def verify(
    cell: Annotated[str | None, Argument(help="All cells unless given.")] = None,
    recompute: Annotated[bool, Option("--recompute", help="Also make the cell again.")] = False,
    tolerance: Annotated[
        float | None, Option(help="For --recompute, in points; else 0.1, or 1 after fine-tuning.")
    ] = None,
) -> None:
    """Check that the cells still follow from their recorded inputs."""
    found = wordprobe.verify(cell, recompute=recompute, tolerance=tolerance)
    for cause, cells in found.failures.items():
        more = f" and {len(cells) - CELLS_NAMED} more" if len(cells) > CELLS_NAMED else ""
        say(f"FAILED {', '.join(cells[:CELLS_NAMED])}{more}\n  {cause}")
    if not found.ok:
        raise Exit(1)
    if found.tolerance is not None:
        say(f"Recomputed as {found.recomputed}, within {found.tolerance:g} of the stored value.")
    say(f"Cells verified: {found.cells}. Artifacts absent, and so unchecked: {len(found.absent)}.")


def ui(port: Annotated[int, Option(help="The report's links expect 5000.")] = 5000) -> None:
    """Open MLflow's interface on loopback."""
    load_params()
    store = Store(project_home())
    if store.is_server:
        return say(f"The runs are on your server: {without_secrets(store.uri)}")
    say(f"MLflow is starting at http://127.0.0.1:{port}. Ctrl-C stops it.")
    serve_ui(store, port)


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
    load_params()
    for candidate in load_pipeline().values():
        if [candidate.kind, *candidate.arguments] == words:
            return run_stage(candidate, project_home())
    raise WordprobeError(f"dvc.yaml has no stage `{' '.join(words)}`. Run `dvc repro`.")


COMMANDS: list[Callable[..., None]] = [init, preset, check, plan, lineage, verify, ui]
