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
from wordprobe.errors import WordprobeError
from wordprobe.params import read_yaml

COMMAND = "wordprobe stage "


@dataclass(frozen=True)
class Stage:
    name: str
    kind: str
    arguments: tuple[str, ...]
    deps: tuple[str, ...]
    params: dict[str, Any]
    outs: tuple[str, ...]

    @property
    def command(self) -> str:
        return COMMAND + " ".join((self.kind, *self.arguments))

    @property
    def provenance(self) -> Path:
        return layout.provenance(self.kind, *self.arguments)

    @property
    def computes(self) -> bool:
        """False for `check`, `report` and `track`, which run every time."""
        return self.provenance.as_posix() in self.outs


def load_pipeline() -> dict[str, Stage]:
    """The stages by name, in an order in which they can run."""
    values = read_yaml(Path("params.yaml"))
    stages = {}
    for group, definition in read_yaml(Path("dvc.yaml"))["stages"].items():
        body = definition.get("do", definition)
        if not str(body["cmd"]).startswith(COMMAND):
            continue  # a stage that the user added
        for suffix, item in _items(definition, values):
            stages[group + suffix] = _stage(group + suffix, body, values | {"item": item})
    return stages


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
        text = entry if isinstance(entry, str) else next(iter(entry))
        return re.sub(r"\$\{(.+?)\}", lambda match: str(look_up(values, match[1])), text)

    kind, *arguments = fill(body["cmd"]).removeprefix(COMMAND).split()
    return Stage(
        name=name,
        kind=kind,
        arguments=tuple(arguments),
        deps=tuple(map(fill, body.get("deps", []))),
        params={key: look_up(values, key) for key in map(fill, body.get("params", []))},
        outs=tuple(map(fill, body.get("outs", []) + body.get("metrics", []))),
    )
