"""A project: its parameters, and the stages of `dvc.yaml` as DVC expands them."""

import operator
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from wordprobe import layout
from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Origin
from wordprobe.keys import Params
from wordprobe.privacy import public_text, texts_in, with_texts
from wordprobe.project.code import Hashes
from wordprobe.project.kinds import (
    ALWAYS_RUN,
    COMMAND,
    is_wanted,
    kind_of,
    origin_of,
    resolved_settings,
)
from wordprobe.project.params import load_params, read_yaml
from wordprobe.project.stamps import make_stamp
from wordprobe.report.study import Study
from wordprobe.views.listing import BUDGETS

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
    def origin(self) -> Origin:
        return origin_of(self.command)

    @property
    def origins(self) -> list[Origin]:
        """Its own, and those of the kinds that it stands for."""
        kinds = (self.kind, *kind_of(self.kind).stands_for)
        return [self.origin._replace(kind=kind) for kind in kinds]

    @property
    def provenance(self) -> Path:
        return layout.provenance(self.kind, *self.origin.arguments)


@dataclass(frozen=True)
class Project:
    finder: SourceFinder
    params: Params
    written: dict[str, Any]  # params.yaml, without defaults
    pipeline: dict[str, Stage]  # in an order in which they can run
    is_outdated: bool  # then `pipeline` is today's, so that its last run can still be judged
    _stamps: dict[str, Hashes] = field(default_factory=dict)

    @classmethod
    def load(cls, finder: SourceFinder | None = None) -> "Project":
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
        return cls(finder, params, read_yaml(root / layout.PARAMS), pipeline, is_outdated)

    @classmethod
    def to_run(cls) -> "Project":
        """The project in the working directory, which DVC must be able to run rightly."""
        project = cls.load()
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

    @property
    def root(self) -> Path:
        return self.finder.root

    @cached_property
    def computing(self) -> dict[str, Stage]:
        stages = (stage for stage in self.pipeline.values() if stage.computes)
        return {stage.name: stage for stage in stages if is_wanted(stage.origin, self.params)}

    def settings(self, stage: Stage) -> dict[str, Any]:
        return resolved_settings(stage.origin, self.params)

    def stamp(self, path: str) -> Hashes:
        if path not in self._stamps:
            self._stamps[path] = make_stamp(path, self.params, self.finder)
        return self._stamps[path]

    def study(self, stages: Iterable[str] | None = None, root: Path | None = None) -> Study:
        """The results of `stages`, or of all."""
        origins = [o for name in stages or self.computing for o in self.pipeline[name].origins]
        return Study(self.params, origins, root or self.root, BUDGETS)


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
    # DVC cannot look up a task's model, so a stamp stands for that.
    parents = {
        (layout.STARTS / f"{task}.json").as_posix(): layout.model(params.parent(task)).as_posix()
        for task in params.task
    }
    return {
        name: Stage(
            name=name,
            command=body["cmd"],
            deps=tuple(parents.get(path, path) for path in paths_of(body, "deps")),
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


def written_values(written: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """Those of the dotted `keys` that params.yaml has, with their values."""
    values = {}
    for key in keys:
        with suppress(KeyError, TypeError):
            values[key] = reduce(operator.getitem, key.split("."), written)
    return values


def as_written(recorded: Any, root: Path = Path()) -> Any:
    """What a lineage says, with each path as the params.yaml at `root` has it."""
    paths = {}
    with suppress(WordprobeError):
        texts = texts_in(read_yaml(root / layout.PARAMS))
        paths = {public_text(text): text for text in texts if "://" not in text}
    return with_texts(recorded, lambda text: paths.get(text, text))
