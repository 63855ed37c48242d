"""Records with a list of words, and perhaps lists of tags, as `datasets` has them."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from wordprobe.corpora.formats.json_objects import Fields, read_objects
from wordprobe.corpora.formats.positions import POSITION_TAG, Token, read_positions, with_entities
from wordprobe.corpora.letters import has_script, is_script, share
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.text import Document

TEXTS = ("text", "sentence", "content")
USUAL_WORDS = ("tokens", "words")
USUAL_TAGS = ("upos", "pos", "pos_tags", "xpos", "tags")
SAMPLE_ROWS = 200


def read_lists(document: Document, notes: Notes) -> Iterator[Sentence | MalformedLine]:
    rows = (row.values for row in read_objects(document) if isinstance(row, Fields))
    sample: dict[str, list[Any]] = {}
    letters = Counter[str]()
    for name, value in (item for row in islice(rows, SAMPLE_ROWS) for item in row.items()):
        sample.setdefault(name, []).extend(value if isinstance(value, list) else [])
        letters[name] += sum(map(is_script, str(value)))
    # A list that is much shorter than the text beside it holds keywords, names or labels.
    whole = {name for name in letters if letters[name] >= 0.9 * max(letters[n] for n in TEXTS)}
    words, tags, positions = _columns(document, sample, whole)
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


def _columns(
    document: Document, sample: dict[str, list[Any]], whole: set[str]
) -> tuple[str, str, str]:
    """The names of the words, of their parts of speech and of their position tags, or none."""
    lists = {n: items for n, items in sample.items() if share(type(i) is str for i in items) > 0.9}
    marking = [n for n in lists if share(POSITION_TAG.fullmatch(str(i)) for i in lists[n]) > 0.99]
    lettered = [n for n in lists if share(has_script(str(i)) for i in lists[n]) > 0.3]
    usual = [name for name in USUAL_WORDS if name in sample]
    stated, named = ([name] if name else [] for name in (*document.columns, "", "")[:2])
    words = stated or usual or [n for n in lettered if n in whole] or [*sample.keys() & TEXTS]
    if len(words) != 1 or not {*words, *named} <= sample.keys():
        problem = f"cannot tell which column holds the words, among: {', '.join(sample)}."
        raise document.error(1, f"{problem} Name it, as in the format `lists:tokens`.")
    tags = [name for name in USUAL_TAGS if name in lists and name not in marking]
    if named:
        tags, marking = (tags, named) if named[0] in marking else (named, [])
    marking = [name for name in marking if "ner" in name] or marking
    if len(marking) > 1:
        problem = f"{' and '.join(marking)} both hold position tags."
        raise document.error(1, f"{problem} Name one, as in `lists:{words[0]},{marking[0]}`.")
    return words[0], next(iter(tags), ""), next(iter(marking), "")


def _row(
    document: Document, row: Fields | MalformedLine, words: str, tags: str, positions: str
) -> tuple[Sentence, list[Token]] | MalformedLine:
    if isinstance(row, MalformedLine):
        return row
    texts = row.values.get(words)
    texts = texts.split() if isinstance(texts, str) else texts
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
