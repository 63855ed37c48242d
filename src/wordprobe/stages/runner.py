"""Run one stage, and record what it read and wrote."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path

from wordprobe import layout
from wordprobe.analyses.listing import STAGE_KINDS
from wordprobe.context import Context
from wordprobe.errors import WordprobeError
from wordprobe.lineage.cache import dvc_hash, evict_corrupt, hash_with_files
from wordprobe.lineage.code import Hashes, running_code
from wordprobe.lineage.gathering import has_run, not_as_written
from wordprobe.lineage.ownership import writing
from wordprobe.lineage.pipeline import Stage
from wordprobe.lineage.project import Project
from wordprobe.lineage.provenance import LEFT_OUT, Provenance, fingerprint, library_versions
from wordprobe.lineage.settings import run_arguments
from wordprobe.lineage.stamps import CODE, SETTINGS, is_stamp, stamp_bytes
from wordprobe.privacy import public
from wordprobe.progress import notice
from wordprobe.stages.finished import await_lock, hold, lock_of, release_recorded, restore
from wordprobe.storage import finish_replacing, remove, write_text


def run_stage(stage: Stage, home: Path, scratch: Path | None = None) -> None:
    """Unfinished work is kept in `scratch`; unless given, where the next run will look for it."""
    project = Project.load(home)
    work = scratch / "work" if scratch else home / layout.WORK
    release_recorded(work)
    finish_replacing(layout.METRICS)
    if stage.kind in project.params.skip:
        _leave_out(stage)
    elif stage.computes:
        _compute(project, stage, work)
    else:
        import_module(f"wordprobe.stages.{stage.kind}").run(project)


def _leave_out(stage: Stage) -> None:
    """DVC has no conditions, and wants every output. Nothing reads these."""
    notice(f"Left out, as `skip` in params.yaml has {stage.kind}.")
    for path in map(Path, stage.outs):
        remove(path)
        write_text(path, LEFT_OUT)


def _compute(project: Project, stage: Stage, work: Path) -> None:
    started, made_by, versions = time.monotonic(), running_code(), library_versions()
    stamps = {path: _current_stamp(project, path) for path in filter(is_stamp, stage.deps)}
    paths, settings = [path for path in stage.deps if not is_stamp(path)], project.settings(stage)
    with ThreadPoolExecutor() as threads:  # each takes seconds, and importing takes one core
        hashes = threads.map(partial(_input_hash, project), paths)
        run = import_module(STAGE_KINDS[stage.kind].module).run
        inputs = dict(zip(paths, hashes, strict=True))

    unfinished = work / fingerprint(stage.command, settings, inputs, stamps)
    context = Context(project.finder.home, project.params.compute, unfinished, versions)
    outputs = [path for path in map(Path, stage.outs) if path != stage.provenance]
    # Parallel experiments may reach one stage.
    with lock_of(unfinished), writing([*outputs, stage.provenance]):
        if finished := restore(context, outputs):
            notice("This stage had finished, but DVC had not recorded it. Its outputs were kept.")
        else:
            for leftover in unfinished.rglob(".*"):
                remove(leftover)  # what a kill left half written
            run(context, *stage.arguments, **run_arguments(stage.origin, project.params))
            finished = hold(context, outputs, time.monotonic() - started)
        hashing_from = time.monotonic()
        written = {path.as_posix(): hash_with_files(path) for path in outputs}
        Provenance(
            command=stage.command,
            params=public(stage.params),
            settings=settings,
            inputs=inputs,
            stamps=stamps,
            outputs={path: md5 for path, (md5, _) in written.items()},
            made_by=made_by,
            versions=versions,
            device=finished.device,
            products=finished.products,
            seconds=round(finished.seconds + time.monotonic() - hashing_from, 1),
        ).save(stage.provenance)
        files = [md5 for _, md5s in written.values() for md5 in md5s]
        evict_corrupt([*files, dvc_hash(stage.provenance)])
        if "DVC_STAGE" in os.environ:
            await_lock(context, stage.provenance)
        else:  # DVC did not start this run, and will not record it
            remove(unfinished)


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
