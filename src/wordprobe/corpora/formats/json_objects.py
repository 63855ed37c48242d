"""JSON as rows: an object on each line, an array of them, or one object that holds a table."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from wordprobe.corpora.malformed import MalformedLine
from wordprobe.corpora.records import SURROGATE
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError

BETWEEN_ITEMS = re.compile(r"\s*(,|(\]\s*\Z)|(?<=\[))\s*")
ARRAY_OF_ITEMS = re.compile(r"\s*\[\s*(\{|\[)")
TOO_DEEP = "this JSON is nested too deeply. Give each record's values as plain lists."
WORDS = "words"  # the name that a bare list gets
MOST_COLUMNS = 8  # an object with more keys of one kind has a sentence under each
USUAL_WORDS = ("tokens", WORDS)
TEXTS = ("text", "sentence", "content", "data")


class Fields(NamedTuple):
    """A JSON object or a table's row, with its names in lower case."""

    line: int
    values: dict[str, Any]
    titles: Sequence[str] = ()  # those names, as they were written

    @property
    def titled(self) -> dict[str, Any]:
        has_titles = len(set(self.titles)) == len(self.values)
        return dict(
            zip(self.titles if has_titles else self.values, self.values.values(), strict=True)
        )


def read_objects(document: Document) -> Iterator[Fields | MalformedLine]:
    start = "\n".join(document.sample[:2])
    is_array = ARRAY_OF_ITEMS.match(start) and not re.search(r"\]\s*\n\s*\[", start)  # or lines
    try:
        items = _array_items(document) if is_array else _rows_of_whole(document)
        for line, value in items or _line_items(document):
            value = {WORDS: value} if isinstance(value, list) else value
            if not isinstance(value, dict):
                yield document.malformed(line, "expected one JSON object.")
            elif SURROGATE.search(json.dumps(value, ensure_ascii=False)):
                yield document.malformed(line, "this holds half a character, which is no text.")
            else:
                yield _fields(document, line, value)
    except RecursionError:
        raise WordprobeError(f"{document.name}: {TOO_DEEP}") from None


def _fields(document: Document, line: int, value: dict[str, Any]) -> Fields | MalformedLine:
    if isinstance(value.get("data"), dict) and isinstance(value.get("annotations"), list):
        try:
            value = _from_label_studio(value)
        except (KeyError, TypeError, AttributeError):
            return document.malformed(line, "expected Label Studio's annotations, with results.")
        except ValueError as error:
            return document.malformed(line, str(error))
    return Fields(line, {key.strip().casefold(): item for key, item in value.items()}, list(value))


def _from_label_studio(task: dict[str, Any]) -> dict[str, Any]:
    """A task of its full export, as its short export has it: the data beside the `label`."""
    kept = [found for found in task["annotations"] if not found.get("was_cancelled")]
    labels = [[part["value"] for part in found["result"] if "value" in part] for found in kept]
    if not labels:
        raise ValueError("nobody has annotated this text.")
    if any(sorted(map(str, other)) != sorted(map(str, labels[0])) for other in labels):
        raise ValueError("this text's annotations disagree. Keep one.")
    spans = [value for value in labels[0] if "start" in value]
    choices = [choice for value in labels[0] for choice in value.get("choices", ())]
    return task["data"] | {"label": spans or choices} | ({"choice": choices} if choices else {})


def _rows_of_whole(document: Document) -> list[tuple[int, object]]:
    """The rows of a file that is one object, or one list of strings. Any other file gives none."""
    try:
        whole = json.loads("\n".join(document.lines))
    except ValueError:
        return []
    if isinstance(whole, dict) and not _is_one_record(whole):
        return list(enumerate(_rows_in(whole), 1))
    return [(document.numbered()[0][0], whole)]


def _rows_in(whole: dict[str, Any]) -> Iterable[object]:
    """An object may have a key for each column, a key for each row, or a list of the rows."""
    values = list(whole.values())
    lists = [value for value in values if isinstance(value, list) and value]
    if all(isinstance(value, dict) for value in values):  # as pandas writes it, either way round
        inner = dict.fromkeys(key for value in values for key in value)
        if len(whole) > len(inner) and not all(map(str.isdecimal, inner)):
            return values
        return [{name: column.get(key) for name, column in whole.items()} for key in inner]
    if whole.keys() - {"index"} == {"columns", "data"} and _are_all(list, whole["data"]):
        return [dict(zip(map(str, whole["columns"]), row, strict=False)) for row in whole["data"]]
    if len(lists) == 1 and _are_all(dict, lists[0]):
        return lists[0]
    if len(lists) == len(whole) and len(set(map(len, lists))) == 1:
        return [dict(zip(whole, cells, strict=True)) for cells in zip(*lists, strict=True)]
    if len(whole) > MOST_COLUMNS and (_are_all(list, values) or _are_all(str, values)):
        return [{WORDS: value} for value in values]
    return [whole]


def _is_one_record(whole: dict[str, Any]) -> bool:
    """Whether it has one sentence's text, or the list of that sentence's words."""
    lists = (whole[name] for name in USUAL_WORDS if isinstance(whole.get(name), list))
    has_words = any(all(isinstance(w, str) and " " not in w.strip() for w in ws) for ws in lists)
    return has_words or any(isinstance(whole.get(name), str) for name in TEXTS)


def _are_all(kind: type, items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(item, kind) for item in items)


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
