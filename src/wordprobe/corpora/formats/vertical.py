"""A word per line, perhaps with its part of speech, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from itertools import islice

from wordprobe.corpora.faults import Fault, Notes
from wordprobe.corpora.letters import has_script, share
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.text import Document

TAG = re.compile(r"[A-Za-z][A-Za-z0-9_$-]*")


def looks_vertical(document: Document) -> bool:
    rows = [line.split() for line in document.sample]
    if len(rows) < 2 or share(has_script(cells[0]) for cells in rows) <= 0.5:
        return False
    if share(len(cells[0]) <= 4 for cells in rows) <= 0.5:
        return False  # whole texts, one on each line
    if _has_tags(document):
        return True
    # Without tags, only its blank lines tell a corpus from a list of words.
    blocks = list(islice(document.blocks(), 20))
    has_sentences = len(blocks) > 1 and share(1 < len(block) < 200 for block in blocks) > 0.5
    return has_sentences and all(len(cells) == 1 for cells in rows)


def read_vertical(document: Document, notes: Notes) -> Iterator[Sentence | Fault]:
    width = 2 if _has_tags(document) else 1
    for block in document.blocks():
        # A tag alone, after white space, is that of a space, which no sentence keeps.
        rows = [(number, _cells(line)) for number, line in block if not _is_space(line, width)]
        wrong = [number for number, cells in rows if len(cells) != width]
        if wrong:
            expected = "a word and its tag" if width == 2 else "one word"
            yield document.fault(wrong[0], f"expected {expected}.")
        elif rows:
            words = tuple(cells[0] for _, cells in rows)
            tags = tuple(cells[1] for _, cells in rows) if width == 2 else ()
            yield Sentence(words, tags, line=rows[0][0])


def _cells(line: str) -> list[str]:
    """Before a tab, a word may have spaces in it. No sentence keeps them."""
    cells = line.split("\t") if "\t" in line.strip() else line.split()
    return ["".join(cell.split()) for cell in cells if cell.strip()]


def _has_tags(document: Document) -> bool:
    rows = [line.split() for line in document.sample]
    return share(len(cells) == 2 and TAG.fullmatch(cells[1]) for cells in rows) > 0.5


def _is_space(line: str, width: int) -> bool:
    return width == 2 and line[0].isspace() and TAG.fullmatch(line.strip()) is not None
