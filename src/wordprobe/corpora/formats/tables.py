"""Texts or pairs with a label: JSON, fastText's lines, or a delimited table."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice

from wordprobe.corpora.formats.delimited import task_header
from wordprobe.corpora.formats.json_objects import Fields
from wordprobe.corpora.formats.labels import USUAL_NAMES, column_names, plain_label
from wordprobe.corpora.formats.rows import read_rows, reads_as_total
from wordprobe.corpora.letters import has_script, share
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.records import Example, Span, locate
from wordprobe.corpora.settings import Columns
from wordprobe.corpora.text import Document

NO_VALUE = re.compile(r"|nan|-?inf|#n/a|#[a-z/0]+[!?]")  # as pandas and spreadsheets write it
KEYWORD_COLUMNS = ("keyword", "keywords")  # CSL's pair, and what TNEWS has beside its text
SHORTEST_UNREAD_TEXT = 5
FASTTEXT_MARK = "__label__"
FASTTEXT_FIRST = re.compile(r"\s*__label__(?P<label>[^\s,]+)\s*,?(?P<text>.*)")
FASTTEXT_LAST = re.compile(r"(?P<text>[^\t]*)\s__label__(?P<label>\S+)\s*")


def read_table(document: Document, notes: Notes) -> Iterator[Example | MalformedLine]:
    columns = document.columns
    if columns == Columns() and share(map(_match_fasttext, document.sample)) > 0.5:
        rows = list(_read_fasttext(document))
    else:
        rows = list(read_rows(document, notes, partial(task_header, document)))
    for row in _without_totals(rows, columns, notes):
        if isinstance(row, MalformedLine):
            yield row
        elif (record := _example(document, row, columns, notes)) is not None:
            yield record


def _match_fasttext(line: str) -> re.Match[str] | None:
    if FASTTEXT_MARK not in line:
        return None
    return FASTTEXT_FIRST.fullmatch(line) or FASTTEXT_LAST.fullmatch(line)


def _read_fasttext(document: Document) -> Iterator[Fields | MalformedLine]:
    for number, line in document.numbered():
        match = _match_fasttext(line)
        if match and line.count(FASTTEXT_MARK) == 1:
            yield Fields(number, match.groupdict())
        else:
            yield document.malformed(number, f"expected a text and exactly one {FASTTEXT_MARK}.")


def _without_totals(
    rows: list[Fields | MalformedLine], columns: Columns, notes: Notes
) -> Iterator[Fields | MalformedLine]:
    """Drop rows of totals. Above the last row, one whose label is a class is an example."""
    totals = {i for i, row in enumerate(rows) if isinstance(row, Fields) and reads_as_total(row)}
    labels = [_cell(row, "label", columns) if isinstance(row, Fields) else None for row in rows]
    classes = Counter(label for index, label in enumerate(labels) if index not in totals)
    for index, row in enumerate(rows):
        if index in totals and (index == len(rows) - 1 or not classes[labels[index]]):
            notes["skipped: a row of totals"] += 1
        else:
            yield row


def _example(
    document: Document, row: Fields, columns: Columns, notes: Notes
) -> Example | MalformedLine | None:
    cells = {role: _cell(row, role, columns) for role in USUAL_NAMES}
    for role, cell in cells.items():
        if cell is None and (role != "pair" or columns.pair is not None):
            return document.malformed(row.line, no_column(role, role, row))
    text, pair, label = (cell or "" for cell in cells.values())
    if label.strip() == "-":
        notes["skipped: the annotators disagreed"] += 1
        return None
    if not text.strip():
        notes["skipped: empty text"] += 1
        return None
    if NO_VALUE.fullmatch(plain_label(label)):
        return document.malformed(
            row.line, "the label has no value, or is a class column's -1 for none."
        )
    if isinstance(row.values.get("label"), dict) and columns.label is None:
        return document.malformed(
            row.line, "the label holds spans. Use the file as a tagging task."
        )
    if oddity := _odd_shape(row, columns):
        return document.malformed(row.line, oddity)
    _count_unread(row, (text, pair, label), notes)
    spans = _marked_spans(text, row.values.get("target"), notes)
    if spans is None:
        return document.malformed(row.line, "span1 or span2 is not in the text.")
    text = text if spans else text.strip()
    return Example(text, pair.strip(), plain_label(label), spans, document.name, row.line)


def no_column(what: str, role: str, row: Fields) -> str:
    found = ", ".join(name for name in row.values if not name.isdigit())
    flag = "--column" if role == "text" else f"--{role}-column"
    return (
        f"no {what} column among: {found or f'1 to {len(row.values)}'}. Name it with "
        f"`columns: {{{role}: ...}}`, or for `stats` with {flag}."
    )


def _odd_shape(row: Fields, columns: Columns) -> str | None:
    """What is wrong with a cell whose brackets or several values would be read as one text."""
    for role in USUAL_NAMES:
        value = row.values.get(_column(row, role, columns) or "")
        items = value if isinstance(value, list) else [value]
        if role == "label" and len(items) > 1:
            return "this has several labels. Give each text one."
        if any(isinstance(item, list | dict) for item in items):
            return f"the {role} is nested. Give it as a string."
    return None


def _count_unread(row: Fields, read: tuple[str, ...], notes: Notes) -> None:
    """A second text under an unknown name would otherwise be lost without a word."""
    for name, value in row.values.items():
        cell = _as_text(name, value) if isinstance(value, str | list) else ""
        is_text = len(cell) >= SHORTEST_UNREAD_TEXT and has_script(cell)
        if is_text and cell not in read and not (name.isdigit() or name in KEYWORD_COLUMNS):
            notes[f"rows with unread text in '{name}', which `columns` can name as the pair"] += 1


def _column(row: Fields, role: str, columns: Columns) -> str | None:
    if isinstance(number := getattr(columns, role), int):
        return next(islice(row.values, number - 1, None), None)
    return next((name for name in column_names(role, columns) if name in row.values), None)


def _cell(row: Fields, role: str, columns: Columns) -> str | None:
    """The text in the column that plays `role`, or None if there is no such column."""
    name = _column(row, role, columns)
    return None if name is None else _as_text(name, row.values[name])


def _as_text(name: str, value: object) -> str:
    if not isinstance(value, list):
        return "" if value is None else str(value)
    if name in KEYWORD_COLUMNS:
        return "，".join(map(str, value))
    text = ""
    for word in map(str, value):
        edges = text[-1:] + word[:1]
        would_merge = len(edges) == 2 and edges.isascii() and edges.isalpha()  # Latin words
        text += f" {word}" if would_merge else word
    return text


def _marked_spans(text: str, target: object, notes: Notes) -> tuple[Span, ...] | None:
    """The noun and the pronoun of a Winograd schema as CLUE writes them, or None if one is lost."""
    if not isinstance(target, dict):
        return ()
    spans = []
    for name in ("span1", "span2"):
        wanted, stated = str(target.get(f"{name}_text", "")), target.get(f"{name}_index")
        start = locate(text, wanted, stated) if isinstance(stated, int) else None
        if start is None:
            return None
        notes["span offsets repaired"] += start != stated
        spans.append(Span(start, start + len(wanted), name))
    return tuple(spans)
