"""Sentences whose words or regions are each to be scored, with their rows of a table."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from wordprobe.corpora.formats.json_objects import Fields
from wordprobe.corpora.formats.sentence_column import is_table, sentence_rows
from wordprobe.corpora.letters import nfc
from wordprobe.corpora.malformed import Notes, sound_records
from wordprobe.corpora.reading import read_documents
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.settings import CorpusKeys, Source
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError

UNSPACED_SCRIPTS = re.compile(
    "CJK|IDEOGRAPHIC|HIRAGANA|KATAKANA|BOPOMOFO|THAI|LAO|KHMER|MYANMAR|TIBETAN|YI "
)
KEEP_SPACES = "Part its words with a mark and keep its spaces, as in `The| children| left`"


@dataclass(frozen=True)
class Stimulus:
    place: str  # for messages
    pieces: tuple[str, ...]  # as they are fed: the context, and each word with the spaces before it
    row: dict[str, Any] = field(default_factory=dict)  # of its table, by the columns' own names

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def words(self) -> list[str]:
        return [piece.strip() for piece in self.pieces[1:]]

    def label(self, column: str) -> str:
        """Its item or its condition."""
        if label := _cell(self.row, column, self.place).strip():
            return label
        raise WordprobeError(f"{self.place} has no {column}. Fill that column in every row.")


def stimulus_of(
    sentence: str | Sequence[str], separator: str | None, place: str, context: str = ""
) -> Stimulus:
    """With a separator, spaces are text. Without one they part the words, and are not fed."""
    if not separator or separator.isspace():
        words = sentence.split() if isinstance(sentence, str) else list(map(str.strip, sentence))
        _require_unspaced(words := list(filter(None, words)), place)
        return Stimulus(place, tuple(map(nfc, ["".join(context.split()), *words])))
    regions = sentence.split(separator) if isinstance(sentence, str) else list(sentence)
    filled = [number for number, region in enumerate(regions) if region.strip()]
    regions = regions[filled[0] : filled[-1] + 1] if filled else []  # an empty one keeps its place
    if _is_spaced(regions) and len("".join(regions).split()) == 1:
        raise WordprobeError(
            f"{place} has no spaces, so its words would run together. {KEEP_SPACES}."
        )
    pieces, carried = [context.strip()], context[len(context.rstrip()) :]
    for region in regions:
        whole = carried + region
        pieces.append(whole.rstrip())
        carried = whole[len(pieces[-1]) :]
    if regions and not pieces[0]:
        pieces[1] = pieces[1].lstrip()
    elif regions and _is_spaced([*pieces[0].split(), *regions]) and not pieces[1][0].isspace():
        pieces[1] = f" {pieces[1]}"
    return Stimulus(place, tuple(nfc(re.sub(r"\s", " ", piece)) for piece in pieces))


def _require_unspaced(words: list[str], place: str) -> None:
    if any(len(word.split()) > 1 for word in words):
        raise WordprobeError(f"{place} has a word with white space in it. Give a `separator`.")
    if mark := next((mark for mark in "|*" if mark in "".join(words)), None):
        raise WordprobeError(f"{place} has '{mark}' among its words. Give it as the `separator`.")
    if _is_spaced(words):
        raise WordprobeError(
            f"{place} is in a script that is written with spaces, which would not be fed. "
            f"{KEEP_SPACES}, and give that mark as the `separator`."
        )


def _is_spaced(words: Sequence[str]) -> bool:
    """Whether they are several words of a script such as Latin, and hardly any of another."""
    lettered = [word for word in words if any(map(str.isalpha, word))]
    unspaced = sum(any(map(_is_unspaced, word)) for word in lettered)
    return len(lettered) > 1 and 5 * unspaced < len(lettered)


@cache
def _is_unspaced(character: str) -> bool:
    return character.isalpha() and bool(UNSPACED_SCRIPTS.search(unicodedata.name(character, "CJK")))


def read_stimuli(corpus: CorpusKeys, finder: SourceFinder, context: str | None) -> list[Stimulus]:
    """All the sentences of the corpus's `test`, or else of its `train`, in their order."""
    return [
        stimulus
        for source in corpus.test or corpus.train
        for document in finder.documents(source)
        for stimulus in _of_document(document, source, context)
        if stimulus.words
    ]


def _of_document(document: Document, source: Source, context: str | None) -> Iterator[Stimulus]:
    rows: list[Fields] = []
    if is_table(document):
        read, name = sentence_rows(document)
        rows = sound_records(read, source.skip_malformed, Notes())
    sentences: Sequence[tuple[Sentence | str | list[str], Fields | None]]
    if not source.separator:  # then any format may say what the words are
        found = read_documents([document], source.format, Notes(), source.skip_malformed, False)
        sentences = list(zip(found, _rows_of(found, rows), strict=True))
    elif rows:
        sentences = [(row.values.get(name) or "", row) for row in rows]
    else:
        sentences = [(line, Fields(number, {})) for number, line in document.numbered()]
    for sentence, row in sentences:
        cells = row.titled if row else {}
        place = f"{document.name}, line {getattr(row or sentence, 'line', 1)}"
        given = sentence.words if isinstance(sentence, Sentence) else sentence
        before = _cell(cells, context, place) if context else ""
        fed = stimulus_of(
            given if isinstance(given, list | tuple) else str(given),
            source.separator,
            place,
            before,
        )
        yield Stimulus(place, fed.pieces, cells)


def _rows_of(sentences: list[Sentence], rows: list[Fields]) -> list[Fields | None]:
    """A table's sentences stand on the lines of their rows, unless rows share a line."""
    by_line = {row.line: row for row in rows}
    if len(by_line) < len(rows):
        by_line = dict(enumerate(rows, 1))
    if len(sentences) > len(rows):  # a cell holds several
        return [None] * len(sentences)
    return [by_line.get(sentence.line or 0) for sentence in sentences]


def _cell(row: dict[str, Any], column: str, place: str) -> str:
    for name, value in row.items():
        if name.casefold() == column.casefold():
            return "" if value is None else str(value)
    raise WordprobeError(
        f"{place}: there is no column '{column}', among: {', '.join(row) or 'none'}."
    )
