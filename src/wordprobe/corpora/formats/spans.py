"""Entities as spans in JSON, as CLUENER writes them: type, name, first and last character."""

from collections.abc import Iterator
from itertools import accumulate

from pydantic import BaseModel, ValidationError

from wordprobe.corpora.faults import Fault, Notes
from wordprobe.corpora.formats.json_objects import Fields, looks_like_json, read_objects
from wordprobe.corpora.records import Sentence, Span, locate
from wordprobe.corpora.text import Document

EXPECTED = 'expected entities as {"text": ..., "label": {type: {name: [[first, last]]}}}.'


class _Annotated(BaseModel):
    text: str
    label: dict[str, dict[str, list[tuple[int, int]]]]


def looks_like_spans(document: Document) -> bool:
    """Any JSON comes here, so that none is ever read as words."""
    return looks_like_json(document)


def read_spans(document: Document, notes: Notes) -> Iterator[Sentence | Fault]:
    for fields in read_objects(document):
        record = fields if isinstance(fields, Fault) else _sentence(document, fields, notes)
        if isinstance(record, Fault) or record.words:
            yield record
        else:
            notes["skipped: empty text"] += 1


def _sentence(document: Document, fields: Fields, notes: Notes) -> Sentence | Fault:
    try:
        annotated = _Annotated.model_validate(fields.values)
    except ValidationError:
        return document.fault(fields.line, EXPECTED)
    # No sentence keeps white space, so offsets count the other characters.
    offsets = list(accumulate((not c.isspace() for c in annotated.text), initial=0))
    spans = set()
    for label, names in annotated.label.items():
        for name, places in names.items():
            for first, last in places:
                start = locate(annotated.text, name, first) if name.strip() else None
                if start is None:
                    return document.fault(fields.line, f"'{name[:40]}' is not in the text.")
                notes["span offsets repaired"] += (first, last + 1) != (start, start + len(name))
                spans.add(Span(offsets[start], offsets[start + len(name)], label))
    entities = _outermost(spans)
    notes["entities dropped: they overlap another"] += len(spans) - len(entities)
    characters = tuple("".join(annotated.text.split()))
    return Sentence(characters, phrases=entities, line=fields.line, entities=entities)


def _outermost(spans: set[Span]) -> tuple[Span, ...]:
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end, span.label)):
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
    return tuple(kept)
