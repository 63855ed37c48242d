"""CoNLL-U. Multiword ranges and empty nodes are not words."""

import re
from collections.abc import Iterator
from itertools import groupby

from conllu.exceptions import ParseException
from conllu.parser import parse_id_value

from wordprobe.corpora.records import Sentence
from wordprobe.corpora.text import Document

ROW = re.compile(r"\d+(\t[^\t]+){9}\s*")


def looks_like_conllu(sample: list[str]) -> bool:
    return any(ROW.fullmatch(line) and "\t_" in line for line in sample)


def read_conllu(document: Document) -> Iterator[Sentence]:
    for _, block in groupby(enumerate(document.lines, 1), key=lambda item: not item[1].strip()):
        rows = [(number, line) for number, line in block if line.strip() and line[0] != "#"]
        words, tags = [], []
        for number, line in rows:
            cells = line.strip().split("\t")
            try:
                identifier = parse_id_value(cells[0])
            except ParseException:
                identifier = None
            if identifier is None or len(cells) != 10 or not cells[1].strip():
                raise document.error(number, "expected CoNLL-U's ten columns, parted by tabs.")
            if isinstance(identifier, int):
                words.append("".join(cells[1].split()))
                tags.append(cells[3])
        if words:
            yield Sentence(tuple(words), tuple(tags), line=rows[0][0])
