"""JSON objects, one on each line or all in an array."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from wordprobe.corpora.malformed import MalformedLine
from wordprobe.corpora.records import SURROGATE
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError

BETWEEN_ITEMS = re.compile(r"\s*(,|(\]\s*\Z)|(?<=\[))\s*")
ARRAY_OF_ITEMS = re.compile(r"\s*\[\s*(\{|\[)")
TOO_DEEP = "this JSON is nested too deeply. Give each record's values as plain lists."
WORDS = "words"  # the name that a bare list gets


class Fields(NamedTuple):
    """A JSON object or a table's row, with its names in lower case."""

    line: int
    values: dict[str, Any]


def read_objects(document: Document) -> Iterator[Fields | MalformedLine]:
    start = "\n".join(document.sample[:2])
    is_array = ARRAY_OF_ITEMS.match(start) and not re.search(r"\]\s*\n\s*\[", start)  # or lines
    try:
        for line, value in _array_items(document) if is_array else _line_items(document):
            value = {WORDS: value} if isinstance(value, list) else value
            if not isinstance(value, dict):
                yield document.malformed(line, "expected one JSON object.")
            elif SURROGATE.search(json.dumps(value, ensure_ascii=False)):
                yield document.malformed(line, "this holds half a character, which is no text.")
            else:
                yield Fields(line, {key.strip().casefold(): item for key, item in value.items()})
    except RecursionError:
        raise WordprobeError(f"{document.name}: {TOO_DEEP}") from None


def _line_items(document: Document) -> Iterator[tuple[int, object]]:
    for line, text in document.numbered():
        try:
            yield line, json.loads(text)
        except ValueError:
            yield line, None


def _array_items(document: Document) -> Iterator[tuple[int, object]]:
    """Each item with the line that it starts on, which `json.loads` does not tell."""
    text, decoder = "\n".join(document.lines), json.JSONDecoder()
    line, start, end = 1, 0, text.index("[") + 1
    try:
        while (gap := BETWEEN_ITEMS.match(text, end)) and not gap[2]:
            line, start = line + text.count("\n", start, gap.end()), gap.end()
            item, end = decoder.raw_decode(text, start)
            yield line, item
        if not gap:
            raise json.JSONDecodeError("Expecting ',' or the array's end", text, end)
    except ValueError as error:
        problem = f"{getattr(error, 'msg', error)}. Mend the JSON array."
        raise document.error(getattr(error, "lineno", line), problem) from None
