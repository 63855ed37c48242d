"""Does what was recorded still hold for the project as it is now?"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from wordprobe import layout, migrations
from wordprobe.errors import WordprobeError
from wordprobe.libraries import installed_version
from wordprobe.migrations import current_output
from wordprobe.own_reads import changed_outside
from wordprobe.project.dvc import LEFT_OUT, cached_listing, locked_hashes, read_lock
from wordprobe.project.pipeline import COMMAND, OUTDATED, Project, Stage, as_written, rerun_mark
from wordprobe.runs.code import Hashes, code_hashes
from wordprobe.runs.hashes import output_hash
from wordprobe.runs.kinds import (
    changed_keys,
    changed_selection,
    flatten,
    is_default,
    recorded_value,
    written_values,
)
from wordprobe.runs.plan import Plan, PlannedJob
from wordprobe.runs.provenance import Lineage, Provenance
from wordprobe.runs.stamps import cell_entries, entries_of, is_stamp, stamp_bytes, stamped_model
from wordprobe.storage import files_in

MODULES_NAMED = 3
EDITED_OR_FORCED = "params.yaml was edited while it ran, or `dvc commit -f` forced its outputs in"


class Staleness(Enum):
    CODE = auto()  # stale: today's code might give another number
    INPUT = auto()  # stale: the number answers another question than the project now asks
    DAMAGE = auto()


class Problem(NamedTuple):
    kind: Staleness
    cause: str


class Audit:
    """Each check yields problems. What is merely not here is collected in `absent`."""

    def __init__(self, project: Plan) -> None:
        self._is_outdated = isinstance(project, Project) and project.is_outdated
        self._project, self._root, self._lock = project, project.root, read_lock(project.root)
        self.absent: set[str] = set()

    def changed_inputs(self, name: str, recorded: Provenance) -> Iterator[Problem]:
        stage = self._project.job_of(recorded.origins[0])
        if stage is None:
            yield Problem(Staleness.INPUT, "the stage is no longer in the pipeline")
            return
        modules = changed_keys(recorded.modules, code_hashes(entries_of(stage.kind)))
        yield from self._changed_settings(stage, recorded, bool(modules))
        yield from self._changed_sources(recorded)
        yield from _changed_modules(modules)
        if {*stage.inputs, *stage.stamps} != recorded.inputs.keys() | recorded.stamps.keys():
            yield Problem(Staleness.CODE, "its dependencies have changed")

    def changed_outputs(self, name: str, recorded: Provenance) -> Iterator[Problem]:
        present, name = self._present_provenance(recorded), recorded.stage or name
        remedy = remake(name) if isinstance(self._project, Project) else "Run its command again."
        conflicts = self._lock_problems(name, recorded)
        if conflicts and present and not self._lock_problems(name, present):
            yield Problem(Staleness.INPUT, "it has run again since the report. Run `dvc repro`.")
            return
        yield from conflicts
        for path, md5 in recorded.outputs.items():
            here = self._root / (path if self._is_outdated else current_output(path))
            found = output_hash(here) if here.exists() else None
            if found is None:
                self.absent.add(path)
            elif found != md5 and present and found == present.outputs.get(path):
                cause = f"{path} is from another run, as after `git checkout`. Run `dvc checkout`."
                yield Problem(Staleness.INPUT, cause)
            elif found != md5 and (added := _added_to(self._root, Path(path), md5)):
                yield Problem(Staleness.DAMAGE, not_ours(added, name))
            elif found != md5:
                yield Problem(Staleness.DAMAGE, f"{path} is edited or corrupt. {remedy}")

    def changed_report(self, lineage: Lineage) -> Iterator[Problem]:
        if self._is_outdated:
            yield Problem(Staleness.CODE, OUTDATED)
        changed = list(changed_selection(lineage.selection, self._project.params))
        for key in changed:
            yield Problem(Staleness.INPUT, f"the parameter {key} has changed")
        ran = {origin for job in lineage.stages.values() for origin in job.origins}
        for job in () if changed else self._project.jobs.values():
            if job.origin not in ran:
                yield Problem(Staleness.CODE, f"the stage {job.name} has not run")
        yield from _changed_modules(changed_keys(lineage.code, code_hashes(cell_entries())))

    def has_other_parameters(self, lineage: Lineage) -> bool:
        """Whether params.yaml was changed since this report, whatever the code and the sources."""
        jobs = ((self._project.job_of(made.origins[0]), made) for made in lineage.stages.values())
        problems = (p for job, made in jobs if job for p in self._changed_settings(job, made, True))
        is_selected_otherwise = any(changed_selection(lineage.selection, self._project.params))
        return is_selected_otherwise or any(p.kind is Staleness.INPUT for p in problems)

    def pending(self, project: Project) -> dict[str, str]:
        """The jobs that `dvc repro` would have to look at, each with a reason."""
        reasons, stale, made = {}, set[str](), dict[str, str]()
        for name, job in project.jobs.items():
            causes = ["not run yet"]
            if has_run(job) and all(Path(path).exists() for path in job.outputs):
                recorded = Provenance.load(job.origin.provenance)
                made |= recorded.outputs
                causes = [problem.cause for problem in self.changed_inputs(name, recorded)]
                written = self._written(project.stage_of(job).watched)
                rewritten = changed_keys(recorded.params, written)
                causes += [f"the parameter {key} is written otherwise" for key in rewritten]
                inputs = recorded.inputs.items()
                if any(path in stale or made.get(path) != md5 for path, md5 in inputs):
                    causes.append("an input may change")
            if causes:
                reasons[name] = causes[0]
                stale.update(job.outputs)
        return reasons

    def _changed_settings(
        self, stage: PlannedJob, recorded: Provenance, is_new_code: bool
    ) -> Iterator[Problem]:
        """A value that changed while params.yaml did not is a default, and so part of the code."""
        params, known = self._project.params, recorded.settings
        rewritten = changed_keys(recorded.params, self._written(recorded.params))
        if not recorded.knows_defaults:
            changed = rewritten
        else:
            now = dict.fromkeys(known)
            for key in known:
                with suppress(KeyError):
                    now[key] = recorded_value(params, key)
            changed = changed_keys(known, now)
            # A task that starts from another model is read by that model's keys.
            changed += [] if is_new_code else sorted(self._project.settings(stage).keys() - known)
        for key in changed:
            if key not in flatten(known) and is_default(params, key):  # newer than the run
                continue
            is_watched = any(f"{key}.".startswith(f"{watched}.") for watched in recorded.params)
            is_unwritten = is_default(params, key) and not self._written([key])
            if is_unwritten and not rewritten and (is_watched or is_new_code):
                yield Problem(Staleness.CODE, f"the default of {key} has changed")
            else:
                yield Problem(Staleness.INPUT, f"the parameter {key} has changed")

    def _written(self, keys: Iterable[str]) -> dict[str, Any]:
        return written_values(self._project.written, keys)

    def _changed_sources(self, recorded: Provenance) -> Iterator[Problem]:
        for path, before in recorded.sources.items():
            now = self._project.stamp(path)
            for file in changed_keys(before, now):
                is_lost_from_a_model = now and stamped_model(path)
                if file in now or is_lost_from_a_model:
                    model = stamped_model(path)
                    name = as_written(file, self._root)
                    owner = f" of {model}" if model in self._project.params.further_models else ""
                    yield Problem(Staleness.INPUT, f"the input {name}{owner} has changed")
                else:
                    self.absent.add(as_written(file, self._root))
        for name, state in changed_outside(recorded.imports, self._project.finder.home).items():
            if state:
                yield Problem(Staleness.INPUT, f"the input {name} has changed")
            else:
                self.absent.add(name)

    def _present_provenance(self, recorded: Provenance) -> Provenance | None:
        with suppress(WordprobeError):
            return Provenance.load(self._root / recorded.origins[0].provenance)
        return None

    def _lock_problems(self, name: str, recorded: Provenance) -> list[Problem]:
        if name not in self._lock:
            return [Problem(Staleness.DAMAGE, "dvc.lock has no record of it")] if self._lock else []
        causes = [
            f"dvc.lock has another {path}: forced by `dvc commit -f`, or a run was cut"
            for path in conflicting_files(recorded, self._lock[name])
        ]
        causes += [
            f"dvc.lock has another {key}: {EDITED_OR_FORCED}"
            for key in conflicting_params(recorded, self._lock[name])
        ]
        return [Problem(Staleness.DAMAGE, cause) for cause in causes]


def _added_to(root: Path, folder: Path, md5: str) -> Path | None:
    listing = cached_listing(md5, root)
    added = (name for name in files_in(root / folder) if listing and name not in listing)
    return next((folder / name for name in added), None)


def edited_report(lineage: Lineage, root: Path = Path()) -> dict[str, str]:
    """Each file under metrics/ that is not as the report wrote it, with what is wrong."""
    written, edited = lineage.files, {}
    if migrations.is_vouched_for_by_lock(lineage):
        written = locked_hashes(read_lock(root).get("report", {}).get("outs", []))
    elif not lineage.is_sealed_in(root / layout.LINEAGE):
        edited[layout.LINEAGE.as_posix()] = "was edited"
    for path, md5 in written.items():
        if not (root / path).exists():
            edited[path] = "is missing"
        elif output_hash(root / path) != md5:
            edited[path] = "was edited"
    return edited


def other_versions(stages: Iterable[Provenance]) -> str | None:
    """A sentence on the libraries that have changed since these stages ran, if any have."""
    recorded = dict.fromkeys(item for stage in stages for item in stage.versions.items())
    changes = [
        f"{library} {version} (now {now})"
        for library, version in recorded
        if library != "wordprobe" and (now := installed_version(library) or version) != version
    ]
    if not changes:
        return None
    return (
        f"The results came from other versions: {', '.join(changes)}. That makes no stage stale. "
        "`wordprobe verify CELL --recompute` shows whether it moves a number."
    )


def name_modules(modules: list[str]) -> str:
    more = len(modules) - MODULES_NAMED
    return ", ".join(modules[:MODULES_NAMED]) + (f" and {more} more" if more > 0 else "")


def _changed_modules(modules: list[str]) -> Iterator[Problem]:
    if len(modules) == 1:
        yield Problem(Staleness.CODE, f"the module {modules[0]} has changed")
    elif modules:
        yield Problem(Staleness.CODE, f"the modules {name_modules(modules)} have changed")


def gather(project: Project) -> dict[str, Provenance]:
    """Load each job's provenance, and check it against the lock, its inputs and its files."""
    lock, made, jobs = read_lock(), dict[str, str](), {}
    for name, job in project.jobs.items():
        stage = project.stage_of(job)
        if not has_run(job):
            raise WordprobeError(f"{stage.name} has not run. Run `dvc repro`.")
        if job == project.jobs_of(stage)[0] and (path := _overwritten(stage, lock)):
            raise WordprobeError(not_as_written(path, stage.name))
        jobs[name] = recorded = Provenance.load(job.origin.provenance)
        if problem := next(
            _disagreements(project, job, recorded, lock.get(stage.name), made), None
        ):
            raise WordprobeError(problem)
        made |= recorded.outputs
    return jobs


