"""A word per line, perhaps with its part of speech, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from wordprobe.corpora.formats.positions import POSITION_TAG
from wordprobe.corpora.letters import has_script, share
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.refusals import ALWAYS_READ
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError

TAG = re.compile(r"[A-Za-z][A-Za-z0-9_$-]*")
WITH_TAG = re.compile(rf"\s*(\S+)[/_]({TAG.pattern})\s*")
END_OF_SENTENCE = "EOS"  # as MeCab writes it, in place of a blank line
# MeCab's dictionaries put the part of speech in different columns, parted by tabs or commas.
FEATURES = re.compile(
    r"[^\t]*\t(?:.*?[\t,])??([\u4e00-\u9fff]{1,3}[詞辞]|(?:補助)?記号|空白|フィラー)(?:[-\t,].*)?"
)
JUMAN = re.compile(r"(\S+ ){2}(\D\S* ){2}\d+ \S+ \d+ \S+ \d+ ")
BUNSETSU = re.compile(r"[*+] (\d+ )?-?\d+[DPAI]\b")  # a line of KNP or CaboCha


def looks_vertical(document: Document) -> bool:
    rows = [line.split() for line in document.sample if not _starts_document(line)]
    if has_attached_rows(document) or _has_features(document):
        return True
    if _has_end_marks(document):
        return share(len(cells) <= 2 for cells in rows) > 0.9
    if len(rows) < 2 or share(has_script(cells[0]) for cells in rows) <= 0.5:
        return False
    if share(len(cells[0]) <= 4 for cells in rows) <= 0.5:
        return False  # whole texts, one on each line
    if _has_tags(document):
        return True
    return all(len(cells) == 1 for cells in rows) and _has_sentences(document)


def has_attached_rows(document: Document) -> bool:
    """Whether sentences are blocks of lines like `猫/n`, which `tagged` would read apart."""
    return _has_attached_tags(document) and (_has_sentences(document) or _has_end_marks(document))


def read_vertical(document: Document, notes: Notes) -> Iterator[Sentence | MalformedLine]:
    notes["-DOCSTART- lines passed over"] += sum(map(_starts_document, document.lines))
    document = replace(
        document, lines=["" if _starts_document(row) else row for row in document.lines]
    )
    has_features = False  # MeCab's, whose tags are in Japanese
    if _has_end_marks(document) or _has_features(document):
        document = replace(document, lines=list(map(_from_mecab, document.lines)))
        has_features = share("\t" in line.strip() for line in document.sample) > 0.5
    has_attached_tags = _has_attached_tags(document)
    split = _attached_cells if has_attached_tags else _cells
    width = 2 if has_attached_tags or has_features or _has_tags(document) else 1
    for block in document.blocks():
        # A tag alone, after white space, is that of a space, which no sentence keeps.
        rows = [(number, split(line)) for number, line in block if not _is_space(line, width)]
        wrong = [number for number, cells in rows if len(cells) != width]
        if wrong:
            expected = "a word and its tag" if width == 2 else "one word"
            yield document.malformed(wrong[0], f"expected {expected}.")
        elif rows:
            words = tuple(cells[0] for _, cells in rows)
            tags = tuple(cells[1] for _, cells in rows) if width == 2 else ()
            yield Sentence(words, tags, line=rows[0][0])


def _starts_document(line: str) -> bool:
    return line.startswith("-DOCSTART-")


def _has_end_marks(document: Document) -> bool:
    """`EOS` may be a word too, but only a mark ends the file."""
    last = next((line for line in reversed(document.lines) if line.strip()), "")
    return last.strip() == END_OF_SENTENCE


def _has_features(document: Document) -> bool:
    rows = (line for line in document.sample if line.strip() != END_OF_SENTENCE)
    return share(map(FEATURES.fullmatch, rows)) > 0.9


def refuse_parses(document: Document) -> None:
    """Rows of a parser, or of JUMAN, which parts its features by spaces as if they were words."""
    rows = [line for line in document.sample if line.strip() != END_OF_SENTENCE]
    is_juman = share(map(JUMAN.match, rows)) > 0.5
    if seen := next(filter(BUNSETSU.match, rows), rows[0] if is_juman else None):
        raise WordprobeError(
            f"{document.name} has lines like {seen[:40]!r}, as KNP, JUMAN and CaboCha write them. "
            f"That layout is not read. {ALWAYS_READ}"
        )


def _from_mecab(line: str) -> str:
    """A word and its part of speech: a Japanese one, or else the first of the features."""
    word, tab, features = line.partition("\t")
    tag = found[1] if (found := FEATURES.fullmatch(line)) else features.split(",")[0]
    return "" if line.strip() == END_OF_SENTENCE else word + tab + tag


def _cells(line: str) -> list[str]:
    """Before a tab, a word may have spaces in it. No sentence keeps them."""
    cells = line.split("\t") if "\t" in line.strip() else line.split()
    return ["".join(cell.split()) for cell in cells if cell.strip()]


def _attached_cells(line: str) -> list[str]:
    match = WITH_TAG.fullmatch(line)
    return [match[1], match[2]] if match else _cells(line)


def _has_sentences(document: Document) -> bool:
    """With one cell on each line, only its blank lines tell a corpus from a list of words."""
    blocks = list(islice(document.blocks(), 20))
    return len(blocks) > 1 and share(1 < len(block) < 200 for block in blocks) > 0.5


def _has_attached_tags(document: Document) -> bool:
    """Whether the rows are like `猫/n`. With position tags, they would not be words."""
    rows = [line for line in document.sample if line.strip() != END_OF_SENTENCE]
    matches = [match for line in rows if (match := WITH_TAG.fullmatch(line))]
    are_positions = share(POSITION_TAG.fullmatch(match[2]) for match in matches) > 0.9
    return len(matches) > 0.9 * len(rows) and not are_positions


def _has_tags(document: Document) -> bool:
    rows = [line.split() for line in document.sample]
    return share(len(cells) == 2 and TAG.fullmatch(cells[1]) for cells in rows) > 0.5


def _is_space(line: str, width: int) -> bool:
    is_tag = TAG.fullmatch(line.strip()) or FEATURES.fullmatch(line)
    return width == 2 and line[0].isspace() and len(line.split()) == 1 and bool(is_tag)
