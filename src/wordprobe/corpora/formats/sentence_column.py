"""A table's column of sentences, as a document that any of the formats can read."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from wordprobe.corpora.formats.columns import looks_like_columns
from wordprobe.corpora.formats.conllu import looks_like_conllu
from wordprobe.corpora.formats.delimited import (
    Header,
    Row,
    header_by_name,
    is_regular,
    lacks_row_names,
)
from wordprobe.corpora.formats.json_objects import USUAL_WORDS, Fields
from wordprobe.corpora.formats.lists import USUAL_TAGS
from wordprobe.corpora.formats.positions import POSITION_TAG
from wordprobe.corpora.formats.rows import read_rows, reads_as_total
from wordprobe.corpora.formats.spans import looks_like_spans
from wordprobe.corpora.formats.vertical import looks_vertical
from wordprobe.corpora.letters import has_script, is_script, share
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.settings import Columns
from wordprobe.corpora.text import Document

SAMPLE_ROWS, HEADER_ROWS = 200, 10
LONGEST_NAME = 8  # of a column, in letters of the text's script
LONGEST_MEAN_WORD = 8
WHOLE = 0.9  # of the longest column's letters. A shorter one holds keywords, or another text.
MINOR = 0.3
MISSING = ("NA", "NaN", "nan", "#N/A")  # an empty cell, as R, pandas and Excel write it
Cells = dict[str, list[Any]]  # some of each column's


def is_table(document: Document) -> bool:
    """Whether the sentences are in a column. A .tsv file with a word on each line is none."""
    if document.is_json or document.delimiter or document.columns.text:
        return True
    if not document.is_named_as_table:
        return False
    firsts = (next(filter(has_script, re.split("[\t,;]", line)), "") for line in document.sample)
    is_by_word = share(sum(map(is_script, cell)) <= 4 for cell in firsts) > 0.8 and any(
        looks(document) for looks in (looks_like_conllu, looks_like_columns, looks_vertical)
    )
    return is_regular(document) and not is_by_word


def in_sentences(
    document: Document, notes: Notes, as_text: bool = False
) -> tuple[Document, list[MalformedLine]]:
    """The document's sentences, with white space between words, and a table's malformed rows.

    Lists, tags and spans stay in rows of JSON, unless the sentences are wanted `as_text`.
    """
    if document.columns.pair:
        raise document.error(1, "a corpus has no pairs. Take `pair` out of its `columns`.")
    plain = replace(document, is_named_as_table=False, delimiter=None, separator=None)
    spaced = partial(_spaced, separator=document.separator)
    if not is_table(document):
        if document.columns.label:
            raise document.error(1, "this is no table. Take `label` out of its `columns`.")
        return replace(plain, lines=list(map(spaced, document.lines))), []
    read = _without_total(document, notes)
    malformed = [row for row in read if isinstance(row, MalformedLine)]
    if not (rows := [row for row in read if isinstance(row, Fields)]):
        return replace(plain, lines=[]), malformed
    if looks_like_spans(as_json := _with_lines(plain, rows, _json_lines(rows))) and not as_text:
        return as_json, malformed
    name = _sentences_among(cells := _sample(rows), document, rows[0].line)
    if _holds_several(cells[name], document.separator) and not as_text:
        each = ((row.line, row.values.get(name)) for row in rows)
        rows = [Fields(n, {name: s}) for n, c in each for s in (c if isinstance(c, list) else [c])]
        cells = _sample(rows)
    tags = _tags_among(cells, name, document, rows[0].line)
    if as_text or not (tags or any(isinstance(cell, list) for cell in cells[name])):
        malformed += [_without_cell(document, row, name) for row in rows if name not in row.values]
        lines = [spaced(_as_line(row.values.get(name), as_text)) for row in rows]
        notes["skipped: empty text"] += sum(not line.strip() for line in lines)
        return replace(_with_lines(plain, rows, lines), columns=Columns(), is_text=True), malformed
    rows = [_as_lists(row, name, tags, document.separator) for row in rows]
    columns = Columns(text=name, label=tags[0] if document.columns.label else None)
    return replace(_with_lines(plain, rows, _json_lines(rows)), columns=columns), malformed


def sentence_rows(document: Document) -> tuple[list[Fields | MalformedLine], str]:
    """A table's rows, and the name of its column of sentences."""
    read = _without_total(document, Notes())
    rows = [row for row in read if isinstance(row, Fields)]
    return read, _sentences_among(_sample(rows), document, rows[0].line) if rows else ""


