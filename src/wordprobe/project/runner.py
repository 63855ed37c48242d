"""Run one stage of the project in the working directory.

Hashing a large output takes minutes. After a kill in that time DVC deletes it and runs the stage
again, so the outputs are held, as hard links, until `dvc.lock` names them.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path

from filelock import Timeout

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Origin
from wordprobe.privacy import public
from wordprobe.progress import notice
from wordprobe.project.audit import not_as_written
from wordprobe.project.check import check_stage
from wordprobe.project.dvc import LEFT_OUT, evict_corrupt, locked_hashes, read_lock
from wordprobe.project.ownership import writing
from wordprobe.project.pipeline import Project, Stage, rerun_mark
from wordprobe.project.report import report
from wordprobe.project.tracking import track
from wordprobe.runs.hashes import hash_with_files, output_hash
from wordprobe.runs.kinds import function_of, written_values
from wordprobe.runs.provenance import Provenance
from wordprobe.runs.running import Runner, lock_of
from wordprobe.runs.stamps import CODE, SETTINGS, is_stamp, stamp_bytes
from wordprobe.storage import finish_replacing, remove, write_bytes, write_text

PROVENANCE_HASH = "provenance.md5"


def run_stage(project: Project, stage: Stage) -> None:
    work = project.finder.home / layout.WORK
    release_recorded(work)
    finish_replacing(layout.METRICS)
    if stage.computes:
        _compute(project, stage, work)
    elif stage.kind == "starts":
        _stamp_start(project, *stage.arguments)
    else:
        {"check": check_stage, "report": report, "track": track}[stage.kind](project)


def _stamp_start(project: Project, task: str) -> None:
    """A task depends on this stamp of its model, which DVC cannot look up in params.yaml."""
    parent = project.params.parent(task)
    path = layout.model(parent).as_posix()
    made = Provenance.load(Origin("snapshot", model=parent).provenance)
    write_bytes(stamp := layout.STARTS / f"{task}.json", stamp_bytes({path: made.outputs[path]}))
    evict_corrupt([output_hash(stamp)])


def _compute(project: Project, stage: Stage, work: Path) -> None:
    jobs = project.jobs_of(stage)
    for path in filter(is_stamp, stage.deps if jobs else ()):
        _require_current(project, path)
    own = {path for job in jobs for path in job.outputs}
    paths = list(dict.fromkeys(path for job in jobs for path in job.inputs if path not in own))
    with ThreadPoolExecutor() as threads:  # each takes seconds, and importing takes one core
        makers = threads.map(partial(_maker_of, project), paths)
        if len(jobs) == 1:
            function_of(jobs[0].kind)
        made = dict(zip(paths, makers, strict=True))
    homes = () if _is_forced(stage) else dict.fromkeys([Path.cwd(), project.finder.home])
    finished = [home / layout.FINISHED for home in homes]
    runner = Runner(project, Path(), work, stage.command, stage.name, finished, made)
    outputs = list(map(Path, stage.outs))
    with writing(outputs), _one_connection(project, stage):
        list(runner.run_each(jobs, public(written_values(project.written, stage.watched))))
        for unwritten in (output for output in outputs if not output.exists()):
            write_text(unwritten, LEFT_OUT)  # DVC has no conditions, and wants every output
    if not jobs:
        return notice("Left out, as params.yaml does not ask for this.")
    records = [hash_with_files(path) for path in outputs if path.is_relative_to(layout.PROVENANCE)]
    evict_corrupt([*runner.file_hashes, *(md5 for _, md5s in records for md5 in md5s)])
    for held in runner.used:
        if "DVC_STAGE" in os.environ:  # they may go once dvc.lock names this provenance
            write_text(held / PROVENANCE_HASH, "\n".join(md5 for md5, _ in records))
        else:  # DVC did not start this run, and will not record it
            remove(held)


def _one_connection(project: Project, stage: Stage) -> AbstractContextManager[None]:
    """To Ray, if there is a cluster and the stage makes several passes with one model."""
    if not project.params.compute.ray_address or stage.kind != "measures":
        return nullcontext()
    from wordprobe.models.cluster import staying_connected

    return staying_connected()


def _is_forced(stage: Stage) -> bool:
    """If nothing has changed since dvc.lock recorded the stage, the user wants it computed anew."""
    locked = locked_hashes(read_lock().get(stage.name, {}).get("deps", []))
    by_size = sorted(locked, key=lambda path: not is_stamp(path))  # a stamp is quick to hash
    is_same = (Path(path).exists() and output_hash(Path(path)) == locked[path] for path in by_size)
    return bool(locked) and any(layout.FINISHED.glob("*")) and all(is_same)


def _require_current(project: Project, path: str) -> None:
    """The stamp as it is now must be what `check` gave DVC at the start of the run."""
    stamp = project.stamp(path) | rerun_mark(Path(path))
    if Path(path).exists() and Path(path).read_bytes() != stamp_bytes(stamp):
        subjects = {CODE: "The code", SETTINGS: "params.yaml"}
        subjects[layout.STAGE_STAMPS] = "params.yaml, the code or a measure's file"
        what = next((text for kind, text in subjects.items() if is_stamp(path, kind)), "A source")
        raise WordprobeError(
            f"{what} was edited after the stage `check` last ran, such as during this run. "
            "Run `dvc repro` again: the stages that it does not affect are kept."
        )


def _maker_of(project: Project, path: str) -> Provenance:
    """The provenance of the job that wrote `path`, which must be as it was written."""
    maker = next((job for job in project.jobs.values() if path in job.outputs), None)
    if maker is None or not Path(path).exists() or not maker.origin.provenance.exists():
        raise WordprobeError(f"{path} is missing. Run `dvc repro`.")
    made = Provenance.load(maker.origin.provenance)
    if made.outputs.get(path) != output_hash(Path(path)):
        raise WordprobeError(not_as_written(path, project.stage_of(maker).name))
    return made


def release_recorded(work: Path) -> None:
    locked = layout.LOCK.read_text(encoding="utf-8") if layout.LOCK.exists() else ""
    for file in work.glob(f"*/{PROVENANCE_HASH}"):
        # A parallel experiment may be using the folder, or have just released it.
        with suppress(Timeout, FileNotFoundError), lock_of(file.parent).acquire(timeout=0):
            if all(md5 in locked for md5 in file.read_text(encoding="utf-8").split()):
                remove(file.parent)
