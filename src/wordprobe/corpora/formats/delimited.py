"""A table with tabs, semicolons or commas, and with or without a header."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from wordprobe.corpora.formats.json_objects import Fields
from wordprobe.corpora.formats.labels import USUAL_NAMES, column_names, plain_label
from wordprobe.corpora.letters import has_script, share
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.settings import Columns
from wordprobe.corpora.text import MAX_LINE_CHARACTERS, Document
from wordprobe.errors import WordprobeError

QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class Row(NamedTuple):
    line: int
    cells: list[str]


class Header(NamedTuple):
    place: int | None  # among the rows, if the table has one
    names: list[str]  # of the columns, as far as they have any


FindHeader = Callable[[list[Row]], Header]


def read_delimited(
    document: Document, notes: Notes, find_header: FindHeader
) -> Iterator[Fields | MalformedLine]:
    """Each row's cells, under their column's name or else its number."""
    rows = _split(document, notes)
    place, names = find_header(rows)
    has_header, written = place is not None, list[str]()
    if place is None:
        width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    else:
        notes += Notes({"lines above the header, passed over": place})
        names = [""] * lacks_row_names(rows[place:]) + names
        width, written, rows = len(names), rows[place].cells, rows[place + 1 :]
    keys: list[str] = []
    for number, name in enumerate(names + [""] * (width - len(names)), 1):
        unnamed = f"column {number}" if str(number) in names else str(number)
        keys.append(name if name and name not in keys else unnamed)
    as_written = {cell.strip().casefold(): cell.strip() for cell in written}
    titles = [as_written.get(key, key) for key in keys]
    for line, cells in rows:
        spelled = [cell.strip().casefold() for cell in cells]
        if has_header and spelled == names:  # files were joined
            notes["skipped: a repeated header"] += 1
        elif has_header and sorted(spelled) == sorted(names):
            problem = "a second header, in another order. Give each table a source of its own."
            raise document.error(line, problem)
        elif len(cells) == width:
            yield Fields(line, dict(zip(keys, cells, strict=True)), titles)
        elif width == 1:  # so nothing in its rows parts cells
            yield Fields(line, {keys[0]: document.lines[line - 1]}, titles)
        else:
            problem = (
                f"{len(cells)} columns where the table has {width}. Remove a title, or put "
                "quotes round a text that holds the separator."
            )
            yield document.malformed(line, problem)


def lacks_row_names(rows: list[Row]) -> bool:
    """Whether the first row has no cell above the others' numbers, as R writes a header."""
    below = rows[1:100]
    is_numbered = (len(r.cells) == len(rows[0].cells) + 1 and r.cells[0].isdecimal() for r in below)
    return bool(below) and all(is_numbered)


def is_regular(document: Document) -> bool:
    """Whether its first rows have equally many cells, as lines of text with commas would not."""
    start = replace(document, lines=document.sample)
    try:
        widths = Counter(len(row.cells) for row in _split(start, Notes()))
    except WordprobeError:  # which the whole table will give again, if its first line is a header
        return not has_script(document.sample[0])
    width, count = widths.most_common(1)[0]
    return width == 1 or count >= 0.8 * widths.total() or not has_script(document.sample[0])


def task_header(document: Document, rows: list[Row]) -> Header:
    """The row with the usual or the stated names. Without one, the columns' order tells."""
    columns = document.columns
    known = {name for role in USUAL_NAMES for name in column_names(role, columns)}
    if header := header_by_name(document, rows, {name for name in known if not name.isdigit()}):
        return header
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    whole = [row for row in rows if len(row.cells) == width]
    return Header(None, _unnamed_columns(document, whole, columns))


def header_by_name(document: Document, rows: list[Row], known: set[str]) -> Header | None:
    """The first row that has one of the `known` names. Only a title may stand above it."""
    for place, (line, cells) in enumerate(rows[:10]):
        names = [cell.strip().casefold() for cell in cells]
        if not known.intersection(names):
            continue
        for above in rows[:place]:
            if len(above.cells) == len(cells) > 1 and all(map(str.strip, above.cells)):
                problem = f"this row stands above the header on line {line}. Move or remove it."
                raise document.error(above.line, problem)
        for name in sorted(known):
            if names.count(name) > 1:
                raise document.error(line, f"two columns are named {name}. Rename one.")
        return Header(place, names)
    return None


def _unnamed_columns(document: Document, rows: list[Row], columns: Columns) -> list[str]:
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
    in_script = [any(map(has_script, column)) for column in by_column[:-1]]
    is_numbered |= in_script == [False, True]  # ids, such as `n1`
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


def _split(document: Document, notes: Notes) -> list[Row]:
    lines = document.numbered()
    sample = [text for _, text in lines[:100]]
    delimiter = document.delimiter or max("\t;,", key=lambda mark: sum(mark in t for t in sample))
    if delimiter == "\t" and _is_plainly_tabbed([text for _, text in lines]):
        rows = [Row(line, [_unquote(cell) for cell in text.split("\t")]) for line, text in lines]
    else:
        rows = _parse_quoted(document, delimiter)
        _check_long_rows(document, rows, delimiter, notes)
    rows = [row for row in rows if "".join(row.cells).strip()]
    if not rows:
        raise document.error(1, "the table is empty. Give one with texts and labels.")
    while all(len(cells) > 2 and not cells[-1].strip() for _, cells in rows):
        rows = [Row(line, cells[:-1]) for line, cells in rows]  # a separator ends every row
    return rows


def _parse_quoted(document: Document, delimiter: str) -> list[Row]:
    """Each row with the line that it starts on, which is where a stray quote opens."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    reader = csv.reader((f"{t}\n" for t in document.lines), delimiter=delimiter, strict=True)
    rows, start = [], 1
    try:
        for cells in reader:
            rows.append(Row(start, cells))
            start = reader.line_num + 1
    except csv.Error as error:
        raise document.error(start, f"{error}. Mend the quotes.") from None
    return rows


def _check_long_rows(document: Document, rows: list[Row], delimiter: str, notes: Notes) -> None:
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
