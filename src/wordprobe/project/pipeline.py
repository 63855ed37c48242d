"""A project: its parameters, and the stages of `dvc.yaml` as DVC expands them."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from wordprobe import layout
from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.keys import BASE, Params, entry_of
from wordprobe.privacy import public_text, texts_in, with_texts
from wordprobe.runs.code import Hashes
from wordprobe.runs.kinds import written_values
from wordprobe.runs.params import load_params, read_yaml
from wordprobe.runs.plan import Plan, PlannedJob
from wordprobe.runs.trainings import Found
from wordprobe.storage import digest

COMMAND = "wordprobe stage "
ALWAYS_RUN = ("check", "starts", "report", "track")  # these compute nothing
RERUN = "rerun"
TEMPLATE = layout.TEMPLATES / "pipeline.yaml"
OUTDATED = (
    "dvc.yaml is from an earlier release, or its stages were changed. Run `wordprobe upgrade`."
)


@dataclass(frozen=True)
class Stage:
    name: str
    command: str
    deps: tuple[str, ...]
    outs: tuple[str, ...]
    watched: tuple[str, ...]  # the keys under its `params`

    @property
    def kind(self) -> str:
        return self.command.split()[2]

    @property
    def computes(self) -> bool:
        return self.kind not in ALWAYS_RUN

    @property
    def arguments(self) -> list[str]:
        return self.command.split()[3:]


@dataclass(frozen=True, kw_only=True)
class Project(Plan):
    pipeline: dict[str, Stage]  # in an order in which they can run
    is_outdated: bool  # then `pipeline` is today's, so that its last run can still be judged

    @classmethod
    def load(cls, finder: SourceFinder | None = None, found: Found | None = None) -> "Project":
        """The project at the finder's root, or else in the working directory."""
        finder = finder or workspace()
        root = finder.root
        params, definition = load_params(root / layout.PARAMS), read_yaml(root / layout.PIPELINE)
        pipeline, is_outdated = expanded(read_yaml(TEMPLATE), params), False
        if definition != read_yaml(TEMPLATE):
            edited = expanded(definition, params)
            is_outdated = not _does_the_same(edited, pipeline)
            if not is_outdated:
                order = [stage.command for stage in pipeline.values()]
                pipeline = dict(sorted(edited.items(), key=lambda i: order.index(i[1].command)))
        written = read_yaml(root / layout.PARAMS)
        return cls(
            finder=finder,
            params=Plan.read(finder, found=found).params,
            written=written,
            pipeline=pipeline,
            is_outdated=is_outdated,
        )

    @classmethod
    def to_run(cls, as_checked: bool = False) -> "Project":
        """The project in the working directory, which DVC must be able to run rightly.

        `as_checked`, it has the checkpoints that `check` saw, since a training may still go on.
        """
        stamp = layout.FOUND_CHECKPOINTS
        is_known = as_checked and stamp.exists()
        project = cls.load(found=json.loads(stamp.read_bytes())["hashes"] if is_known else None)
        if project.is_outdated:
            raise WordprobeError(OUTDATED)
        needed = [
            *choosing_keys(),
            *(k for stage in project.pipeline.values() for k in stage.watched),
        ]
        for key in needed:
            if not written_values(project.written, [key]):
                raise WordprobeError(
                    f"params.yaml: {key}: dvc.yaml needs this key. Add it, or run "
                    "`wordprobe upgrade`."
                )
        return project

    def jobs_of(self, stage: Stage) -> list[PlannedJob]:
        return [job for job in self.jobs.values() if self._command_of(job) == stage.command]

    def stage_of(self, job: PlannedJob) -> Stage:
        return self._by_command[self._command_of(job)]

    def stamp(self, path: str) -> Hashes:
        """A stage of several jobs has one stamp, with a hash of the stamps of each."""
        if not Path(path).is_relative_to(layout.STAGE_STAMPS):
            return super().stamp(path)
        stages = (stage for stage in self.pipeline.values() if path in stage.deps)
        return {job.name: digest(self.stamps(job)) for s in stages for job in self.jobs_of(s)}

    @cached_property
    def _by_command(self) -> dict[str, Stage]:
        return {stage.command: stage for stage in self.pipeline.values()}

    def _command_of(self, job: PlannedJob) -> str:
        model, corpus = job.origin.model or BASE, job.origin.corpus
        is_copy = job.kind == "snapshot" and not job.origin.is_found_snapshot
        if model in self.params.further_models and not is_copy:
            return f"{COMMAND}measures {entry_of(model)}"
        if job.kind in layout.OWN_STAGES:
            return COMMAND + " ".join([job.kind, *job.origin.arguments])
        return f"{COMMAND}measures {model} {corpus}"


