"""A character and its position tag per line, with a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from wordprobe.corpora.formats.positions import PHRASE_TYPES, POSITION_TAG, Token, read_positions
from wordprobe.corpora.letters import has_script, share
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.markup_checks import NEARLY_ALL, Doubt
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.text import Document, NumberedLine

WITH_PLACE_DIGITS = re.compile(r"(.+?)\d+")


class _Layout(NamedTuple):
    text_column: int
    tag_column: int
    has_place_digits: bool  # Weibo NER writes each character's place in its word after it
    other_tag_columns: tuple[int, ...]
    has_pos: bool  # after the text


def looks_like_columns(document: Document) -> bool:
    rows = _sample_rows(_without_features(document))
    short = [cells for cells in rows if sum(map(has_script, cells)) <= 3]  # not sentences
    return 2 * max(_tag_columns(short).values(), default=0) > len(rows)


def read_columns(document: Document, notes: Notes) -> Iterator[Sentence | MalformedLine]:
    document = _without_features(document)
    layout = _layout(document)
    if layout.other_tag_columns:
        note = f"rows whose columns of tags differ, read by column {layout.tag_column + 1}"
        rows = [line.split() for line in document.lines]
        notes[note] += sum(len(set(_tags(cells, layout))) > 1 for cells in rows)
    blocks = (_tokens(document, block, layout) for block in document.blocks())
    filled = [b for b in blocks if isinstance(b, MalformedLine) or any(token.text for token in b)]
    return read_positions(document, filled, notes)


def doubt_rival_tags(document: Document) -> Doubt | None:
    """Two columns of the same kind of tags that disagree, such as gold and predicted ones."""
    layout = _layout(document)
    if not layout.other_tag_columns:
        return None
    rows = {n: tags for n, line in document.numbered() if (tags := _tags(line.split(), layout))}
    known = {tags[0] for tags in rows.values()}
    for index in range(1, len(layout.other_tag_columns) + 1):
        line = next((n for n, tags in rows.items() if tags[index] != tags[0]), None)
        if line and share(tags[index] in known for tags in rows.values()) > NEARLY_ALL:
            seen = f"two columns of tags disagree, '{rows[line][index]}' and '{rows[line][0]}'"
            remedy = f"Keep only the gold one, since column {layout.tag_column + 1} would be read."
            return Doubt(Sentence((), line=line), seen, remedy)
    return None


def _without_features(document: Document) -> Document:
    """Between a word and its last tag, a tagger's features may fill a varying number of columns."""
    rows = [line.split("\t") for line in document.sample]
    if share(len(row) > 4 and POSITION_TAG.fullmatch(row[-1].strip()) for row in rows) <= 0.9 or (
        share(any(map(has_script, row[2:])) for row in rows) <= 0.5
    ):
        return document
    return replace(document, lines=[re.sub(r"\t.*\t", "\t", line) for line in document.lines])


def _sample_rows(document: Document) -> list[list[str]]:
    return [line.split() for line in document.sample if not line.startswith(("#", "-DOCSTART-"))]


def _tag_columns(rows: list[list[str]]) -> Counter[int]:
    return Counter(
        index
        for cells in rows
        for index, cell in enumerate(cells)
        if index and POSITION_TAG.fullmatch(cell)
    )


def _layout(document: Document) -> _Layout:
    rows = [line.split() for line in document.lines[:2000] if line.strip()]
    counts = _tag_columns(rows)
    most = max(counts.values(), default=0)
    # The last, though entities go before chunks or clauses.
    phrases = {i for row in rows for i, cell in enumerate(row) if cell[2:] in PHRASE_TYPES}
    tag_column = max(counts, key=lambda i: (counts[i], i not in phrases, i), default=1)
    rows = [cells for cells in rows if len(cells) > tag_column]
    # A number or an id may stand before the character.
    with_text = (i for i in range(tag_column) if share(has_script(c[i]) for c in rows) > 0.1)
    text_column = next(with_text, 0)
    texts = [cells[text_column] for cells in rows if not cells[text_column].isdigit()]
    stems = list(map(WITH_PLACE_DIGITS.fullmatch, texts))
    are_characters = share(stem and len(stem[1]) == 1 for stem in stems) > 0.9
    has_place_digits = are_characters and any(stem and has_script(stem[1]) for stem in stems)
    others = tuple(i for i in counts if i != tag_column and 2 * counts[i] > most)
    has_pos = text_column + 1 not in (tag_column, *others)
    return _Layout(text_column, tag_column, has_place_digits, others, has_pos)


def _tags(cells: list[str], layout: _Layout) -> list[str]:
    """The tag that is read, then the row's other tags. A row that lacks any gives none."""
    columns = (layout.tag_column, *layout.other_tag_columns)
    tags = [cells[index] for index in columns if index < len(cells)]
    is_whole = len(tags) == len(columns) and all(map(POSITION_TAG.fullmatch, tags))
    return [tag.upper() for tag in tags] if is_whole else []


def _tokens(
    document: Document, block: list[NumberedLine], layout: _Layout
) -> list[Token] | MalformedLine:
    tokens = []
    for number, line in block:
        cells = line.split()
        if line[0].isspace() and layout.tag_column not in _tag_columns([cells]):
            cells.insert(0, "")  # the character is a space, which no sentence keeps
        has_tag_column = layout.tag_column < len(cells)
        tag = POSITION_TAG.fullmatch(cells[layout.tag_column]) if has_tag_column else None
        if cells[0] == "-DOCSTART-" or (cells[0].startswith("#") and not tag):
            continue
        if tag is None:
            problem = "expected a character and a tag such as B, M, E, S, O or B-PER."
            return document.malformed(number, problem)
        text = cells[layout.text_column]
        if layout.has_place_digits:
            text = _without_place(text, line)
        pos = cells[layout.text_column + 1] if layout.has_pos else ""
        tokens.append(Token.of(number, text, tag)._replace(pos=pos))
    return tokens


def _without_place(text: str, line: str) -> str:
    if line[0].isspace() and len(text) == 1 and text.isdigit():
        return ""  # a space and its place
    stem = WITH_PLACE_DIGITS.fullmatch(text)
    return stem[1] if stem else text
