"""CoNLL-U, parted by tabs or by spaces. Multiword ranges and empty nodes are not words."""

import re
from collections.abc import Iterator

from conllu.exceptions import ParseException
from conllu.parser import parse_id_value

from wordprobe.corpora.letters import share
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.text import Document, NumberedLine

TABBED_ROW = re.compile(r"\d+(\t[^\t]+){9}\s*")
SPACED_ROW = re.compile(r"\s*[\d.-]+(\s+\S+){9}\s*")


def looks_like_conllu(document: Document) -> bool:
    rows = [line for line in document.sample if not line.startswith("#")]
    if any(TABBED_ROW.fullmatch(line) and "\t_" in line for line in rows):
        return True
    return share(SPACED_ROW.fullmatch(line) and "_" in line.split() for line in rows) > 0.5


def read_conllu(document: Document, notes: Notes) -> Iterator[Sentence | MalformedLine]:
    for rows in _sentence_rows(document):
        record = _sentence(document, rows)
        if record is not None:
            yield record


def _sentence_rows(document: Document) -> list[list[NumberedLine]]:
    """The rows of each sentence. Where the ids run on over a blank line, so does the sentence."""
    blocks = ([row for row in block if not _is_comment(row[1])] for block in document.blocks())
    filled = list(filter(None, blocks))
    restarts_ids = share(_id(rows[0]) == 1 for rows in filled[1:]) > 0.5
    sentences: list[list[NumberedLine]] = []
    for rows in filled:
        if restarts_ids and sentences and 1 < _id(rows[0]) == _id(sentences[-1][-1]) + 1:
            sentences[-1] += rows
        else:
            sentences.append(rows)
    return sentences


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#") and line.count("\t") != 9  # `#N/A` may be a spoilt id


def _id(row: NumberedLine) -> int:
    digits = re.match(r"\s*(\d{1,9})", row[1])
    return int(digits[1]) if digits else 0


def _sentence(document: Document, rows: list[NumberedLine]) -> Sentence | MalformedLine | None:
    words: list[str] = []
    tags = []
    for number, line in rows:
        cells = line.strip().split("\t") if "\t" in line.strip() else line.split()
        try:
            identifier = parse_id_value(cells[0])
        except ParseException:
            identifier = None
        if identifier is None or len(cells) != 10 or not cells[1].strip():
            return document.malformed(number, "expected CoNLL-U's ten columns.")
        if identifier == 1 and words:
            return document.malformed(number, "a new sentence needs a blank line before it.")
        if isinstance(identifier, int):
            words.append("".join(cells[1].split()))
            tags.append(cells[3])
    return Sentence(tuple(words), tuple(tags), line=rows[0][0]) if words else None