def _without_total(document: Document, notes: Notes) -> list[Fields | MalformedLine]:
    read = list(read_rows(document, notes, partial(_header, document, notes)))
    if read and isinstance(read[-1], Fields) and reads_as_total(read[-1]):
        notes["skipped: a row of totals"] += 1
        read.pop()
    return read


def _sample(rows: list[Fields]) -> Cells:
    cells = defaultdict(list)
    for name, cell in (item for row in rows[:SAMPLE_ROWS] for item in row.values.items()):
        cells[name].append(cell)
    return dict(cells)


def _holds_several(column: list[Any], separator: str | None) -> bool:
    """Whether the cells are lists of sentences, and not of words."""
    items = [item for cell in column if isinstance(cell, list) for item in cell]
    words = [_words(item, separator) for item in items]
    return share(sum(isinstance(w, str) and has_script(w) for w in ws) > 1 for ws in words) > 0.5


def _spaced(text: str, separator: str | None) -> str:
    return text.replace(separator, " ") if separator else text


def _as_line(cell: Any, as_text: bool) -> str:
    if isinstance(cell, list):
        return ("" if as_text else " ").join(map(str, cell))
    text = "" if cell is None else str(cell).replace("\n", " ").replace("\r", " ")
    return "" if text.strip() in MISSING else text


def _without_cell(document: Document, row: Fields, name: str) -> MalformedLine:
    return document.malformed(row.line, f"this row has no {name}.")


def _json_lines(rows: Iterable[Fields]) -> list[str]:
    return [json.dumps(row.values, ensure_ascii=False) for row in rows]


def _with_lines(document: Document, rows: Sequence[Fields], texts: list[str]) -> Document:
    """Each text stands on its row's line, so that a message names that. Rows may share a line."""
    if len({row.line for row in rows}) < len(rows):
        return replace(document, lines=texts)
    lines = [""] * rows[-1].line
    for row, text in zip(rows, texts, strict=True):
        lines[row.line - 1] = text
    return replace(document, lines=lines)


def _header(document: Document, notes: Notes, rows: list[Row]) -> Header:
    """The row with the stated column's name, or else one near the top that holds only names."""
    if isinstance(stated := document.columns.text, str) and (
        header := header_by_name(document, rows, {stated.casefold()})
    ):
        return header
    width, found = Counter(len(row.cells) for row in rows).most_common(1)[0][0], None
    for place, row in enumerate(rows[:HEADER_ROWS]):
        if len(row.cells) == width and _is_plainly_header(row, rows[place + 1 : SAMPLE_ROWS]):
            found = place
            break
        filled = [cell.strip() for cell in row.cells if cell.strip()]
        are_names = all(_could_be_name(cell, document.separator) for cell in filled)
        if not are_names and (len(filled) > 1 or _is_sentence(filled[0], document.separator)):
            break
        # Below a title or another header, a lone word in the text's script may be a sentence.
        is_first = not place or len(filled) > 1 >= _filled(rows[place - 1])
        if (
            are_names
            and width - len(row.cells) in (0, lacks_row_names(rows[place:]))
            and (is_first or not has_script("".join(filled)))
        ):
            found = place
    if found is None or found + 1 == len(rows):
        return Header(None, [])
    if width == 1 and has_script(name := rows[found].cells[0]):
        notes[f"the first row, '{name}', read as the column's name"] += 1
    return Header(found, [cell.strip().casefold() for cell in rows[found].cells])


def _is_plainly_header(row: Row, below: list[Row]) -> bool:
    """Whether it has pandas' default names, or names a column of numbers and fills all others."""
    names = [cell.strip() for cell in row.cells]
    if [name for name in names if name] == list(map(str, range(_filled(row)))):
        return any(has_script("".join(other.cells)) for other in below)
    columns = zip(*(other.cells for other in below if len(other.cells) == len(names)), strict=True)
    return all(names[1:]) and any(
        any(map(str.isalpha, name)) and len(column) > 1 and all(cell.isdecimal() for cell in column)
        for name, column in zip(names, columns, strict=False)
    )


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _could_be_name(cell: str, separator: str | None) -> bool:
    is_short = sum(map(is_script, cell)) <= LONGEST_NAME
    is_word = any(map(str.isalpha, cell)) and not cell.startswith("[")
    return is_short and is_word and not _is_sentence(cell, separator)


def _is_sentence(cell: str, separator: str | None) -> bool:
    """Whether it has several words, or a sentence's punctuation."""
    words = _spaced(cell, separator).split()
    if separator and separator.strip() and separator in cell:
        return True
    return has_script(cell) and (
        sum(map(has_script, words)) > 1 or any(mark in cell for mark in "。！？，、|")
    )


def _stated(name: str | int, cells: Cells, document: Document, line: int) -> str:
    """The name of a column that the user gave by its name, or by its number from 1."""
    if (key := str(name).casefold()) in cells:
        return key
    if isinstance(name, int) and name <= len(cells):
        return list(cells)[name - 1]
    problem = f"there is no column '{name}', among: {', '.join(cells)}."
    raise document.error(line, f"{problem} Mend --column, or `columns` in params.yaml.")


def _sentences_among(cells: Cells, document: Document, line: int) -> str:
    if document.columns.text:
        return _stated(document.columns.text, cells, document, line)
    if mark := (document.separator or "").strip():
        parted = [n for n, column in cells.items() if share(mark in str(c) for c in column) > 0.5]
        if len(parted) == 1:
            return parted[0]
    letters = {name: sum(map(is_script, str(column))) for name, column in cells.items()}
    most = max(letters.values(), default=0)
    usual = [name for name in USUAL_WORDS if name in cells and isinstance(cells[name][0], list)]
    texts = [name for name in cells if letters[name] > MINOR * most]
    cut = [name for name in texts if _is_segmented(cells[name], document.separator)]
    if not most and len(cells) == 1:
        return next(iter(cells))
    if len(usual) == 1:
        return usual[0]
    if len(texts) == 1 or (len(cut) == 1 and letters[cut[0]] >= WHOLE * most):
        return (cut or texts)[0]
    example = next(iter(cut or texts), max(cells, key=lambda n: len(str(cells[n])), default="NAME"))
    raise document.error(
        line,
        f"cannot tell which column holds the sentences, among: {', '.join(cells)}. Name it, as "
        f"in `--column {example}`, or in params.yaml `columns: {{text: {example}}}`.",
    )


def _is_segmented(column: list[Any], separator: str | None) -> bool:
    sentences = [_words(cell, separator) for cell in column if cell]
    words = [word for sentence in sentences for word in sentence]
    if not words or not all(isinstance(word, str) for word in words):
        return False
    is_parted = share(len(sentence) > 1 for sentence in sentences) > 0.5
    return is_parted and sum(map(is_script, "".join(words))) <= LONGEST_MEAN_WORD * len(words)


def _words(cell: Any, separator: str | None) -> list[Any]:
    return cell if isinstance(cell, list) else _spaced(_as_line(cell, False), separator).split()


def _tags_among(cells: Cells, name: str, document: Document, line: int) -> list[str]:
    """The columns that give each word or each character of the sentences a tag."""
    if document.columns.label:
        return [_stated(document.columns.label, cells, document, line)]

    def has_tags(other: str) -> bool:
        tags = [_words(cell, None) for cell in cells[other]]
        are_positions = share(POSITION_TAG.fullmatch(str(t)) for row in tags for t in row) > 0.99
        fitting = (
            len(row) > 1 and len(row) in (len(_words(cell, document.separator)), len(str(cell)))
            for row, cell in zip(tags, cells[name], strict=False)
        )
        return (are_positions or other in USUAL_TAGS) and share(fitting) > 0.5

    return [other for other in cells if other != name and has_tags(other)]


def _as_lists(row: Fields, name: str, tags: list[str], separator: str | None) -> Fields:
    """With lists for the words and their tags. A text with a tag for each character is split so."""
    values = dict(row.values)
    for column in (column for column in tags if isinstance(values.get(column), str)):
        values[column] = values[column].split()
    if isinstance(text := values.get(name), str):
        counts = {len(values[column]) for column in tags if isinstance(values.get(column), list)}
        values[name] = list(text) if counts == {len(text)} else _words(text, separator)
    elif text is None and name in values:  # an empty row of a DataFrame
        values |= {column: [] for column in (name, *tags)}
    return row._replace(values=values)
