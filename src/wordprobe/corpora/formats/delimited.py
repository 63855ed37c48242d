"""A table with tabs, semicolons or commas, and with or without a header."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from wordprobe.corpora.formats.json_objects import Fields
from wordprobe.corpora.formats.labels import USUAL_NAMES, column_names, plain_label
from wordprobe.corpora.letters import share
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.settings import Columns
from wordprobe.corpora.text import MAX_LINE_CHARACTERS, Document

QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_delimited(
    document: Document, columns: Columns, notes: Notes
) -> Iterator[Fields | MalformedLine]:
    """Each row's cells, under their column's number and under its name."""
    rows = _split(document, notes)
    names = _header(document, rows, columns)
    has_header = bool(names)
    if has_header:
        header, *rows = rows
        width = len(header.cells)
    else:
        width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
        names = _unnamed_columns(document, [r for r in rows if len(r.cells) == width], columns)
    for line, cells in rows:
        spelled = [cell.strip().casefold() for cell in cells]
        if has_header and spelled == names:  # files were joined
            notes["skipped: a repeated header"] += 1
        elif has_header and sorted(spelled) == sorted(names):
            problem = "a second header, in another order. Give each table a source of its own."
            raise document.error(line, problem)
        elif len(cells) == width:
            numbered = {str(number): cell for number, cell in enumerate(cells, 1)}
            yield Fields(line, numbered | dict(zip(names, cells, strict=False)))
        else:
            problem = (
                f"{len(cells)} columns where the table has {width}. Remove a title, or put "
                "quotes round a text that holds the separator."
            )
            yield document.malformed(line, problem)


def _header(document: Document, rows: list[_Row], columns: Columns) -> list[str]:
    """The names in the first row, or none if it is no header."""
    known = {name for role in USUAL_NAMES for name in column_names(role, columns)}
    known = {name for name in known if not name.isdigit()}
    for line, cells in rows[:10]:
        names = [cell.strip().casefold() for cell in cells]
        if not known.intersection(names):
            continue
        if line != rows[0].line:
            problem = f"this stands above the header on line {line}. Remove it."
            raise document.error(rows[0].line, problem)
        for name in sorted(known):
            if names.count(name) > 1:
                raise document.error(line, f"two columns are named {name}. Rename one.")
        return names
    return []


def _unnamed_columns(document: Document, rows: list[_Row], columns: Columns) -> list[str]:
    """Without a header, the label is last or first, and the others are the text and its pair."""
    if isinstance(columns.label, int):
        return []
    by_column = list(zip(*(row.cells for row in rows), strict=True))
    first, last = by_column[0], by_column[-1]
    is_shorter = len("".join(first)) < len("".join(last)) and len(set(first)) < len(set(last))
    starts_with_label = is_shorter and 2 * len(set(first)) <= len(rows)
    if starts_with_label:
        by_column.append(by_column.pop(0))
    labels = [plain_label(label) for label in by_column[-1]]
    remedy = "Add the header `text,label`, or name the columns with `columns`."
    is_numbered = share(cell.strip().isdigit() for cell in by_column[0]) > 0.5
    if len(by_column) not in (2, 3) or is_numbered or len(set(by_column[0])) < len(set(labels)):
        raise document.error(rows[0].line, f"cannot tell the text from the label. {remedy}")
    # Joined files repeat their header, so copies of the first row are no other rows.
    alike = [row.cells for row, label in zip(rows, labels, strict=True) if label == labels[0]]
    repeats = len(labels) - len(alike) - len(set(labels) - {labels[0]})
    if repeats > 1 and all(cells == alike[0] for cells in alike):
        problem = f"no other row has the label '{labels[0]}', so this may be a header. {remedy}"
        raise document.error(rows[0].line, problem)
    texts = ["text", "pair"][: len(by_column) - 1]
    return ["label", *texts] if starts_with_label else [*texts, "label"]


def _split(document: Document, notes: Notes) -> list[_Row]:
    lines = document.numbered()
    sample = [text for _, text in lines[:100]]
    delimiter = max("\t;,", key=lambda mark: sum(mark in text for text in sample))
    if delimiter == "\t" and _is_plainly_tabbed([text for _, text in lines]):
        rows = [_Row(line, [_unquote(cell) for cell in text.split("\t")]) for line, text in lines]
    else:
        rows = _parse_quoted(document, delimiter)
        _check_long_rows(document, rows, delimiter, notes)
    rows = [row for row in rows if "".join(row.cells).strip()]
    if not rows:
        raise document.error(1, "the table is empty. Give one with texts and labels.")
    while all(len(cells) > 2 and not cells[-1].strip() for _, cells in rows):
        rows = [_Row(line, cells[:-1]) for line, cells in rows]  # a separator ends every row
    return rows


def _parse_quoted(document: Document, delimiter: str) -> list[_Row]:
    """Each row with the line that it starts on, which is where a stray quote opens."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    reader = csv.reader((f"{t}\n" for t in document.lines), delimiter=delimiter, strict=True)
    rows, start = [], 1
    try:
        for cells in reader:
            rows.append(_Row(start, cells))
            start = reader.line_num + 1
    except csv.Error as error:
        raise document.error(start, f"{error}. Mend the quotes.") from None
    return rows


def _check_long_rows(document: Document, rows: list[_Row], delimiter: str, notes: Notes) -> None:
    """A quoted text may have line breaks, but a stray quote swallows the rows that follow."""
    long_rows = [row for row in rows if any("\n" in cell for cell in row.cells)]
    if not long_rows:
        return
    values = {(i, cell) for row in rows for i, cell in enumerate(row.cells) if cell.strip()}
    for first, cells in long_rows:
        last = first + "".join(cells).count("\n")
        split = (line.split(delimiter) for line in document.lines[first - 1 : last])
        # One of its lines rightly holds the label. A second that does is a row of its own.
        like_rows = sum(
            len(parts) == len(cells) and not values.isdisjoint(enumerate(parts)) for parts in split
        )
        if like_rows > 1:
            problem = (
                f"a quote opens here and closes on line {last}, round lines that look like rows. "
                "Remove the stray quotes. If it is one text, save the table as JSON Lines."
            )
            raise document.error(first, problem)
    notes["rows with a line break inside quotes"] += len(long_rows)


def _is_plainly_tabbed(lines: list[str]) -> bool:
    """Whether quotes are mere text, as in most such files. A CSV parser would swallow them.

    They are, unless one might explain a line with an unusual number of tabs.
    """
    usual = Counter(line.count("\t") for line in lines).most_common(1)[0][0]
    return not any('"' in line for line in lines if line.count("\t") != usual)


def _unquote(cell: str) -> str:
    match = QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell
