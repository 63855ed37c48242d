"""Changing YAML as text, so that all the rest stays as the user wrote it."""

import io
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from ruamel.yaml import YAML


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def edited(text: str, edits: Iterable[Edit]) -> str:
    # Of two insertions at one place, the earlier in `edits` ends up first.
    for edit in sorted(edits, key=lambda edit: edit.start)[::-1]:
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


def parser() -> YAML:
    return YAML(typ="safe", pure=True)


def in_flow(value: Any) -> str:
    """A value on one line."""
    return _dumped([value], flow=True)[1:-1]


def in_block(mapping: dict[str, Any], indent: int) -> str:
    """A mapping's lines, for a place that is already `indent` columns into the first."""
    return _dumped(mapping, flow=False).replace("\n", "\n" + " " * indent)


def line_end(text: str, index: int) -> int:
    return (text + "\n").index("\n", index)


def _dumped(value: Any, flow: bool) -> str:
    writer, text = parser(), io.StringIO()
    writer.default_flow_style, writer.width = flow, sys.maxsize
    writer.brace_single_entry_mapping_in_flow_sequence = True
    writer.representer.ignore_aliases = lambda _: True
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump(value, text)
    return text.getvalue().removesuffix("\n")
