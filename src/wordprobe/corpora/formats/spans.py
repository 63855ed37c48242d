"""Entities as JSON spans: CLUENER's, or a list beside the text."""

from collections.abc import Iterator
from itertools import accumulate, islice
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field, TypeAdapter

from wordprobe.corpora.formats.json_objects import TEXTS, Fields, read_objects
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.records import Sentence, Span, locate
from wordprobe.corpora.text import Document

EXPECTED = (
    'expected a "text", and "entities" that each have a "type" and a "span" of their start and '
    'end; or CLUENER\'s "label": {type: {name: [[first, last]]}}.'
)
LISTS = ("entities", "spans", "label", "labels")
BY_TYPE = TypeAdapter(dict[str, dict[str, list[tuple[int, int]]]])


def _any_of(*names: str | AliasPath, **default: Any) -> Any:
    return Field(validation_alias=AliasChoices(*names), **default)


class _Entity(BaseModel):
    start: int = _any_of("start", "start_offset", "start_idx", AliasPath("span", 0))
    end: int = _any_of("end", "end_offset", "end_idx", AliasPath("span", 1))
    label: str = _any_of("type", "label", AliasPath("labels", 0))
    name: str | None = _any_of("name", "text", "entity", "word", "mention", "value", default=None)


def looks_like_spans(document: Document) -> bool:
    rows = islice(read_objects(document), 200) if document.is_json else ()
    found = (v for row in rows if isinstance(row, Fields) for v in _lists(document, row.values))
    firsts = (value[0] if value and isinstance(value, list) else value for value in found)
    return any(first and isinstance(first, dict | list) for first in firsts)


def _lists(document: Document, values: dict[str, Any]) -> list[Any]:
    """What may be a row's entities. Label Studio keeps them under a name of the user's choice."""
    if stated := document.columns.label:
        names = [str(stated).casefold()]
    else:
        names = [*LISTS, *(name for name, value in values.items() if _is_label_studios(value))]
    return [values[name] for name in names if isinstance(values.get(name), list | dict)]


def _is_label_studios(value: Any) -> bool:
    first = value[0] if value and isinstance(value, list) else None
    return isinstance(first, dict) and {"start", "labels"} <= first.keys()


def read_spans(document: Document, notes: Notes) -> Iterator[Sentence | MalformedLine]:
    for fields in read_objects(document):
        record = fields if isinstance(fields, MalformedLine) else _sentence(document, fields, notes)
        if isinstance(record, MalformedLine) or record.words:
            yield record
        else:
            notes["skipped: empty text"] += 1


def _entities(document: Document, values: dict[str, Any]) -> Iterator[_Entity]:
    # Label Studio leaves the list out where it is empty. Elsewhere that is refused below.
    listed = next(iter(_lists(document, values)), [] if "annotation_id" in values else [None])
    if isinstance(listed, dict):
        for label, names in BY_TYPE.validate_python(listed).items():
            for name, places in names.items():
                yield from (_Entity(start=a, end=b + 1, label=label, name=name) for a, b in places)
        return
    for item in listed:
        if isinstance(item, list):  # as spaCy and doccano write it
            item = dict(zip(("start", "end", "type"), item, strict=True))
        yield _Entity.model_validate(item)


def _sentence(document: Document, fields: Fields, notes: Notes) -> Sentence | MalformedLine:
    names = [str(document.columns.text).casefold()] if document.columns.text else TEXTS
    text = next((fields.values[name] for name in names if name in fields.values), None)
    if text is None:
        problem = f"no text among: {', '.join(fields.values)}."
        return document.malformed(fields.line, f"{problem} Name it with --column, or `columns`.")
    try:
        annotated = list(_entities(document, fields.values))
    except ValueError:
        text = None
    if not isinstance(text, str):
        return document.malformed(fields.line, EXPECTED)
    # No sentence keeps white space, so offsets count the other characters.
    offsets = list(accumulate((not c.isspace() for c in text), initial=0))
    spans = set()
    for entity in annotated:
        if entity.name is None and not 0 <= entity.start < entity.end <= len(text):
            problem = f"{entity.start} to {entity.end} is no span. Its end must be exclusive."
            return document.malformed(fields.line, problem)
        name = text[entity.start : entity.end] if entity.name is None else entity.name
        start = locate(text, name, entity.start) if name.strip() else None
        if start is None:
            return document.malformed(fields.line, f"'{name[:40]}' is not in the text.")
        notes["span offsets repaired"] += (entity.start, entity.end) != (start, start + len(name))
        spans.add(Span(offsets[start], offsets[start + len(name)], entity.label))
    entities = _outermost(spans)
    notes["entities dropped: they overlap another"] += len(spans) - len(entities)
    characters = tuple("".join(text.split()))
    return Sentence(characters, phrases=entities, line=fields.line, entities=entities)


def _outermost(spans: set[Span]) -> tuple[Span, ...]:
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end, span.label)):
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
    return tuple(kept)
