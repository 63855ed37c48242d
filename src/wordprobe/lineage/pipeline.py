"""Our stages in `dvc.yaml`, expanded for the parameters as DVC expands them.

Loading the same through DVC takes seconds, which every stage would pay. A test holds this
reading to DVC's own.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.analyses.listing import STAGE_KINDS
from wordprobe.errors import WordprobeError
from wordprobe.params import read_yaml
from wordprobe.study.cells import Origin

COMMAND = "wordprobe stage "
ALWAYS_RUN = ("check", "report", "track")


@dataclass(frozen=True)
class Stage:
    name: str
    kind: str
    arguments: tuple[str, ...]
    deps: tuple[str, ...]
    params: dict[str, Any]  # the keys that DVC watches, with their values as they are written
    outs: tuple[str, ...]
    pushed_unasked: tuple[str, ...]  # the outputs that do not say whether `dvc push` takes them

    @property
    def command(self) -> str:
        return COMMAND + " ".join((self.kind, *self.arguments))

    @property
    def provenance(self) -> Path:
        return layout.provenance(self.kind, *self.arguments)

    @property
    def computes(self) -> bool:
        return self.kind not in ALWAYS_RUN

    @property
    def origin(self) -> Origin:
        return origin_of(self.command)

    @property
    def origins(self) -> list[Origin]:
        """Its own, and those of the kinds that it stands for."""
        kinds = (self.kind, *STAGE_KINDS[self.origin.kind].stands_for)
        return [self.origin._replace(kind=kind) for kind in kinds]


def origin_of(command: str) -> Origin:
    kind, *arguments = command.removeprefix(COMMAND).split()
    if kind not in STAGE_KINDS or len(arguments) != len(STAGE_KINDS[kind].arguments):
        raise WordprobeError(
            f"dvc.yaml: this wordprobe has no stage `{command}`. Mend the command, or install "
            "the release that the project was made with."
        )
    return Origin(kind, **dict(zip(STAGE_KINDS[kind].arguments, arguments, strict=True)))


def load_pipeline(root: Path = Path()) -> dict[str, Stage]:
    """The stages by name, in an order in which they can run."""
    pipeline, values = read_yaml(root / layout.PIPELINE), read_yaml(root / layout.PARAMS)
    values = variables(pipeline) | values
    stages = {}
    for group, definition in our_definitions(pipeline).items():
        for suffix, item in _items(definition, values):
            name = group + suffix
            stages[name] = _stage(
                name, body_of(definition), values | {"item": item, "key": suffix[1:]}
            )
    return stages


def variables(pipeline: dict[str, Any]) -> dict[str, Any]:
    """What `vars` defines. Ours are empty mappings, for keys that an older params.yaml lacks."""
    mappings = (entry for entry in pipeline.get("vars", []) if isinstance(entry, dict))
    return {key: value for mapping in mappings for key, value in mapping.items()}


def our_definitions(pipeline: dict[str, Any]) -> dict[str, Any]:
    """The groups of stages in a `dvc.yaml`, without those that the user added."""
    return {
        group: definition
        for group, definition in pipeline.get("stages", {}).items()
        if str(body_of(definition)["cmd"]).startswith(COMMAND)
    }


def body_of(definition: dict[str, Any]) -> dict[str, Any]:
    return definition.get("do", definition)


def kind_of(definition: dict[str, Any]) -> str:
    return body_of(definition)["cmd"].removeprefix(COMMAND).split()[0]


def path_of(entry: str | dict[str, Any]) -> str:
    """An item of `deps` or `outs` is a path, or a path with its options."""
    return entry if isinstance(entry, str) else next(iter(entry))


def look_up(values: dict[str, Any], key: str) -> Any:
    found: Any = values
    for part in key.split("."):
        if not isinstance(found, dict) or part not in found:
            raise WordprobeError(f"params.yaml: {key}: dvc.yaml needs this key. Add it.")
        found = found[part]
    return found


def outputs_of_others() -> dict[Path, str]:
    """The outputs of the user's own stages that need not run before `check`, with their stages."""
    pipeline = read_yaml(layout.PIPELINE)
    if len(our_definitions(pipeline)) == len(pipeline["stages"]) or not Path(".dvc").is_dir():
        return {}
    from dvc.exceptions import DvcException
    from dvc.repo import Repo
    from networkx import descendants

    try:
        with Repo() as repository:
            stages, graph = repository.index.stages, repository.index.graph
    except DvcException as error:
        raise WordprobeError(f"dvc.yaml: {error}") from error
    checks = (stage for stage in stages if stage.cmd == f"{COMMAND}check")
    earlier = {stage for check in checks for stage in descendants(graph, check)}
    return {
        Path(out.fs_path): stage.addressing
        for stage in stages
        if stage.cmd and stage not in earlier and not str(stage.cmd).startswith(COMMAND)
        for out in stage.outs
    }


def _items(definition: dict[str, Any], values: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """What DVC adds to the group's name for each of its stages, and that stage's `item`."""

    def given(items: Any) -> Any:
        return look_up(values, items[2:-1].strip()) if isinstance(items, str) else items

    def is_plain(item: Any) -> bool:
        return not isinstance(item, dict | list)

    if "foreach" in definition:
        items = given(definition["foreach"])
        if not isinstance(items, dict):
            items = dict(
                zip(items, items, strict=True) if all(map(is_plain, items)) else enumerate(items)
            )
        yield from ((f"@{key}", item) for key, item in items.items())
    elif "matrix" in definition:
        axes = [
            [
                (str(item) if is_plain(item) else f"{axis}{n}", item)
                for n, item in enumerate(given(items))
            ]
            for axis, items in definition["matrix"].items()
        ]
        for point in product(*axes):
            names, chosen = zip(*point, strict=True)
            yield "@" + "-".join(names), dict(zip(definition["matrix"], chosen, strict=True))
    else:
        yield "", None


def _stage(name: str, body: dict[str, Any], values: dict[str, Any]) -> Stage:
    def fill(entry: str | dict[str, Any]) -> str:
        return re.sub(
            r"\$\{(.+?)\}", lambda match: str(look_up(values, match[1].strip())), path_of(entry)
        )

    kind, *arguments = fill(body["cmd"]).removeprefix(COMMAND).split()
    return Stage(
        name=name,
        kind=kind,
        arguments=tuple(arguments),
        deps=tuple(map(fill, body.get("deps", []))),
        params={key: look_up(values, key) for key in map(fill, body.get("params", []))},
        outs=tuple(map(fill, body.get("outs", []) + body.get("metrics", []))),
        pushed_unasked=tuple(
            fill(out)
            for out in body.get("outs", [])
            if isinstance(out, str) or "push" not in out[path_of(out)]
        ),
    )
