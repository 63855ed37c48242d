"""Collecting the provenance of every stage, provided that together they tell one story."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.lineage.cache import dvc_hash
from wordprobe.lineage.lock import conflicting_files, conflicting_params, locked_hashes, read_lock
from wordprobe.lineage.pipeline import Stage
from wordprobe.lineage.project import Project
from wordprobe.lineage.provenance import LEFT_OUT, Provenance
from wordprobe.lineage.settings import changed_keys
from wordprobe.lineage.stamps import settings_stamp_path

EDITED_OR_FORCED = "params.yaml was edited while it ran, or `dvc commit -f` forced its outputs in"


def gather(project: Project) -> dict[str, Provenance]:
    lock, made = read_lock(), dict[str, str]()
    stages = {}
    for name, stage in project.computing.items():
        if not has_run(stage):
            raise WordprobeError(f"{name} has not run. Run `dvc repro`.")
        for problem in _overwritten(stage, lock.get(name, {})):
            raise WordprobeError(problem)
        stages[name] = recorded = Provenance.load(stage.provenance)
        for problem in _disagreements(project, stage, recorded, lock.get(name), made):
            raise WordprobeError(problem)
        made |= recorded.outputs
    return stages


def has_run(stage: Stage) -> bool:
    return stage.provenance.exists() and stage.provenance.read_bytes() != LEFT_OUT.encode()


def remake(name: str) -> str:
    return (
        "Move any work of yours out of the stage's outputs, which this deletes. Then run "
        f"`dvc repro --force --single-item {name}`, and then `dvc repro`."
    )


def not_ours(path: Path, name: str) -> str:
    return (
        f"{path} holds something that the stage {name} did not write, and would delete. Move it "
        "elsewhere, or delete it yourself."
    )


def not_as_written(path: str, name: str) -> str:
    return f"{path} is not what {name} wrote: it was overwritten, or is corrupt. {remake(name)}"


def changed_settings(project: Project, stage: Stage, recorded: Provenance) -> list[str]:
    if recorded.format == 1:
        return changed_keys(recorded.params, stage.params)
    return changed_keys(recorded.settings, project.settings(stage))


def _overwritten(stage: Stage, entry: dict[str, Any]) -> Iterator[str]:
    """DVC does not see a file that was overwritten in place, since its cached copy changed too."""
    path = stage.provenance.as_posix()
    locked = locked_hashes(entry.get("outs", [])).get(path)
    if locked not in (None, dvc_hash(stage.provenance)):
        yield not_as_written(path, stage.name)


def _disagreements(
    project: Project,
    stage: Stage,
    recorded: Provenance,
    entry: dict[str, Any] | None,
    made: dict[str, str],
) -> Iterator[str]:
    name = stage.name
    other = f"The outputs of {name} were not made with the present"
    for path in conflicting_files(recorded, entry) if entry else ():
        yield f"{other} {path}, as happens after `dvc commit -f`. {remake(name)}"
    locked_otherwise = conflicting_params(recorded, entry) if entry else []
    if settings_stamp_path(stage) in stage.deps or not locked_otherwise:  # DVC will notice
        for key in changed_settings(project, stage, recorded):
            yield f"{other} {key}: params.yaml was edited since the stage began. Run `dvc repro`."
    for key in locked_otherwise:
        yield f"{other} {key}: {EDITED_OR_FORCED}. {remake(name)}"
    for path, md5 in recorded.inputs.items():
        if made.get(path) != md5:
            yield f"{other} {path}. {remake(name)}"
    for path, md5 in recorded.outputs.items():
        is_read_by_the_report = layout.is_result_or_prepared(path)
        if is_read_by_the_report and (not Path(path).exists() or dvc_hash(Path(path)) != md5):
            yield not_as_written(path, name)
