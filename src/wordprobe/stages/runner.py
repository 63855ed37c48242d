"""Run one stage, and record what it read and wrote."""

import shutil
import time
from importlib import import_module
from pathlib import Path

from filelock import FileLock

from wordprobe import layout
from wordprobe.analyses.listing import STAGE_KINDS
from wordprobe.context import Context
from wordprobe.errors import WordprobeError
from wordprobe.lineage.cache import dvc_hash, evict_corrupt, hash_with_files
from wordprobe.lineage.code import Hashes, running_code
from wordprobe.lineage.gathering import has_run, not_as_written
from wordprobe.lineage.pipeline import Stage
from wordprobe.lineage.project import Project
from wordprobe.lineage.provenance import LEFT_OUT, Provenance, fingerprint, library_versions
from wordprobe.lineage.settings import public, run_arguments
from wordprobe.lineage.stamps import CODE, SETTINGS, is_stamp, stamp_bytes
from wordprobe.progress import notice
from wordprobe.storage import write_text


def run_stage(stage: Stage, home: Path, scratch: Path | None = None) -> None:
    """Unfinished work is kept in `scratch`; unless given, where the next run will look for it."""
    project = Project.load(home)
    if stage.kind in project.params.skip:
        _leave_out(stage)
    elif stage.computes:
        _compute(project, stage, scratch or home / layout.SCRATCH)
    else:
        import_module(f"wordprobe.stages.{stage.kind}").run(project)


def _leave_out(stage: Stage) -> None:
    """DVC has no conditions, and wants every output. Nothing reads these."""
    notice(f"Left out, as `skip` in params.yaml has {stage.kind}.")
    for path in map(Path, stage.outs):
        write_text(path, LEFT_OUT)


def _compute(project: Project, stage: Stage, scratch: Path) -> None:
    started, made_by, versions = time.monotonic(), running_code(), library_versions()
    stamps = {path: _current_stamp(project, path) for path in filter(is_stamp, stage.deps)}
    inputs = {path: _input_hash(project, path) for path in stage.deps if not is_stamp(path)}
    settings = project.settings(stage)
    run = import_module(STAGE_KINDS[stage.kind].module).run
    for path in map(Path, stage.outs):
        _remove(path)  # as DVC does; a cached output may be a link into its cache
        path.parent.mkdir(parents=True, exist_ok=True)

    unfinished = scratch / "work" / fingerprint(stage.command, settings, inputs, stamps)
    context = Context(project.finder.home, project.params.compute, unfinished, versions)
    with FileLock(unfinished.with_suffix(".lock")):  # parallel experiments may reach one stage
        for leftover in unfinished.rglob(".*"):
            _remove(leftover)  # what a kill left half written
        run(context, *stage.arguments, **run_arguments(stage.origin, project.params))
        _remove(unfinished)

    written = {p: hash_with_files(Path(p)) for p in stage.outs if Path(p) != stage.provenance}
    Provenance(
        command=stage.command,
        params=public(stage.params),
        settings=settings,
        inputs=inputs,
        stamps=stamps,
        outputs={path: md5 for path, (md5, _) in written.items()},
        made_by=made_by,
        versions=versions,
        device=context.device,
        seconds=round(time.monotonic() - started, 1),
    ).save(stage.provenance)
    files = [md5 for _, md5s in written.values() for md5 in md5s]
    evict_corrupt([*files, dvc_hash(stage.provenance)])


def _current_stamp(project: Project, path: str) -> Hashes:
    """The stamp as it is now, which must be what `check` gave DVC at the start of the run."""
    stamp = project.stamp(path)
    if Path(path).exists() and Path(path).read_bytes() != stamp_bytes(stamp):
        subjects = {CODE: "The code", SETTINGS: "params.yaml"}
        what = next((text for kind, text in subjects.items() if is_stamp(path, kind)), "A source")
        raise WordprobeError(
            f"{what} was edited after the stage `check` last ran, such as during this run. "
            "Run `dvc repro` again: the stages that it does not affect are kept."
        )
    return stamp


def _input_hash(project: Project, path: str) -> str:
    if not Path(path).exists():
        raise WordprobeError(f"{path} is missing. Run `dvc repro`.")
    md5 = dvc_hash(Path(path))
    for name, maker in project.computing.items():
        is_recorded = path in maker.outs and has_run(maker)
        if is_recorded and Provenance.load(maker.provenance).outputs.get(path) != md5:
            raise WordprobeError(not_as_written(path, name))
    return md5


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