def has_run(job: PlannedJob) -> bool:
    file = job.origin.provenance
    return file.is_file() and file.read_bytes() != LEFT_OUT.encode()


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


def _overwritten(stage: Stage, lock: dict[str, Any]) -> str | None:
    """DVC does not see a file that was overwritten in place, since its cached copy changed too."""
    locked = locked_hashes(lock.get(stage.name, {}).get("outs", []))
    records = (path for path in stage.outs if Path(path).is_relative_to(layout.PROVENANCE))
    return next((p for p in records if p in locked and locked[p] != output_hash(Path(p))), None)


def _disagreements(
    project: Project,
    job: PlannedJob,
    recorded: Provenance,
    entry: dict[str, Any] | None,
    made: dict[str, str],
) -> Iterator[str]:
    name = project.stage_of(job).name
    other = f"The outputs of {name} were not made with the present"
    for path in conflicting_files(recorded, entry) if entry else ():
        yield f"{other} {path}, as happens after `dvc commit -f`. {remake(name)}"
    is_outdated = _shares_its_stage(recorded) and recorded.stamps != project.stamps(job)
    if is_outdated and entry and _has_todays_stamps(project, entry):
        yield f"{other} settings or code, as happens after `dvc commit -f`. {remake(name)}"
    locked_otherwise = conflicting_params(recorded, entry) if entry else []
    for key in changed_keys(recorded.settings, project.settings(job)):
        yield f"{other} {key}: params.yaml was edited since the stage began. Run `dvc repro`."
    for read, state in changed_outside(recorded.imports, project.finder.home).items():
        if state:
            yield f"{other} {read}, which its measure reads. Run `dvc repro`."
    for key in locked_otherwise:
        yield f"{other} {key}: {EDITED_OR_FORCED}. {remake(name)}"
    if is_outdated:
        yield f"{other} code or files: one was edited since the stage began. Run `dvc repro`."
    for path in job.inputs:
        if path not in made or made[path] != recorded.inputs.get(path):
            yield f"{other} {path}. {remake(name)}"
    for path, md5 in recorded.outputs.items():
        is_read_by_the_report = Path(path).is_relative_to(layout.RESULTS)
        if is_read_by_the_report and (not Path(path).exists() or output_hash(Path(path)) != md5):
            yield not_as_written(path, name)


