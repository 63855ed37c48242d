"""Writing out YAML's anchors, aliases and merges, which `dvc exp run -S` gets wrong."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import events, tokens

from wordprobe.upgrading.edits import Edit, edited, in_block, in_flow, line_end, parser

MERGE = "<<"


def anchor_lines(text: str) -> list[int]:
    return [
        token.start_mark.line + 1
        for token in parser().scan(text)
        if isinstance(token, tokens.AnchorToken)
        or (isinstance(token, tokens.ScalarToken) and token.plain and token.value == MERGE)
    ]


def expand_anchors(text: str) -> str:
    """The same values and comments, with each value written where it applies."""
    stream = deque(
        event
        for event in parser().parse(text)
        if isinstance(event, events.NodeEvent | events.CollectionEndEvent)
    )
    text = edited(text, _expansions(text, stream, parser().load(text)))
    anchors = (token for token in parser().scan(text) if isinstance(token, tokens.AnchorToken))
    return edited(text, [_removal(text, token) for token in anchors])


def _expansions(text: str, stream: deque[Any], value: Any) -> Iterator[Edit]:
    """The edits for the next node in `stream`, which stands for `value`."""
    event = stream.popleft()
    if isinstance(event, events.AliasEvent):
        yield Edit(event.start_mark.index, event.end_mark.index, in_flow(value))
    elif isinstance(event, events.SequenceStartEvent):
        for item in value:
            yield from _expansions(text, stream, item)
        stream.popleft()
    elif isinstance(event, events.MappingStartEvent):
        yield from _in_mapping(text, stream, value, bool(event.flow_style))


def _in_mapping(text: str, stream: deque[Any], mapping: Any, is_flow: bool) -> Iterator[Edit]:
    keys = {str(key): key for key in mapping}
    inherited, merge = dict(mapping), None
    while not isinstance(key := stream.popleft(), events.MappingEndEvent):
        if key.value == MERGE:
            merge = key.start_mark, _skip_node(stream)
            continue
        value = inherited.pop(keys[key.value])
        is_alias = isinstance(stream[0], events.AliasEvent)
        if is_alias and isinstance(value, dict) and value and not is_flow:
            yield from _as_block(text, stream.popleft(), value, key.start_mark.column + 2)
        else:
            yield from _expansions(text, stream, value)
    if merge:
        start, end = merge
        if is_flow:
            written = in_flow(inherited)[1:-1]
            if not inherited:  # its comma goes too
                end += len(re.findall(r"^\s*,?\s*", text[end:])[0])
        else:
            written = in_block(inherited, start.column) if inherited else ""
        yield Edit(start.index, end, written)


def _as_block(text: str, alias: Any, mapping: dict[str, Any], indent: int) -> Iterator[Edit]:
    """The mapping goes below the alias's line, so that a comment there stays with its key."""
    yield _removal(text, alias)
    end = line_end(text, alias.end_mark.index)
    yield Edit(end, end, "\n" + " " * indent + in_block(mapping, indent))


def _skip_node(stream: deque[Any]) -> int:
    """Pass over the next node, and return where its text ends."""
    depth = end = 0
    while True:
        event = stream.popleft()
        depth += isinstance(event, events.CollectionStartEvent)
        depth -= isinstance(event, events.CollectionEndEvent)
        if event.end_mark.index > event.start_mark.index:  # the end of a block has no text
            end = event.end_mark.index
        if depth == 0:
            return end


def _removal(text: str, item: Any) -> Edit:
    """Remove an anchor or an alias, with one of the spaces around it."""
    start, end = item.start_mark.index, item.end_mark.index
    if re.match(r" +[^\s#]", text[end : line_end(text, end)]):
        return Edit(start, end + 1, "")
    return Edit(start - (text[start - 1] == " "), end, "")
