"""Does what was recorded still hold for the project as it is now?"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.lineage.cache import cached_listing, dvc_hash
from wordprobe.lineage.gathering import EDITED_OR_FORCED, has_run, not_ours, remake
from wordprobe.lineage.ledger import Lineage
from wordprobe.lineage.lock import conflicting_files, conflicting_params, locked_hashes, read_lock
from wordprobe.lineage.pipeline import Stage, look_up
from wordprobe.lineage.project import Project, as_written, is_watched
from wordprobe.lineage.provenance import Provenance, library_versions
from wordprobe.lineage.settings import changed_keys, changed_selection, flatten, is_default
from wordprobe.lineage.stamps import cell_code, code_stamp_path, stamped_model
from wordprobe.params import read_yaml
from wordprobe.storage import files_in

MODULES_NAMED = 3


class Fault(Enum):
    CODE = auto()  # stale: today's code might give another number
    INPUT = auto()  # stale: the number answers another question than the project now asks
    DAMAGE = auto()


class Problem(NamedTuple):
    fault: Fault
    cause: str


class Audit:
    """Each check yields problems. What is merely not here is collected in `absent`."""

    def __init__(self, project: Project) -> None:
        self._project, self._lock = project, read_lock()
        self.absent: set[str] = set()

    def changed_inputs(self, name: str, recorded: Provenance) -> Iterator[Problem]:
        stage = self._project.computing.get(name)
        if stage is None or stage.command != recorded.command:
            yield Problem(Fault.INPUT, "the stage is no longer in the pipeline")
            return
        modules = changed_keys(recorded.modules, self._project.stamp(code_stamp_path(stage)))
        yield from self._changed_settings(stage, recorded)
        yield from self._changed_sources(recorded)
        yield from _changed_modules(modules)
        if set(stage.deps) != recorded.inputs.keys() | recorded.stamps.keys():
            yield Problem(Fault.CODE, "its dependencies in dvc.yaml have changed")

    def changed_outputs(self, name: str, recorded: Provenance) -> Iterator[Problem]:
        present = self._present_provenance(name)
        conflicts = self._lock_problems(name, recorded)
        if conflicts and present and not self._lock_problems(name, present):
            yield Problem(Fault.INPUT, "it has run again since the report. Run `dvc repro`.")
            return
        yield from conflicts
        for path, md5 in recorded.outputs.items():
            found = dvc_hash(Path(path)) if Path(path).exists() else None
            if found is None:
                self.absent.add(path)
            elif found != md5 and present and found == present.outputs.get(path):
                cause = f"{path} is from another run, as after `git checkout`. Run `dvc checkout`."
                yield Problem(Fault.INPUT, cause)
            elif found != md5 and (added := _added_to(Path(path), md5)):
                yield Problem(Fault.DAMAGE, not_ours(added, name))
            elif found != md5:
                yield Problem(Fault.DAMAGE, f"{path} is edited or corrupt. {remake(name)}")

    def changed_report(self, lineage: Lineage) -> Iterator[Problem]:
        changed = list(changed_selection(lineage.selection, self._project.params))
        for key in changed:
            yield Problem(Fault.INPUT, f"the parameter {key} has changed")
        for name in () if changed else self._project.computing.keys() - lineage.stages.keys():
            yield Problem(Fault.CODE, f"the stage {name} has not run")
        yield from _changed_modules(changed_keys(lineage.code, cell_code()))

    def pending(self) -> dict[str, str]:
        """The computing stages that `dvc repro` would have to look at, each with a reason."""
        reasons, stale, made = {}, set[str](), dict[str, str]()
        for name, stage in self._project.computing.items():
            causes = ["not run yet"]
            if has_run(stage) and all(Path(path).exists() for path in stage.outs):
                recorded = Provenance.load(stage.provenance)
                made |= recorded.outputs
                causes = [problem.cause for problem in self.changed_inputs(name, recorded)]
                rewritten = changed_keys(recorded.params, stage.params)
                causes += [f"the parameter {key} is written otherwise" for key in rewritten]
                inputs = recorded.inputs.items()
                if any(path in stale or made.get(path) != md5 for path, md5 in inputs):
                    causes.append("an input may change")
            if causes:
                reasons[name] = causes[0]
                stale.update(stage.outs)
        return reasons

    def _changed_settings(self, stage: Stage, recorded: Provenance) -> Iterator[Problem]:
        """A value that changed while params.yaml did not is a default, and so part of the code."""
        params, known = self._project.params, recorded.settings or recorded.params
        settings = self._project.settings(stage)
        for key in settings.keys() - known.keys():  # newer than the run
            if not is_default(params, key):
                yield Problem(Fault.INPUT, f"the parameter {key} has changed")
        # A key that dvc.yaml has ceased to name is watched through the stamp.
        written = {key: self._written(key) for key in recorded.params} | stage.params
        rewritten = changed_keys(recorded.params, written)
        if recorded.format == 1:  # which lacks the defaults, so writing one out changes nothing
            before = flatten(recorded.params)
            changed = [key for key in rewritten if key in before or not is_default(params, key)]
        else:
            changed = changed_keys(known, {key: settings.get(key) for key in known})
        for key in changed:
            if not rewritten and is_watched(key, stage):
                yield Problem(Fault.CODE, f"the default of {key} has changed")
            else:
                yield Problem(Fault.INPUT, f"the parameter {key} has changed")

    def _written(self, key: str) -> Any:
        with suppress(WordprobeError):
            return look_up(read_yaml(layout.PARAMS), key)
        return None

    def _changed_sources(self, recorded: Provenance) -> Iterator[Problem]:
        for path, before in recorded.sources.items():
            now = self._project.stamp(path)
            for file in changed_keys(before, now):
                is_lost_from_a_model = now and stamped_model(path)
                if file in now or is_lost_from_a_model:
                    model = stamped_model(path)
                    owner = f" of {model}" if model in self._project.params.further_models else ""
                    yield Problem(Fault.INPUT, f"the input {as_written(file)}{owner} has changed")
                else:
                    self.absent.add(as_written(file))

    def _present_provenance(self, name: str) -> Provenance | None:
        with suppress(KeyError, WordprobeError):
            return Provenance.load(self._project.pipeline[name].provenance)
        return None

    def _lock_problems(self, name: str, recorded: Provenance) -> list[Problem]:
        if name not in self._lock:
            return [Problem(Fault.DAMAGE, "dvc.lock has no record of it")] if self._lock else []
        causes = [
            f"dvc.lock has another {path}: forced by `dvc commit -f`, or a run was cut"
            for path in conflicting_files(recorded, self._lock[name])
        ]
        causes += [
            f"dvc.lock has another {key}: {EDITED_OR_FORCED}"
            for key in conflicting_params(recorded, self._lock[name])
        ]
        return [Problem(Fault.DAMAGE, cause) for cause in causes]


def _added_to(folder: Path, md5: str) -> Path | None:
    listing = cached_listing(md5)
    return next(
        (folder / name for name in files_in(folder) if listing and name not in listing), None
    )


def edited_report(lineage: Lineage) -> dict[str, str]:
    """Each file under metrics/ that is not as the report wrote it, with what is wrong."""
    written, edited = lineage.files, {}
    if lineage.format == 1 and not lineage.seal:
        written = locked_hashes(read_lock().get("report", {}).get("outs", []))
    elif not lineage.is_sealed_in(layout.LINEAGE):
        edited[layout.LINEAGE.as_posix()] = "was edited"
    for path, md5 in written.items():
        if not Path(path).exists():
            edited[path] = "is missing"
        elif dvc_hash(Path(path)) != md5:
            edited[path] = "was edited"
    return edited


def other_versions(stages: Iterable[Provenance]) -> str | None:
    """A sentence on the libraries that have changed since these stages ran, if any have."""
    installed = library_versions()
    changes = dict.fromkeys(
        f"{library} {version} (now {installed[library]})"
        for stage in stages
        for library, version in stage.versions.items()
        if library != "wordprobe" and installed.get(library, version) != version
    )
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
        yield Problem(Fault.CODE, f"the module {modules[0]} has changed")
    elif modules:
        yield Problem(Fault.CODE, f"the modules {name_modules(modules)} have changed")
