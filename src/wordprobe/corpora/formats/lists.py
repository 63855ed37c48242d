"""Records with a list of words, and perhaps lists of tags, as `datasets` has them."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from wordprobe.corpora.formats.json_objects import Fields, read_objects
from wordprobe.corpora.formats.positions import POSITION_TAG, Token, read_positions, with_entities
from wordprobe.corpora.letters import share
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.text import Document

USUAL_TAGS = ("upos", "pos", "pos_tags", "xpos", "tags")
SAMPLE_ROWS = 200


def read_lists(document: Document, notes: Notes) -> Iterator[Sentence | MalformedLine]:
    """`document.columns` names the words, and perhaps their tags."""
    rows = (row.values for row in read_objects(document) if isinstance(row, Fields))
    sample: dict[str, list[Any]] = {}
    for name, value in (item for row in islice(rows, SAMPLE_ROWS) for item in row.items()):
        sample.setdefault(name, []).extend(value if isinstance(value, list) else [])
    words = str(document.columns.text)
    tags, positions = _tag_columns(document, sample)
    read = [_row(document, row, words, tags, positions) for row in read_objects(document)]
    if positions and share(len(str(word)) == 1 for word in sample[words]) > 0.95:
        # The list holds characters, and its tags mark the words or the entities.
        blocks = [row if isinstance(row, MalformedLine) else row[1] for row in read]
        yield from read_positions(document, [block for block in blocks if block], notes)
        return
    for row in read:
        if isinstance(row, MalformedLine):
            yield row
        elif row[0].words:
            yield with_entities(*row, notes) if positions else row[0]
        else:
            notes["skipped: empty text"] += 1


def _tag_columns(document: Document, sample: dict[str, list[Any]]) -> tuple[str, str]:
    """The names of the words' parts of speech and of their position tags, or none."""
    words, named = document.columns.text, document.columns.label
    lists = {n: items for n, items in sample.items() if share(type(i) is str for i in items) > 0.9}
    marking = [n for n in lists if share(POSITION_TAG.fullmatch(str(i)) for i in lists[n]) > 0.99]
    tags = [name for name in USUAL_TAGS if name in lists and name not in marking]
    if isinstance(named, str):
        tags, marking = (tags, [named]) if named in marking else ([named], [])
    marking = [name for name in marking if "ner" in name] or marking
    if len(marking) > 1:
        problem = f"{' and '.join(marking)} both hold position tags."
        raise document.error(1, f"{problem} Name one, as in `lists:{words},{marking[0]}`.")
    return next(iter(tags), ""), next(iter(marking), "")


def _row(
    document: Document, row: Fields | MalformedLine, words: str, tags: str, positions: str
) -> tuple[Sentence, list[Token]] | MalformedLine:
    if isinstance(row, MalformedLine):
        return row
    texts = row.values.get(words)
    columns = {words: texts} | {name: row.values.get(name) for name in (tags, positions) if name}
    for name, items in columns.items():
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            return document.malformed(row.line, f"{name} is no list of strings.")
        if len(items) != len(texts or ()):
            return document.malformed(row.line, f"{name} and {words} differ in length.")
    lists: dict[str, Any] = columns
    joined = ["".join(text.split()) for text in lists[words]]  # no sentence keeps white space
    tokens = []
    for text, tag in zip(joined, lists.get(positions, ()), strict=False):
        if not (match := POSITION_TAG.fullmatch(tag)):
            return document.malformed(row.line, f"'{tag[:40]}' is no tag such as O or B-PER.")
        tokens.append(Token.of(row.line, text, match))
    # Beside entities, blank tags say that these are words all the same.
    given = lists.get(tags, [""] * len(tokens))
    kept = tuple(tag for text, tag in zip(joined, given, strict=False) if text)
    return Sentence(tuple(filter(None, joined)), kept, line=row.line), tokens
