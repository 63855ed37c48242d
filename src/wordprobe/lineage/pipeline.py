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


def load_pipeline() -> dict[str, Stage]:
    """The stages by name, in an order in which they can run."""
    pipeline, values = read_yaml(layout.PIPELINE), read_yaml(layout.PARAMS)
    values = variables(pipeline) | values
    stages = {}
    for group, definition in our_definitions(pipeline).items():
        for suffix, item in _items(definition, values):
            name = group + suffix
            stages[name] = _stage(name, body_of(definition), values | {"item": item})
    return stages


def variables(pipeline: dict[str, Any]) -> dict[str, Any]:
    """What `vars` defines. Ours are empty mappings, for keys that an older params.yaml lacks."""
    mappings = (entry for entry in pipeline.get("vars", []) if isinstance(entry, dict))
    return {key: value for mapping in mappings for key, value in mapping.items()}


def our_definitions(pipeline: dict[str, Any]) -> dict[str, Any]:
    """The groups of stages in a `dvc.yaml`, without those that the user added."""
    return {
        group: definition
        for group, definition in pipeline["stages"].items()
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


def _items(definition: dict[str, Any], values: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    if "foreach" in definition:
        yield from ((f"@{item}", item) for item in look_up(values, definition["foreach"][2:-1]))
    elif "matrix" in definition:
        lists = (look_up(values, reference[2:-1]) for reference in definition["matrix"].values())
        for items in product(*lists):
            yield "@" + "-".join(items), dict(zip(definition["matrix"], items, strict=True))
    else:
        yield "", None


def _stage(name: str, body: dict[str, Any], values: dict[str, Any]) -> Stage:
    def fill(entry: str | dict[str, Any]) -> str:
        return re.sub(r"\$\{(.+?)\}", lambda match: str(look_up(values, match[1])), path_of(entry))

    kind, *arguments = fill(body["cmd"]).removeprefix(COMMAND).split()
    return Stage(
        name=name,
        kind=kind,
        arguments=tuple(arguments),
        deps=tuple(map(fill, body.get("deps", []))),
        params={key: look_up(values, key) for key in map(fill, body.get("params", []))},
        outs=tuple(map(fill, body.get("outs", []) + body.get("metrics", []))),
    )
