"""JSON objects, one on each line or all in an array."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from wordprobe.corpora.faults import Fault
from wordprobe.corpora.text import Document

OBJECT_START = re.compile(r'\s*\[?\s*\{\s*("|$)')
BETWEEN_ITEMS = re.compile(r"[\s,]*")


class Fields(NamedTuple):
    """A JSON object or a table's row, with its names in lower case."""

    line: int
    values: dict[str, Any]


def looks_like_json(document: Document) -> bool:
    return any(OBJECT_START.match(line) for line in document.sample[:3])


def read_objects(document: Document) -> Iterator[Fields | Fault]:
    is_array = document.sample[0].lstrip().startswith("[")
    for line, value in _array_items(document) if is_array else _line_items(document):
        if not isinstance(value, dict):
            yield document.fault(line, "expected one JSON object.")
            continue
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            yield document.fault(line, "this holds half a character, which is no text.")
        else:
            yield Fields(line, {key.strip().casefold(): item for key, item in value.items()})


def _line_items(document: Document) -> Iterator[tuple[int, object]]:
    for line, text in document.numbered():
        try:
            yield line, json.loads(text)
        except (ValueError, RecursionError):
            yield line, None


def _array_items(document: Document) -> Iterator[tuple[int, object]]:
    """Each item with the line that it starts on, which `json.loads` does not tell."""
    text = "\n".join(document.lines)
    try:
        count = len(json.loads(text))
    except (ValueError, RecursionError) as error:
        problem = f"{getattr(error, 'msg', error)}. Mend the JSON array."
        raise document.error(getattr(error, "lineno", 1), problem) from None
    decoder = json.JSONDecoder()
    line, start, end = 1, 0, text.index("[") + 1
    for _ in range(count):
        gap = BETWEEN_ITEMS.match(text, end)
        assert gap is not None  # it may be empty
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        item, end = decoder.raw_decode(text, start)
        yield line, item
