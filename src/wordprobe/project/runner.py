"""Run one stage of the project in the working directory, and record what it read and wrote.

Hashing a large output takes minutes. After a kill in that time DVC deletes it and runs the stage
again, so the outputs are held, as hard links, until `dvc.lock` names them.
"""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job
from wordprobe.keys import BASE
from wordprobe.libraries import imported_versions
from wordprobe.privacy import public
from wordprobe.progress import notice
from wordprobe.project.audit import has_run, not_as_written
from wordprobe.project.check import check_stage
from wordprobe.project.code import Hashes, running_code
from wordprobe.project.dvc import dvc_hash, evict_corrupt, hash_with_files
from wordprobe.project.kinds import function_of, job_settings, make_job, run_job
from wordprobe.project.ownership import writing
from wordprobe.project.pipeline import Project, Stage, written_values
from wordprobe.project.provenance import LEFT_OUT, Provenance, fingerprint
from wordprobe.project.report import report
from wordprobe.project.stamps import (
    CODE,
    SETTINGS,
    entries_of,
    is_stamp,
    rerun_mark,
    stamp_bytes,
    write_stamps,
)
from wordprobe.project.tracking import track
from wordprobe.storage import Stored, digest, finish_replacing, link_or_copy, remove, write_text

OUTPUTS = "outputs"
RECEIPT = "finished.json"
PROVENANCE_HASH = "provenance.md5"


def run_stage(project: Project, stage: Stage) -> None:
    work = project.finder.home / layout.WORK
    release_recorded(work)
    finish_replacing(layout.METRICS)
    if stage.name in project.computing:
        _compute(project, stage, work)
    elif stage.computes:
        _leave_out(stage)
    else:
        others = {"check": check_stage, "starts": _stamp_starts, "report": report, "track": track}
        others[stage.kind](project)


def _stamp_starts(project: Project) -> None:
    """A task depends on this stamp of its model, which DVC cannot look up in params.yaml."""
    stamps = {}
    for name in (BASE, *project.params.tasks):  # the first keeps the folder from being empty
        parent = project.params.parent(name)
        made, path = Provenance.load(layout.provenance("snapshot", parent)), layout.model(parent)
        stamps[layout.STARTS / f"{name}.json"] = {path.as_posix(): made.outputs[path.as_posix()]}
    write_stamps(layout.STARTS, stamps)


def _leave_out(stage: Stage) -> None:
    """DVC has no conditions, and wants every output. Nothing reads these."""
    notice(f"Left out, as params.yaml does not ask for {stage.kind} here.")
    for path in map(Path, stage.outs):
        remove(path)
        write_text(path, LEFT_OUT)


def _compute(project: Project, stage: Stage, work: Path) -> None:
    started, made_by, origin = time.monotonic(), running_code(), stage.origin
    stamps = {path: _current_stamp(project, path) for path in filter(is_stamp, stage.deps)}
    paths, settings = [path for path in stage.deps if not is_stamp(path)], project.settings(stage)
    with ThreadPoolExecutor() as threads:  # each takes seconds, and importing takes one core
        hashes = threads.map(partial(_input_hash, project), paths)
        function_of(stage.kind)
        inputs = dict(zip(paths, hashes, strict=True))

    unfinished = work / fingerprint(stage.command, settings, inputs, stamps)
    job = make_job(project.params, origin, Path(), unfinished, project.finder)
    outputs = [path for path in map(Path, stage.outs) if path != stage.provenance]
    # Parallel experiments may reach one stage.
    with lock_of(unfinished), writing([*outputs, stage.provenance]):
        if finished := restore(job, outputs):
            notice("This stage had finished, but DVC had not recorded it. Its outputs were kept.")
        else:
            for leftover in unfinished.rglob(".*"):
                remove(leftover)  # what a kill left half written
            run_job(job, job_settings(origin, project.params))
            finished = hold(job, outputs, time.monotonic() - started)
        hashing_from = time.monotonic()
        written = {path.as_posix(): hash_with_files(path) for path in outputs}
        Provenance(
            command=stage.command,
            params=public(written_values(project.written, stage.watched)),
            settings=settings,
            inputs=inputs,
            stamps=stamps,
            entries=entries_of(stage.kind),
            outputs={path: md5 for path, (md5, _) in written.items()},
            made_by=made_by,
            versions=finished.versions,
            imports=finished.imports,
            device=finished.device,
            products=finished.products,
            seconds=round(finished.seconds + time.monotonic() - hashing_from, 1),
        ).save(stage.provenance)
        files = [md5 for _, md5s in written.values() for md5 in md5s]
        evict_corrupt([*files, dvc_hash(stage.provenance)])
        if "DVC_STAGE" in os.environ:
            await_lock(job, stage.provenance)
        else:  # DVC did not start this run, and will not record it
            remove(unfinished)


def _current_stamp(project: Project, path: str) -> Hashes:
    """The stamp as it is now, which must be what `check` gave DVC at the start of the run."""
    stamp = project.stamp(path) | rerun_mark(Path(path))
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


class Finished(Stored):
    device: str
    products: str | None = None
    versions: dict[str, str] = {}
    imports: dict[str, str] = {}
    seconds: float
    state: str


def hold(job: Job, outputs: Sequence[Path], seconds: float) -> Finished:
    """Keep `outputs` in place of the work that made them."""
    held = job.unfinished / OUTPUTS
    for path in outputs:
        link_or_copy(path, held / path)
    finished = Finished(
        device=job.device,
        products=job.products,
        versions=imported_versions(),
        imports=job.imports,
        seconds=seconds,
        state=_state(job),
    )
    finished.save(job.unfinished / RECEIPT)
    for folder in set(job.unfinished.glob("*/")) - {held}:
        remove(folder)
    return finished


def restore(job: Job, outputs: Sequence[Path]) -> Finished | None:
    """Put back the outputs of an earlier run, if they are held and are as it left them."""
    held, receipt = job.unfinished / OUTPUTS, job.unfinished / RECEIPT
    if receipt.exists() and (finished := Finished.load(receipt)).state == _state(job):
        for path in outputs:
            link_or_copy(held / path, path)
        return finished
    receipt.unlink(missing_ok=True)
    remove(held)
    return None


def await_lock(job: Job, provenance: Path) -> None:
    """Let the outputs go once `dvc.lock` names this provenance."""
    write_text(job.unfinished / PROVENANCE_HASH, dvc_hash(provenance))


def release_recorded(work: Path) -> None:
    locked = layout.LOCK.read_text(encoding="utf-8") if layout.LOCK.exists() else ""
    for file in work.glob(f"*/{PROVENANCE_HASH}"):
        # A parallel experiment may be using the folder, or have just released it.
        with suppress(Timeout, FileNotFoundError), lock_of(file.parent).acquire(timeout=0):
            if file.read_text(encoding="utf-8") in locked:
                remove(file.parent)


def lock_of(unfinished: Path) -> FileLock:
    return FileLock(unfinished.with_suffix(".lock"))


def _state(job: Job) -> str:
    """Changes if a held file is edited through its link, or the stage would run otherwise."""
    held = job.unfinished / OUTPUTS
    files = {
        path.relative_to(held).as_posix(): (path.stat().st_size, path.stat().st_mtime_ns)
        for path in held.rglob("*")
        if path.is_file()
    }
    return digest([files, job.compute.device, job.compute.ray_address, job.versions])