def rerun_mark(stamp: Path) -> Hashes:
    """The entry that `check` has added to a stamp to make its stage run again, if any."""
    has_marks = stamp.is_relative_to(layout.STAGE_STAMPS) and stamp.is_file()
    hashes = json.loads(stamp.read_bytes())["hashes"] if has_marks else {}
    return {RERUN: hashes[RERUN]} if RERUN in hashes else {}


def workspace() -> SourceFinder:
    """The working directory. A queued experiment's is a copy, and the user's project its home."""
    return SourceFinder(Path(os.environ.get("DVC_ROOT", ".")).resolve())


def expanded(definition: dict[str, Any], params: Params) -> dict[str, Stage]:
    """Our stages by name. DVC's resolver is quick, where opening its repository takes seconds."""
    from dvc.exceptions import DvcException
    from dvc.fs import localfs
    from dvc.parsing import DataResolver

    values = variables(definition) | params.model_dump(mode="json")
    ours = {"vars": [values], "stages": our_definitions(definition)}
    try:  # in a folder without a params.yaml, since it is given the values
        resolver = DataResolver(SimpleNamespace(fs=localfs, config={}), os.devnull, ours)
        bodies = resolver.resolve()["stages"]
    except DvcException as error:
        raise WordprobeError(f"dvc.yaml: {error}") from error
    return {
        name: Stage(
            name=name,
            command=body["cmd"],
            deps=tuple(paths_of(body, "deps")),
            outs=(*paths_of(body, "outs"), *paths_of(body, "metrics")),
            watched=tuple(paths_of(body, "params")),
        )
        for name, body in bodies.items()
    }


def _does_the_same(edited: dict[str, Stage], todays: dict[str, Stage]) -> bool:
    """Whether it has just today's jobs, each with all that the job reads and writes."""
    present = {stage.command: stage for stage in edited.values()}
    present.setdefault(todays["track"].command, todays["track"])  # a project can do without it
    return present.keys() == {stage.command for stage in todays.values()} and all(
        set(stage.deps) <= set(present[stage.command].deps)
        and set(stage.outs) <= set(present[stage.command].outs)
        for stage in todays.values()
    )


def choosing_keys() -> list[str]:
    """The keys of params.yaml whose entries choose the stages."""
    return re.findall(r": \$\{(\w+)\}$", TEMPLATE.read_text("utf-8"), re.MULTILINE)


def variables(definition: dict[str, Any]) -> dict[str, Any]:
    mappings = (entry for entry in definition.get("vars", []) if isinstance(entry, dict))
    return {key: value for mapping in mappings for key, value in mapping.items()}


def our_definitions(definition: dict[str, Any]) -> dict[str, Any]:
    """The groups of stages in a `dvc.yaml`, without those that the user added."""
    return {
        group: stage
        for group, stage in definition.get("stages", {}).items()
        if str(body_of(stage).get("cmd")).startswith(COMMAND)
    }


def body_of(stage: dict[str, Any]) -> dict[str, Any]:
    return stage.get("do", stage)


def paths_of(body: dict[str, Any], part: str) -> list[str]:
    """An item of `deps` or `outs` is a path, or a path with its options."""
    return [item if isinstance(item, str) else next(iter(item)) for item in body.get(part, [])]


def as_written(recorded: Any, root: Path = Path()) -> Any:
    """What a lineage says, with each path as the params.yaml at `root` has it."""
    paths = {}
    with suppress(WordprobeError):
        texts = texts_in(read_yaml(root / layout.PARAMS))
        paths = {public_text(text): text for text in texts if "://" not in text}
    return with_texts(recorded, lambda text: paths.get(text, text))
