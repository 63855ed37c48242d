"""Adding the keys that `params.yaml` lacks, so that `dvc exp run -S` can set them."""

from collections.abc import Iterator
from typing import Any

from pydantic_core import to_jsonable_python
from ruamel.yaml.nodes import MappingNode, ScalarNode

from wordprobe import layout
from wordprobe.config import Params
from wordprobe.settings import Settings
from wordprobe.upgrading.edits import Edit, edited, in_flow, line_end, parser


def add_new_keys(text: str, params: Params) -> str:
    """Each key gets its comment from the preset, but its default, so that no result changes."""
    preset = (layout.TEMPLATES / "presets" / "quick.yaml").read_text("utf-8")
    written, wanted = parser().compose(text), parser().compose(preset)
    return edited(text, _Additions(text, preset).to_mapping(written, wanted, params))


class _Additions:
    def __init__(self, text: str, preset: str) -> None:
        self._text, self._preset = text, preset

    def to_mapping(self, written: MappingNode, wanted: MappingNode, values: Any) -> Iterator[Edit]:
        present = {key.value: node for key, node in written.value}
        missing = [(key, node) for key, node in wanted.value if key.value not in present]
        for key, node in wanted.value:
            value = getattr(values, key.value)
            if key.value in present and isinstance(value, Settings):
                yield from self.to_mapping(present[key.value], node, value)
        for number, (key, node) in enumerate(missing):
            value = getattr(values, key.value)
            if written.flow_style:
                start, more = written.start_mark.index + 1, present or number + 1 < len(missing)
                item = f"{key.value}: {in_flow(to_jsonable_python(value))}"
                yield Edit(start, start, f"{item}, " if more else item)
            else:
                indent = written.value[0][0].start_mark.column
                lines = "".join(f"\n{line}" for line in self._lines(key, node, value, indent))
                end = line_end(self._text, _last_character(written))
                yield Edit(end, end, lines if indent else f"\n{lines}")

    def _lines(self, key: ScalarNode, node: Any, value: Any, indent: int) -> Iterator[str]:
        line = self._preset[key.start_mark.index : line_end(self._preset, key.start_mark.index)]
        comment = "".join(line.partition("  # ")[1:])
        if isinstance(value, Settings):
            yield f"{' ' * indent}{key.value}:{comment}"
            for inner, below in node.value:
                yield from self._lines(inner, below, getattr(value, inner.value), indent + 2)
        else:
            yield f"{' ' * indent}{key.value}: {in_flow(to_jsonable_python(value))}{comment}"


def _last_character(node: Any) -> int:
    while not isinstance(node, ScalarNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1]
    return int(node.end_mark.index) - 1