def _has_todays_stamps(project: Project, entry: dict[str, Any]) -> bool:
    """Whether DVC takes the stage's settings and code for unchanged, and so would not run it."""
    return all(
        md5 == _stamp_hash(project.stamp(path) | rerun_mark(Path(path)))
        for path, md5 in locked_hashes(entry.get("deps", [])).items()
        if is_stamp(path)
    )


def _stamp_hash(stamp: Hashes) -> str:
    return hashlib.md5(stamp_bytes(stamp)).hexdigest()


def _shares_its_stage(provenance: Provenance) -> bool:
    return provenance.command.startswith(f"{COMMAND}measures ")


def conflicting_files(provenance: Provenance, entry: dict[str, Any]) -> list[str]:
    """The files of which `dvc.lock` has another version than the stage read or wrote."""
    stamps = {path: _stamp_hash(stamp) for path, stamp in provenance.stamps.items()}
    locked = locked_hashes(entry.get("deps", []) + entry.get("outs", []))
    for path, md5 in provenance.inputs.items():  # a task's model stands there by its stamp
        if _stamp_hash({path: md5}) in locked.values():
            locked[path] = md5
    files = provenance.inputs | stamps | provenance.outputs
    if _shares_its_stage(provenance):  # so the lock has most of these only as parts of a folder
        files = {path: md5 for path, md5 in files.items() if path in locked}
    return [
        path
        for path, md5 in files.items()
        if md5 not in map(locked.get, (path, current_output(path)))
    ]


def conflicting_params(provenance: Provenance, entry: dict[str, Any]) -> list[str]:
    return changed_keys(provenance.params, entry.get("params", {}).get("params.yaml", {}))
