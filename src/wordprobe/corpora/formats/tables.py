"""Texts or pairs with a label: JSON Lines, or a table with tabs, semicolons or commas."""

import csv
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Any

from wordprobe.corpora.records import Example, Span, locate
from wordprobe.corpora.settings import Columns
from wordprobe.corpora.text import MAX_LINE_CHARACTERS, Document

USUAL_NAMES = {
    "text": ("text", "sentence", "sentence1", "text_a", "premise", "abst", "review"),
    "pair": ("pair", "sentence2", "text_b", "hypothesis", "keyword"),
    "label": ("label",),
}
DECIMAL = re.compile(r"-?\d+([.,]\d+(e[-+]\d+)?|e[-+]\d+)")
NO_VALUE = re.compile(r"|nan|-?inf|#n/a|#[a-z/0]+[!?]")  # as pandas and spreadsheets write it
JSON_LINE = re.compile(r'\s*\[?\s*\{\s*("|$)')
QUOTED = re.compile(r'"((?:[^"]|"")*)"')
Row = tuple[int, dict[str, Any]]


def read_table(document: Document, columns: Columns, notes: Counter[str]) -> Iterator[Example]:
    is_json = any(JSON_LINE.match(text) for _, text in document.numbered()[:3])
    for line, row in _json_rows(document) if is_json else _delimited_rows(document, columns):
        text, pair, label = (_cell(document, line, row, role, columns) for role in USUAL_NAMES)
        if label.strip() == "-":
            notes["skipped: the annotators disagreed"] += 1
        elif not text.strip() or NO_VALUE.fullmatch(plain_label(label)):
            raise document.error(line, "the text or the label has no value. Fill it in.")
        else:
            spans = _marked_spans(document, line, text, row.get("target"), notes)
            origin = f"{document.name}, line {line}"
            text = text if spans else text.strip()
            yield Example(text, pair.strip(), plain_label(label), spans, origin)


def plain_label(label: object) -> str:
    """`1`, `"1"` and `1.0` are one label, as are `true` and `TRUE`."""
    text = unicodedata.normalize("NFKC", str(label)).strip().casefold()
    return f"{float(text.replace(',', '.')):.12g}" if DECIMAL.fullmatch(text) else text


def _names(role: str, columns: Columns) -> tuple[str, ...]:
    stated = getattr(columns, role)
    return USUAL_NAMES[role] if stated is None else (str(stated).casefold(),)


def _cell(document: Document, line: int, row: dict[str, Any], role: str, columns: Columns) -> str:
    name = next((name for name in _names(role, columns) if name in row), None)
    if name is None:
        if role == "pair" and columns.pair is None:
            return ""
        found = ", ".join(key for key in row if not key.isdigit()) or f"1 to {len(row)}"
        problem = f"no {role} column among: {found}. Name it with `columns: {{{role}: ...}}`."
        raise document.error(line, problem)
    value = row[name]
    if isinstance(value, list):
        return "，".join(map(str, value))
    return "" if value is None else str(value)


def _json_rows(document: Document) -> Iterator[Row]:
    for line, text in document.numbered():
        try:
            record = json.loads(text)
            json.dumps(record, ensure_ascii=False).encode()  # half a surrogate pair is no text
            row = {key.strip().casefold(): value for key, value in record.items()}
        except (ValueError, AttributeError, RecursionError):
            raise document.error(line, "expected one JSON object on each line.") from None
        yield line, row


def _delimited_rows(document: Document, columns: Columns) -> Iterator[Row]:
    rows = _split(document)
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    named = {name for role in USUAL_NAMES for name in _names(role, columns) if not name.isdigit()}
    headers = [line for line, cells in rows[:10] if named & {c.strip().casefold() for c in cells}]
    if headers and headers[0] != rows[0][0]:
        problem = f"this stands above the header on line {headers[0]}. Remove it."
        raise document.error(rows[0][0], problem)
    if headers:
        names = [cell.strip().casefold() for cell in rows.pop(0)[1]]
        for name in sorted(named):
            if names.count(name) > 1:
                raise document.error(headers[0], f"two columns are named {name}. Rename one.")
        width = len(names)
    for line, cells in rows:
        if len(cells) != width:
            problem = (
                f"{len(cells)} columns where the table has {width}. Remove a title, or put "
                "quotes round a text that holds the separator."
            )
            raise document.error(line, problem)
    if not headers:
        names = _unnamed_columns(document, rows, columns)
    for line, cells in rows:
        numbered = {str(number): cell for number, cell in enumerate(cells, 1)}
        yield line, numbered | dict(zip(names, cells, strict=False))


def _unnamed_columns(
    document: Document, rows: list[tuple[int, list[str]]], columns: Columns
) -> list[str]:
    """Without a header, the columns are the text, perhaps its pair, and the label."""
    if isinstance(columns.label, int):
        return []
    by_column = list(zip(*(cells for _, cells in rows), strict=True))
    labels = [plain_label(label) for label in by_column[-1]]
    remedy = "Add the header `text,label`, or name the columns with `columns`."
    is_numbered = all(cell.strip().isdigit() for cell in by_column[0])
    if len(by_column) not in (2, 3) or is_numbered or len(set(by_column[0])) < len(set(labels)):
        raise document.error(rows[0][0], f"cannot tell the text from the label. {remedy}")
    if labels.count(labels[0]) == 1 < len(labels) - len(set(labels)):
        problem = f"no other row has the label '{labels[0]}', so this may be a header. {remedy}"
        raise document.error(rows[0][0], problem)
    return ["text", "label"] if len(by_column) == 2 else ["text", "pair", "label"]


def _split(document: Document) -> list[tuple[int, list[str]]]:
    lines = document.numbered()
    sample = [text for _, text in lines[:100]]
    delimiter = max("\t;,", key=lambda mark: sum(mark in text for text in sample))
    if delimiter == "\t" and len({text.count("\t") for _, text in lines}) == 1:
        # Most tab-separated files leave their quotes bare, which a CSV parser would swallow.
        rows = [(line, [_unquote(cell) for cell in text.split("\t")]) for line, text in lines]
    else:
        csv.field_size_limit(MAX_LINE_CHARACTERS)
        reader = csv.reader((f"{t}\n" for t in document.lines), delimiter=delimiter, strict=True)
        try:
            rows = [(reader.line_num, cells) for cells in reader]
        except csv.Error as error:
            raise document.error(reader.line_num, f"{error}. Mend the quotes.") from None
    rows = [(line, cells) for line, cells in rows if "".join(cells).strip()]
    if not rows:
        raise document.error(1, "the table is empty. Give one with texts and labels.")
    while all(len(cells) > 2 and not cells[-1].strip() for _, cells in rows):
        rows = [(line, cells[:-1]) for line, cells in rows]  # a separator ends every row
    return rows


def _unquote(cell: str) -> str:
    match = QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def _marked_spans(
    document: Document, line: int, text: str, target: object, notes: Counter[str]
) -> tuple[Span, ...]:
    """The noun and the pronoun of a Winograd schema, as CLUE writes them."""
    if not isinstance(target, dict):
        return ()
    spans = []
    for name in ("span1", "span2"):
        wanted, stated = str(target.get(f"{name}_text", "")), target.get(f"{name}_index")
        start = locate(text, wanted, stated) if isinstance(stated, int) else None
        if start is None:
            raise document.error(line, f"{name} is not in the text. Mend its text and index.")
        notes["span offsets repaired"] += start != stated
        spans.append(Span(start, start + len(wanted), name))
    return tuple(spans)
