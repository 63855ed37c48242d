"""Run one stage, and record what it read and wrote."""

import os
import shutil
import time
from importlib import import_module
from pathlib import Path

from filelock import FileLock

from wordprobe import layout
from wordprobe.corpora.sources import Library
from wordprobe.errors import WordprobeError
from wordprobe.lineage.pipeline import Stage
from wordprobe.lineage.provenance import Provenance, dvc_hash, fingerprint, library_versions, public
from wordprobe.lineage.stamps import is_stamp, make_stamp
from wordprobe.params import load_params
from wordprobe.stages.context import Context


def project_home() -> Path:
    """The user's project. A queued experiment runs in a copy, which is then deleted."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def run_stage(stage: Stage, home: Path, scratch: Path | None = None) -> None:
    """Unfinished work is kept in `scratch`; unless given, where the next run will look for it."""
    scratch = scratch or home / layout.SCRATCH
    started = time.monotonic()
    params, library = load_params(), Library(home)
    run = import_module(f"wordprobe.stages.{stage.kind}").run
    for path in map(Path, stage.outs):
        _remove(path)  # as DVC does; a cached output may be a link into its cache
        path.parent.mkdir(parents=True, exist_ok=True)
    if not stage.computes:
        run(Context(params, library, scratch))
        return

    stamps = {path: make_stamp(path, params, library) for path in filter(is_stamp, stage.deps)}
    inputs = {path: _input_hash(path) for path in stage.deps if not is_stamp(path)}
    settings = public(stage.params)
    work = scratch / "work" / fingerprint(stage.command, settings, inputs, stamps)
    context = Context(params, library, work)
    with FileLock(work.with_suffix(".lock")):  # parallel experiments may reach the same stage
        for leftover in work.rglob(".*"):
            _remove(leftover)  # what a kill left half written
        run(context, *stage.arguments)
        _remove(work)
    Provenance(
        command=stage.command,
        params=settings,
        inputs=inputs,
        stamps=stamps,
        outputs={p: dvc_hash(Path(p)) for p in stage.outs if Path(p) != stage.provenance},
        versions=library_versions(),
        device=context.device,
        seconds=round(time.monotonic() - started, 1),
    ).save(stage.provenance)


def _input_hash(path: str) -> str:
    if not Path(path).exists():
        raise WordprobeError(f"{path} is missing. Run `dvc repro`.")
    return dvc_hash(Path(path))


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
